"""From the user's units to the coordinates of `Rows`, and back."""

from typing import NamedTuple

import numpy as np

from ..._double_double import DoubleDouble
from ..._moments.parts import Covariance
from ..._source.source import Coordinates, Source, kept_rows, load
from ..._types import Array
from ..sample import sample_of
from .band import Vertex
from .rows import Rows


class Frame(NamedTuple):
    """y is read as ``(y - middle) * scale``, which an outlier, however wild, does not disturb."""

    centre: Array  # of the features
    middle: float
    scale: float  # a power of two
    intercept: bool
    weights: Array | None  # over ``unit``, and 0 for a row that does not count
    unit: float  # a power of two near their mean
    weight: float  # their sum

    @staticmethod
    def of(source: Source, centre: Array, intercept: bool) -> "Frame":
        weights = None
        unit = 1.0
        if source.screened:
            weights = np.where(kept_rows(source), source.weight_values(), 0.0)
            unit = 2.0 ** np.round(np.log2(weights.sum() / np.count_nonzero(weights)))
            weights /= unit
        y = np.sort(source.take(sample_of(source.rows, weights, 512)).target_values()[:, 0])
        middle = float(y[len(y) // 2]) if intercept else 0.0
        gaps = np.sort(np.abs(y - middle)[y != middle])
        if not len(gaps):  # y is nearly always the same
            gaps = np.abs(source.target_values()[:, 0] - middle)
            gaps = np.sort(gaps[gaps > 0 if weights is None else (gaps > 0) & (weights > 0)])
        scale = 2.0 ** -int(np.frexp(gaps[len(gaps) // 2])[1]) if len(gaps) else 1.0
        weight = source.rows if weights is None else weights.sum()
        return Frame(centre, middle, scale, intercept, weights, unit, float(weight))

    def some(self, features: Array) -> "Frame":
        return self._replace(centre=self.centre[features])

    def rows(self, source: Source, whitener: Array, lasso: Array | None = None) -> Rows:
        """``whitener`` gives features a mean square of 1, and ``lasso`` is for each of its rows."""
        n = source.features
        first = int(self.intercept)
        axes = np.zeros((first + len(whitener), n + 1))
        axes[:first, n] = 1.0
        axes[first:, :n] = whitener
        penalties = np.zeros(len(axes))
        if lasso is not None:
            penalties[first:] = lasso * self.weight
        shift = np.append(self.centre, [self.middle * self.scale, 0.0])
        scale = np.append(np.ones(n), [self.scale, 1.0])
        return Rows(source, self.weights, Coordinates(shift, scale), axes, penalties)

    def null_loss(self, y: Array, q: float) -> float:
        """The mean loss of the best constant or, without an intercept, of 0."""
        weights = self.weights
        if weights is not None and not weights.all():
            y, weights = y[weights > 0], weights[weights > 0]
        gaps = y - (_quantile_of(y, weights, q) if self.intercept else 0.0)
        if weights is not None:
            gaps *= weights
        total = gaps.sum()
        under = np.minimum(gaps, 0.0, out=gaps).sum()
        return float(q * total - under) / self.weight


def _quantile_of(y: Array, weights: Array | None, q: float) -> float:
    """Only the values between two of a sample's are sorted, unless the quantile lies elsewhere."""
    wanted = q * (len(y) if weights is None else weights.sum())
    sample = np.sort(y[sample_of(len(y), None)])
    padded = np.concatenate([[-np.inf], sample, [np.inf]])
    margin = 5 + 4 * (q * (1 - q) * len(sample)) ** 0.5
    while True:
        ends = q * len(sample) + np.array([-margin, margin])
        low, high = padded[ends.clip(0, len(sample) + 1).astype(int)]
        is_under = y < low
        under = np.count_nonzero(is_under) if weights is None else (weights * is_under).sum()
        places = np.flatnonzero((y <= high) & ~is_under)
        places = places[y[places].argsort()]
        totals = under + (np.ones(len(places)) if weights is None else weights[places]).cumsum()
        if under <= wanted and (wanted <= totals[-1] or high == np.inf):
            return float(y[places[min(totals.searchsorted(wanted), len(places) - 1)]])
        margin *= 4


def whitener_of(covariance: Covariance, intercept: bool) -> Array:
    """Rows that give the centred features a mean square of 1."""
    known = np.count_nonzero(np.isfinite(covariance.whitener).all(axis=1))
    if known < covariance.rank - intercept:  # least squares took the row space
        raise ValueError(
            "loss=fr.Quantile needs more rows than features that have no penalty. Pass l1=, or fit "
            "fewer features."
        )
    return covariance.whitener * covariance.weight**0.5


def exact_plane(rows: Rows, vertex: Vertex) -> tuple[Array, float]:
    """The slopes and the level at the centre, and the intercept, in the user's units.

    Whitening lost digits, which the basis's residuals in double-double restore.
    """
    simplex = vertex.simplex
    shift, scale = rows.coordinates
    plane = vertex.point @ rows.axes
    basis = rows.source.take(vertex.basis)
    values, _, rounding = load(basis, 0, basis.rows, rows.coordinates, precise=True)
    assert rounding is not None
    residuals = DoubleDouble(values.T, rounding.T) @ np.append(-plane[:-1], 1.0) - plane[-1]
    step = residuals.rounded() @ simplex.edges[simplex.basis >= simplex.first]
    step[simplex.zeros] = 0.0
    exact = DoubleDouble.sum_of(plane, step @ rows.axes)
    intercept = (exact @ np.append(-shift[:-2], 1.0) + shift[-2]).rounded()
    plane = exact.rounded()
    plane[-1] += shift[-2]
    return plane / scale[-2], float(intercept / scale[-2])
