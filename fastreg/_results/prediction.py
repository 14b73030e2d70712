"""Predict from a fit's parts, by the quickest way that suits the rows, and score predictions.

What `Predictor` gives is the hypothesis, to which `Fit` applies the loss's inverse link.
"""

from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from .._effects.rows import (
    UNSEEN,
    FittedRows,
    RowKeys,
    effects_of_rows,
    find_disconnected,
    new_keys,
    warn_of_disconnected,
)
from .._model import Model
from .._moments.promise import LARGEST, SMALLEST
from .._passes.sweep import predict
from .._problem.losses import Likelihood, Quantile
from .._problem.problem import prepare_like
from .._problem.response import in_fitted_order
from .._problem.supported import check_range
from .._route import kernels_in_charge
from .._source.faults import raise_on_non_finite
from .._source.source import Source, kept_rows
from .._threads import run_blocks, split
from .._types import Array, Data, Unseen
from .deviance import deviance_explained, pinball_explained
from .estimable import MARGIN, warn_of_undetermined
from .one_row import Evaluated, OneRow, one_row_of
from .unseen import Averages, set_aside

_FEW_CELLS = 4096  # under which describing the rows costs more than predicting them
_CACHED_CELLS = 2**16
_FEW_DICTS = 16  # that plain Python predicts sooner than they can be made into columns


@cache
def _few_rows_kernel() -> Callable[[Array, Array, Array, Array, Array], bool]:
    from .._kernels.sweep import compile_predict_few

    return compile_predict_few()


class FewRows(NamedTuple):
    """What the intervals of a few ordinary rows need."""

    predictions: Array  # (m, k)
    features: Array  # (m, n)
    places: list[int]  # of their effects


class Predictor:
    """Predictions are ``level + (x - centre) @ slopes.T``, plus any effects."""

    def __init__(self, model: Model) -> None:
        design = model.design
        self._design = design
        self._model = model
        self._centre = model.estimates.centre.copy()
        self._slopes = model.estimates.slopes.T.copy()
        self._level = model.estimates.level.copy()
        # With fewer rows than parameters, guessing is the whole point.
        self._warns_of_guesses = model.kept >= len(model.estimates.theta)
        more = design.targets or design.layout.terms or design.absorbed
        self._is_plain = not more and model.null_vector is None
        self._has_names = design.layout.columns is not None or not design.layout.width

    @cached_property
    def _one_row(self) -> OneRow | None:
        return one_row_of(self._model)

    @cached_property
    def _averages(self) -> Averages:
        return Averages(self._model)

    def _of_small_array(self, X: Array) -> Array | None:
        if X.size >= _FEW_CELLS or X.dtype != np.float64 or X.shape[1:] != self._centre.shape:
            return None
        if not (self._is_plain and kernels_in_charge()):
            return None
        out = np.empty(len(X))
        finite = _few_rows_kernel()(X, self._centre, self._slopes, self._level, out)
        return out if finite else None

    def _evaluate(self, rows: list[Data]) -> list[Evaluated] | None:
        if self._one_row is None or not 0 < len(rows) <= _FEW_DICTS:
            return None
        found = []
        for row in rows:
            evaluated = self._one_row.evaluate(row) if type(row) is dict else None
            if evaluated is None:
                return None
            found.append(evaluated)
        return found

    def _of_dicts(self, rows: list[Data]) -> Array | None:
        if self._model.null_vector is not None:
            few = self.few_rows(rows)
            return None if few is None else self._design.mirror(few.predictions)
        found = self._evaluate(rows) if self._has_names else None
        if found is None:
            return None
        return self._design.mirror(np.array([row.prediction for row in found]))

    def _few_dicts(self, rows: list[Data]) -> FewRows | None:
        found = self._evaluate(rows)
        if found is None or self._one_row is None:
            return None
        predictions = np.array([row.prediction for row in found])
        places = [place for row in found for place in row.places]
        return FewRows(predictions, self._one_row.features(found), places)

    def _few_of_array(self, X: Array) -> FewRows | None:
        design = self._design
        layout = design.layout
        if design.absorbed or design.response or layout.copies or X.dtype.char not in "df":
            return None
        if X.shape[1:] != (layout.width,) or not 0 < X.size < _FEW_CELLS:
            return None
        if layout.terms is None:
            return FewRows(self._level + (X - self._centre) @ self._slopes.T, X, [])
        if layout.levels or len(X) > _FEW_DICTS:
            return None
        names = layout.columns or range(layout.width)
        return self._few_dicts([dict(zip(names, row, strict=True)) for row in X.tolist()])

    def few_rows(self, X: Data) -> FewRows | None:
        """None unless they are few, and the fit determines them. They may not be finite."""
        rows = [X] if type(X) is dict else X
        with np.errstate(all="ignore"):
            if type(rows) is np.ndarray:
                few = self._few_of_array(rows)
            else:
                few = self._few_dicts(rows) if type(rows) is list and self._has_names else None
            if few is None or self._model.null_vector is None:
                return few
            changes = (few.features - self._centre) @ self._model.null_vector
        return few if np.abs(changes).max() < MARGIN / 2 else None

    def of_few(self, X: Data) -> Array | None:
        """A short cut for a few ordinary rows. All others get None."""
        if type(X) is np.ndarray:
            return self._of_small_array(X)
        if type(X) is dict:
            return self._of_dicts([X])
        if type(X) is list and not X:  # an empty batch has no columns to check
            return self._design.mirror(np.zeros((0, len(self._level))))
        if type(X) is list and type(X[0]) is dict:
            return self._of_dicts(X)
        return None

    def _without_effects(self, source: Source) -> Array:
        return predict(source, self._centre, self._slopes, self._level, self._design.drop)

    def of_source(self, source: Source, keys: RowKeys | None, among: Array | None = None) -> Array:
        """Of shape (m, k). Only rows ``among`` some are checked against the panel."""
        predictions = self._without_effects(source)
        effects = self._model.effects
        if keys is not None and effects is not None:
            predictions += effects_of_rows(effects, keys)
            disconnected = find_disconnected(effects, keys)
            warn_of_disconnected(effects, disconnected if among is None else disconnected & among)
            predictions[disconnected] = np.nan
        return predictions

    def of_data(self, X: Data, absorb: Data, unseen: Unseen) -> Array:
        source = prepare_like(self._design, in_fitted_order(self._design, X))
        keys = new_keys(self._design, source, absorb, admit_unseen=unseen != "raise")
        familiar, novel = set_aside(source, unseen)
        if keys is not None and not keys.complete and keys.rows_with(UNSEEN).any():
            novel = keys.rows_with(UNSEEN) | (False if novel is None else novel)
        among = None if novel is None else ~novel
        predictions = self.of_source(familiar, keys, among)
        guesses = None
        if novel is not None and unseen == "nan":
            predictions[novel] = np.nan
        elif novel is not None:
            rows = np.flatnonzero(novel)
            predictions[rows], guesses = self._averages.of_rows(source, keys, rows)
        if self._warns_of_guesses:
            consequence = "Their predictions are one choice among many."
            warn_of_undetermined(self._model, familiar, consequence, keys, among, guesses)
        return self._design.mirror(predictions)


def subtract_from_targets(source: Source, means: Array) -> bool:
    """Turn ``means`` into residuals where they lie. Return whether all are finite."""
    size = 1 + _CACHED_CELLS // source.targets

    def task(start: int, stop: int) -> bool:
        finite = True
        for first in range(start, stop, size):
            last = min(first + size, stop)
            some = means[first:last]
            with np.errstate(invalid="ignore"):
                np.subtract(source.target_values(first, last), some, out=some)
            finite = finite and bool(np.isfinite(some).all())
        return finite

    return run_blocks(task, split(source.rows, source.targets, 8), min)


def _r2(y: Array, residuals: Array, weights: Array) -> Array:
    shares = weights / weights.max()
    deviations = y - y[shares.argmax()]  # exact, so that a constant y leaves nothing
    deviations -= np.einsum("i,it", shares, deviations) / shares.sum()
    is_weighted = shares.min() < 1

    def squares(values: Array) -> Array:
        return np.einsum("it,it->t", values, values * shares[:, None] if is_weighted else values)

    with np.errstate(all="ignore"):
        spread = squares(deviations)
        unexplained = squares(residuals) / spread
        extreme = ~((spread > SMALLEST) & (spread < LARGEST) & np.isfinite(unexplained))
        if extreme.any():  # the squares of such units overflow or underflow
            size = np.abs(deviations[:, extreme]).max(axis=0)
            spread = squares(deviations[:, extreme] / size)
            unexplained[extreme] = squares(residuals[:, extreme] / size) / spread
    return 1 - unexplained


def explained_by(model: Model, rows: FittedRows) -> Array:
    """The hypothesis less its level and any offset, of shape (m, k). Nothing is checked."""
    features = rows.source.replace(rows.source.inputs, [], None)
    estimates = model.estimates
    explained = predict(features, estimates.centre, estimates.slopes.T.copy(), 0.0, allow_nan=None)
    if rows.keys is not None and model.effects is not None:
        explained += effects_of_rows(model.effects, rows.keys)
    return explained


def r2_on(model: Model, rows: FittedRows) -> Array:
    """Against the best constant for these rows, whether or not the fit has an intercept."""
    source = rows.source
    kept = kept_rows(source)
    if not kept.any():
        raise ValueError("There are no rows to score: none is complete and has a positive weight.")
    counted = slice(None) if kept.all() else kept
    features = source.replace(source.inputs, [], None)
    estimates = model.estimates
    explained = explained_by(model, rows)
    y = source.target_values()[counted]
    weights = source.weight_values()[counted]
    with np.errstate(invalid="ignore"):
        residuals = y - estimates.level
        residuals -= explained[counted]
    if not (np.isfinite(residuals).all() and ((weights > 0) & (weights < np.inf)).all()):
        raise_on_non_finite(source, droppable=False)
    if rows.keys is not None and model.effects is not None:
        disconnected = find_disconnected(model.effects, rows.keys) & kept
        warn_of_disconnected(model.effects, disconnected, "The score is NaN.")
        residuals[disconnected[counted]] = np.nan
        explained[disconnected] = np.nan
    if model.kept >= len(estimates.theta):  # with fewer, guessing is the whole point
        warn_of_undetermined(model, features, "The score is one among many.", rows.keys, kept)
    if isinstance(model.loss, Quantile):
        return pinball_explained(model.loss, y, residuals, weights)
    if isinstance(model.loss, Likelihood):
        check_range(source, model.loss)
        offset = (
            np.zeros_like(y) if source.offset is None else source.offset[0 : source.rows][counted]
        )
        h = (estimates.level + explained[counted] + offset).clip(-LARGEST, LARGEST)  # for effects
        return deviance_explained(model.loss, h[:, 0], y[:, 0], weights, offset[:, 0])
    return _r2(y, residuals, weights)
