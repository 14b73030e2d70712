"""Put the rows in coordinates and units that suit their bulk, whatever the outliers are."""

from typing import NamedTuple

import numpy as np

from ..._moments.parts import PointEstimates
from ..._moments.solution import Solution
from ..._source.source import Source, load
from ..._types import Array
from ..sample import sample_of
from .rows import Frame, Rows

_USUAL_ROWS = 101  # whose medians describe the bulk


class Units(NamedTuple):
    """The search's y is the user's less ``middle``, over ``size``. Divisors are powers of two."""

    middle: float
    size: float
    weight: float = 1.0  # that the weights are over


def _middle(values: Array) -> Array:
    """A median along the last axis that is one of the values."""
    return np.sort(values)[..., values.shape[-1] // 2]


def units_of(y: Array, intercept: bool) -> Units:
    """The middle of y, and its usual distance from there."""
    if not len(y):  # which least squares refuses
        return Units(0.0, 1.0)
    sample = y[sample_of(len(y), None, _USUAL_ROWS)]
    centre = float(_middle(sample)) if intercept else 0.0
    differing = sample[sample != centre]
    if not len(differing):
        differing = y[y != centre]
    if not len(differing) or not np.isfinite(differing).all():  # which least squares refuses
        return Units(centre, 1.0)
    # A low quantile, in case most of those that differ are outliers.
    gap = np.sort(np.abs(differing - centre))[len(differing) // 3]
    return Units(centre, float(np.ldexp(1.0, np.frexp(gap)[1].clip(-1000, 1000))))


def _frame(features: Source, plain: Solution, weight: float) -> Frame:
    """``plain`` is the least-squares fit, and ``weight`` the rows' in the search's units."""
    moments, intercept = plain.moments, plain.options.intercept
    n = moments.features
    scale = moments.coordinates.scale
    sample = features.take(sample_of(features.rows, None, _USUAL_ROWS))
    values = load(sample, 0, sample.rows).values
    centre = _middle(values) * intercept
    gaps = (moments.precise_means()[:n] - centre * scale[:n]).rounded() * intercept
    rescaling = (moments.weight / weight) ** 0.5
    whitener = plain.factor.whitener()[0] * rescaling
    basis = np.column_stack([whitener * scale[:n], -whitener @ gaps])
    if intercept:
        basis = np.vstack([basis, np.append(np.zeros(n), weight**-0.5)])
    sizes = np.sqrt(moments.spreads(intercept)[:n].clip(0) / moments.weight + gaps**2) / scale[:n]
    roots = np.append(np.sqrt(plain.penalties) / rescaling / scale[:n], 0.0)
    frame = Frame(
        centre,
        basis,
        roots,
        np.append(_middle(np.abs(values - centre[:, None])), 1.0),
        np.append(sizes, 1.0),
        weight,
        np.zeros(0),
    )
    if 2 * features.rows < len(basis) and frame.is_easy:
        # A ridge's minimum lies in the span of the rows, which is then far smaller.
        z = basis[:, :n] @ (load(features, 0, features.rows).values - centre[:, None])
        basis = np.linalg.qr(z + basis[:, n:])[0].T @ basis
    penalised = basis * roots
    return frame._replace(basis=basis, penalty=penalised @ penalised.T)


def rows_of(counted: Source, y: Array, plain: Solution, units: Units) -> tuple[Rows, Units]:
    """From a source whose rows all count. The units gain that of the weights."""
    features = counted.replace(counted.inputs, [], None)
    features.drop = features.screened = features.has_counts = False
    weights = None
    if counted.weights is not None:
        weights = counted.weight_values()
        units = units._replace(weight=float(np.ldexp(0.5, np.frexp(weights.max())[1])))
        weights /= units.weight
    frame = _frame(features, plain, float(len(y) if weights is None else weights.sum()))
    centred = y - units.middle
    return Rows(frame, features, np.divide(centred, units.size, out=centred), weights), units


def point_of(estimates: PointEstimates, frame: Frame, middle: float = 0.0) -> Array:
    slopes = estimates.slopes[:, 0]
    return np.append(slopes, estimates.level - middle + (frame.centre - estimates.centre) @ slopes)
