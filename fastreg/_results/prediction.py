"""Predict from a fit's record, by the quickest way that suits the rows."""

from collections.abc import Callable
from functools import cache, cached_property

import numpy as np

from .._effects import result as absorbed
from .._effects.result import UNSEEN, RowKeys
from .._passes.sweep import predict
from .._problem.prepare import prepare_like
from .._problem.response import in_fitted_order
from .._route import kernels_in_charge
from .._source.design import Design
from .._source.source import Source
from .._types import Array, Data, Record, Unseen
from .estimable import tell_undetermined
from .one_row import OneRow, one_row_of
from .unseen import Averages, set_aside

_FEW_CELLS = 4096  # under which describing the rows costs more than predicting them
_FEW_DICTS = 16  # that plain Python predicts sooner than they can be made into columns


@cache
def _few_rows_kernel() -> Callable[[Array, Array, Array, Array, Array], bool]:
    from .._kernels.sweep import compile_predict_few

    return compile_predict_few()


class Predictor:
    """Predictions are ``level + (x - centre) @ slopes.T``, plus any effects."""

    def __init__(self, design: Design, record: Record, fitted_rows: int) -> None:
        self._design = design
        self._record = record
        self._centre = record["centre"].copy()
        self._slopes = record["theta"][int(design.intercept) :].T.copy()
        self._level = record["level"].copy()
        # With fewer rows than parameters, guessing is the whole point.
        self._tells_guesses = fitted_rows >= len(record["theta"])
        more = design.targets or design.layout.terms or design.absorbed
        self._is_plain = not (more or "blind" in record)

    @cached_property
    def _one_row(self) -> OneRow | None:
        return one_row_of(self._design, self._record)

    @cached_property
    def _averages(self) -> Averages:
        return Averages(self._design, self._record)

    def _of_small_array(self, X: Array) -> Array | None:
        if X.size >= _FEW_CELLS or X.dtype != np.float64 or X.shape[1:] != self._centre.shape:
            return None
        if not (self._is_plain and kernels_in_charge()):
            return None
        out = np.empty(len(X))
        finite = _few_rows_kernel()(X, self._centre, self._slopes, self._level, out)
        return out if finite else None

    def _of_dicts(self, rows: list[Data]) -> Array | None:
        if self._one_row is None or not 0 < len(rows) <= _FEW_DICTS:
            return None
        predictions = []
        for row in rows:
            prediction = self._one_row.predict(row) if type(row) is dict else None
            if prediction is None:
                return None
            predictions.append(prediction)
        return self._design.mirror(np.array(predictions))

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
        if keys is not None:
            predictions += keys.add_up(self._record["effects"])
            unlinked = absorbed.find_unlinked(self._record, keys)
            absorbed.tell_unlinked(unlinked if among is None else unlinked & among)
            predictions[unlinked] = np.nan
        return predictions

    def of_data(self, X: Data, absorb: Data, unseen: Unseen) -> Array:
        source = prepare_like(self._design, in_fitted_order(self._design, X))
        keys = absorbed.new_keys(self._design, source, absorb, admit_unseen=unseen != "raise")
        familiar, strangers = set_aside(source, unseen)
        if keys is not None and not keys.complete and keys.rows_with(UNSEEN).any():
            strangers = keys.rows_with(UNSEEN) | (False if strangers is None else strangers)
        among = None if strangers is None else ~strangers
        predictions = self.of_source(familiar, keys, among)
        guesses = None
        if strangers is not None and unseen == "nan":
            predictions[strangers] = np.nan
        elif strangers is not None:
            rows = np.flatnonzero(strangers)
            predictions[rows], guesses = self._averages.of_rows(source, keys, rows)
        if self._tells_guesses:
            consequence = "Their predictions are one choice among many."
            tell_undetermined(self._record, familiar, consequence, keys, among, guesses)
        return self._design.mirror(predictions)
