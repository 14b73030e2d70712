"""The regression that clusters are left out of: its rows, and how to whiten them."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from ...._data.columns import Rows
from ...._data.panel import Effects
from ...._moments.promise import RANK_CUT
from ...._source.source import load
from ...._types import Array
from ..scores import Scores, has_fitted_weights
from .dummies import Dummies

_WELL_CONDITIONED = 1e5  # of the products, which can then be whitened after they are summed
_FAR = 1e100  # a scale whose square is near the end of float64's range
_ROUGH = 1e-11  # a square of the error that iteration may leave in several sets' effects
_FINE = 1e-20  # and of that in a null vector
_AT_ONCE = 2**18  # numbers
_LINE = 8  # numbers, which are whole vectors on any machine


def _condition(whitener: Array) -> float:
    """That of the features' products, in units of their own."""
    sizes = np.abs(whitener).max(axis=0, initial=0.0)
    used = sizes > 0
    if not used.any():
        return 1.0
    if sizes.max() > _FAR or sizes[used].min() < 1 / _FAR:
        return np.inf
    return float(np.linalg.cond(whitener[:, used] / sizes[used])) ** 2


class Regression:
    """Rows of ``[features, residuals, 1, dummies]``, less effects, times their weights' roots.

    Attributes
    ----------
    whitening
        Turns a row into its whitened parameters: the fit's own ``parameters``, then the dummies'.
    """

    def __init__(self, scores: Scores, dummies: Dummies | None) -> None:
        inference, fitted, _ = scores
        self._scores = scores
        self.source = source = fitted.source
        self.in_numpy = source.route.in_numpy(20 * source.rows * source.columns)
        self.columns = source.columns + 1 + (0 if dummies is None else sum(dummies.levels.sizes))
        self.padded = self.columns
        if not self.in_numpy:
            from ...._kernels.simd.numbers import padded  # which imports Numba

            self.padded = padded(self.columns)
        self.residuals = slice(source.features, source.columns)
        self._squares = np.zeros((source.rows, source.targets))

        self._effects = []
        if fitted.effects is not None:
            self._effects.append(self._placed(fitted.effects, 0, source.columns))
        if dummies is not None:
            count = sum(dummies.levels.sizes)
            themselves = Effects(dummies.levels, -np.eye(count))  # which are subtracted from 0
            for effects in filter(None, (themselves, dummies.effects)):
                self._effects.append(self._placed(effects, source.columns + 1, count))

        centre, whitener = inference.whitening()
        self.coordinates = source.identity()
        self.coordinates.shift[:-1] = np.append(centre, inference.estimates.level)
        combinations = np.vstack([-inference.slopes, np.eye(source.targets)])
        self.combinations = combinations / inference.safe_sigma

        first = int(inference.intercept and not inference.absorbed)  # else the effects span it
        self.parameters = first + len(whitener)
        self.width = self.parameters + (0 if dummies is None else len(dummies.whitener))
        self.whitening = np.zeros((self.width, self.padded))
        self.whitening[first : self.parameters, : source.features] = whitener
        self.condition = _condition(whitener)
        if first:
            self.whitening[0, source.columns] = inference.basis[0, 0]
        if dummies is not None:
            self.whitening[self.parameters :, source.columns + 1 : self.columns] = dummies.whitener
            self.condition = max(self.condition, _condition(dummies.whitener))
        self._correction: Array | None = None
        self.is_delicate = self.condition > _WELL_CONDITIONED
        if self.is_delicate:
            self._whiten_again()

    @property
    def least_room(self) -> float:
        """The share of a combination's variation under which some rows' may be only rounding."""
        inference = self._scores.inference
        centre, whitener = inference.whitening()
        offsets = np.abs(whitener) @ np.abs(centre) * np.sqrt(inference.covariance.weight)
        rounding = RANK_CUT**2 * (min(self.condition, _FAR) + offsets @ offsets)
        is_iterated = len(inference.model.design.absorbed) > 1
        return min(_ROUGH, max(rounding, _ROUGH if is_iterated else _FINE))

    def _whiten_again(self) -> None:
        """A leverage of 1 shows only if the whitened products are the identity to many digits."""
        products = sum(z.T @ z for z in (rows @ self.whitening.T for _, rows in self.blocks()))
        self.check()
        self._correction = np.linalg.inv(np.linalg.cholesky(products))
        self.whitening = self._correction @ self.whitening

    def in_parameters(self, changes: Array) -> Array:
        """Rows of changes in the whitened parameters, as the fit itself has those."""
        if self._correction is None:
            return changes[..., : self.parameters]
        return changes @ self._correction[:, : self.parameters]

    def _placed(self, effects: Effects, first: int, count: int) -> Effects:
        """With so many of its columns at the ``first`` of the rows', and zeros around them."""
        table = np.zeros(
            (len(effects.table), min(self.padded, -(-(first + count) // _LINE) * _LINE))
        )
        table[:, first : first + count] = effects.table[:, :count]
        return Effects(effects.levels, table)

    def _read(self, chosen: Rows) -> Array:
        """Rows of ``[features, targets, weight, dummies]``, less their effects."""
        source = self.source.take(chosen)
        if self.in_numpy:
            values, weights, _ = load(source, 0, source.rows, self.coordinates)
            rows: Array = np.zeros((source.rows, self.padded))
            rows[:, : source.columns] = values.T
            rows[:, source.columns] = weights
            for effects in self._effects:
                rows[:, : effects.table.shape[1]] -= effects.at(chosen)
            return rows

        from ...._passes.compiled.slabs import load_panel
        from .kernels.rows import subtract_entries

        rows = load_panel(source, 0, source.rows, self.coordinates).rows[: source.rows]
        if rows.shape[1] < self.padded:
            own, rows = rows, np.zeros((source.rows, self.padded))
            rows[:, : own.shape[1]] = own
        for whole, table in self._effects:
            levels = whole.take(chosen)
            loadings = [np.zeros(0)] * (len(levels.sizes) - len(levels.loadings))
            for span, codes, own in zip(
                levels.spans, levels.codes, [*loadings, *levels.loadings], strict=True
            ):
                subtract_entries(rows, table[span], np.ascontiguousarray(codes), own)
        return rows

    def load(self, chosen: Rows) -> Array:
        """``chosen`` has no row twice."""
        columns = self.source.columns
        if not isinstance(chosen, slice) and (chosen[1:] == chosen[:-1] + 1).all():
            chosen = slice(int(chosen[0]), int(chosen[-1]) + 1)  # which is read in place
        with np.errstate(all="ignore"):
            rows = self._read(chosen)
            if self.source.screened:
                roots = np.sqrt(rows[:, columns])
                rows[:, columns] = 1.0
                rows *= roots[:, None]
            residuals = rows[:, :columns] @ self.combinations
            self._squares[chosen] = squares = residuals * residuals
            if not np.isfinite(squares.sum()):
                self._look_closer()
        rows[:, self.residuals] = residuals
        return rows

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        size = max(256, _AT_ONCE // self.padded)
        for start in range(0, self.source.rows, size):
            place = slice(start, min(start + size, self.source.rows))
            yield place, self.load(place)

    def _look_closer(self) -> None:
        """This finds the fault in the rows, or that the residuals are only rounding."""
        deque(self._scores.chunks(), maxlen=0)

    def check(self) -> None:
        """Once all the rows have been loaded, that they were the fitted ones."""
        inference = self._scores.inference
        expected = inference.covariance.residual_norm / inference.safe_sigma
        close = np.abs(np.sqrt(self._squares.sum(axis=0)) - expected) <= 1e-6 * expected
        if not (close.all() and has_fitted_weights(inference, self.source)):
            self._look_closer()
