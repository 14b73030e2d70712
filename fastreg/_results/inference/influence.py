"""How much each fitted row matters to the fit."""

from typing import NamedTuple

import numpy as np

from ... import _display as display
from ..._errors import UnavailableError
from ..._frozen import Frozen, read_only
from ..._problem.losses import Huber, Quantile
from ..._source.design import Design
from ..._types import Array, Data
from .classical import Inference
from .reasons import why_no_errors
from .scores import FULL_LEVERAGE, RowScores, Scores

_MOSTLY_CANCELLED = 1e-3  # of the residual sum of squares, once a row's part is taken from it


class _Measures(NamedTuple):
    """Each of shape (m, k)."""

    studentized: Array
    studentized_internal: Array
    cooks_distance: Array


class Influence(Frozen):
    """What `Fit.influence` returns: an entry for each row given, and NaN if it does not count.

    Attributes
    ----------
    leverage : ndarray of shape (m,)
        The diagonal of the hat matrix. Where it is 1, the other measures are NaN.
    studentized : ndarray of shape (m,) or (m, k)
        Each residual over its standard error, with sigma from the other rows. For the logistic
        and Poisson losses, this and the next are both the standardised Pearson residual.
    studentized_internal : ndarray of shape (m,) or (m, k)
        The same with the fit's own sigma.
    cooks_distance : ndarray of shape (m,) or (m, k)

    Examples
    --------
    >>> x, y = [0, 1, 2, 3, 9], [1, 3, 5, 8, 12]
    >>> int(fr.fit(x, y).influence(x, y).cooks_distance.argmax())
    4
    """

    leverage: Array
    studentized: Array
    studentized_internal: Array
    cooks_distance: Array
    _design: Design
    _index: Data

    def __init__(self, design: Design, leverage: Array, measures: _Measures, index: Data) -> None:
        state = vars(self)
        state["_design"] = design
        state["_index"] = index
        state["leverage"] = read_only(leverage)
        for name, values in measures._asdict().items():
            state[name] = design.mirror(read_only(values))

    def _columns(self) -> list[tuple[str, Array]]:
        targets = self._design.targets
        columns = [("leverage", self.leverage)]
        for name in _Measures._fields:
            values = getattr(self, name)
            if targets:
                columns += [(f"{name}_{target}", values[:, t]) for t, target in enumerate(targets)]
            else:
                columns.append((name, values))
        return columns

    def to_frame(self) -> Data:
        """A row for each row given, with any pandas index. Several targets are name suffixes."""
        columns = [(name, values.copy()) for name, values in self._columns()]
        if self._index is None:
            return display.to_frame(columns, self._design.backend)
        return display.to_frame(columns, "pandas").set_axis(self._index)

    def __repr__(self) -> str:
        distances = self.cooks_distance.reshape(len(self.leverage), -1)
        largest = np.nan_to_num(distances, nan=-1.0).max(axis=1)
        rows = np.argsort(-largest, kind="stable")[:5]
        section = display.Section(
            f"Influence of {len(largest):,} rows: the largest by Cook's distance",
            {},
            [f"row {row}" for row in rows],
            {name: values[rows] for name, values in self._columns()},
        )
        return display.to_text([section])


def check_available(inference: Inference) -> None:
    if isinstance(inference.model.loss, (Huber, Quantile)):
        raise UnavailableError(
            f"Influence is not defined for the {inference.model.loss.name} loss, which limits what "
            "a residual can do. For the leverages, use fr.fit(X, y).influence(X, y)."
        )
    if not inference.valid:
        raise UnavailableError(f"Influence is not defined here: {why_no_errors(inference)}.")
    if inference.instrumented:
        raise UnavailableError(
            "Influence is not defined with instruments, since a row moves both stages. Use "
            "fr.fit(X, y).influence(X, y) for the rows that stand out in least squares."
        )
    if not inference.has_leverages:
        raise UnavailableError(
            "Influence needs each row's leverage, which is not known with several sets of "
            "effects, or with their slopes. Absorb only the largest set's intercepts, and pass the "
            "other keys to OneHot."
        )


def _joined(parts: list[RowScores]) -> RowScores:
    return RowScores(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def _squares_without(scores: Scores, outliers: RowScores, room: Array) -> Array:
    """The residual sums of squares without each of a few rows, summed afresh, of shape (few, k).

    Leaving out row ``i`` adds ``H[j, i] * e[i] / (1 - H[i, i])`` to the residual of row ``j``.
    """
    inference, fitted, _ = scores
    shifts = outliers.residuals * (outliers.precisions / room)[:, None]
    squares = np.zeros(shifts.shape)
    skip = int(inference.intercept and inference.absorbed)  # the levels hold the intercept
    for some in scores.chunks():
        for i, row in enumerate(outliers.rows):
            hat = some.whitened[:, skip:] @ outliers.whitened[i, skip:]
            if fitted.keys is not None and inference.level_weights is not None:
                (codes,) = fitted.keys.levels.codes
                level_weight = inference.level_weights[codes[row]]
                hat += (codes[some.rows] == codes[row]) / level_weight
            residuals = some.residuals + hat[:, None] * shifts[i]
            squares[i] += (some.weights - some.precisions * (some.rows == row)) @ residuals**2
    return squares


def _room(leverages: Array) -> Array:
    return np.where(leverages < FULL_LEVERAGE, 1 - leverages, np.nan)


def influence_of(design: Design, scores: Scores) -> Influence:
    """With leverage ``h`` and weight ``w``, the internal residual is ``t = e √w / (s √(1 - h))``.

    Without that row the squares of the residuals over ``s`` sum to ``df - t²``, and Cook's
    distance is ``t² h / (1 - h) / rank``.
    """
    inference, fitted, _ = scores
    source = fitted.source
    freedom = inference.freedom
    leverage = np.full(source.rows, np.nan)
    internal = np.full((source.rows, source.targets), np.nan)
    total = np.zeros(source.targets)  # `freedom`, but with the rounding that the rows have
    outliers = []
    for some in scores.chunks():
        leverages = scores.leverages(some)
        scaled = some.residuals * np.sqrt(some.precisions / _room(leverages))[:, None]
        scaled[:, inference.sigma == 0] = np.nan
        leverage[some.rows] = leverages.clip(max=1.0)
        internal[some.rows] = scaled
        total += some.weights @ some.residuals**2
        dominant = (scaled**2 > (1 - _MOSTLY_CANCELLED) * freedom).any(axis=1)
        if dominant.any() and freedom > 1 and not inference.is_likelihood:
            outliers.append(RowScores(*(field[dominant] for field in some)))
    if inference.singletons:
        leverage[fitted.counted() == 0] = np.nan

    squares = total - internal**2
    if outliers:  # the subtraction left them too few digits
        few = _joined(outliers)
        squares[few.rows] = _squares_without(scores, few, _room(leverage[few.rows]))
    with np.errstate(all="ignore"):
        external = internal * np.sqrt((freedom - 1 or np.nan) / squares)
        if inference.is_likelihood:  # its dispersion is 1 without any row too
            external = internal
        cooks = internal**2 * (leverage / _room(leverage) / inference.rank)[:, None]
    X, _, y = source.origin
    index = X.index if X.index is not None or y is None else y.index
    return Influence(design, leverage, _Measures(external, internal, cooks), index)
