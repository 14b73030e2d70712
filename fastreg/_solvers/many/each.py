"""Fit each of many targets on one X: in float64, then in double-double, and the rest singly."""

from collections import defaultdict

import numpy as np

from ..._inputs.faults import kept_rows
from ..._inputs.options import Options
from ..._inputs.source import Source, aligned_empty
from ..._inputs.targets import Targets
from ..._kernels.each import fit_targets
from ..._kernels.numbers import LANES, padded
from ..._kernels.solve import AMBIGUOUS, EXTREME, INEXACT
from ..._kernels.tiles import SHIFT
from ..._results.columns import Columns
from ..._threads import run_blocks, split
from ..._types import Array
from .batched import FEW, WIDEST, settings_for, wants_shortest
from .ranges import refuse_sparse
from .scales import has_extreme_values, is_extreme
from .singly import fit_one
from .verdicts import SINGLY, UNFITTED, new_columns, settle, warn_of_statuses

_FEWEST = 8  # targets that fill a vector, and are worth a copy of X
_TOGETHER = 48  # targets in a single fit, past which their products with one another dominate


def _nearest_zero(values: Array) -> Array:
    """Each column's value of least size, as a shift that enlarges no value more than twofold."""
    sizes = np.where(np.isnan(values), np.inf, np.abs(values))
    return values[sizes.argmin(axis=0), np.arange(values.shape[1])]


class _Fits:
    """The fits of all the targets, while they are being made."""

    def __init__(self, X: Source, Y: Targets, options: Options) -> None:
        self.X = X
        self.Y = Y
        self.options = options
        self.kept = kept_rows(X)
        self.out = new_columns(Y.count, X.features + options.intercept, 1)
        self.counts = np.zeros(Y.count, np.int64)

    def having(self, verdicts: int) -> Array:
        status = self.out.status
        return np.flatnonzero((status > 0) & (status & verdicts > 0))

    def _load_features(self, extended: bool) -> tuple[Array, Array, Array]:
        """X shifted and with a column of ones, the weights, and the shift."""
        X = self.X
        affine = X.identity()
        plain = X.panel(0, X.rows)[0]
        weights = plain[:, X.ones].copy()
        if extended:  # safe for every target, however far its rows are from the others
            shift = _nearest_zero(plain[self.kept, : X.ones])
        else:
            step = 1 + X.rows // 512
            shift = np.median(plain[np.flatnonzero(self.kept)[::step], : X.ones], axis=0)
        affine[SHIFT, : X.ones] = shift
        parts = (2,) if extended else ()
        panel = aligned_empty(*parts, padded(X.rows), X.width)
        X.panel(0, X.rows, affine, panel)
        high_parts = panel[0] if extended else panel
        panel[..., X.ones] = 0.0
        high_parts[:, X.ones] = 1.0
        return panel, weights, shift

    def fit_batched(self, targets: Array, extended: bool) -> None:
        X = self.X
        features = self._load_features(extended)
        settings = tuple(settings_for(X, self.options, np.ones(X.features + 2), extended))
        model = (settings, wants_shortest(self.options, extended))

        def task(first: int, last: int) -> None:
            for slots, block in self.Y.blocks(targets[first:last]):
                origins = np.full(padded(len(slots)), np.nan)
                if extended:
                    origins[: len(slots)] = _nearest_zero(block[self.kept])
                place = (block.ctypes.data, *block.strides, len(slots), block.itemsize)
                fit_targets(*features, place, origins, slots, *model, tuple(self.out), self.counts)

        nanoseconds = X.rows * X.width / 8 + X.features**3 / 10 + 30
        edges = split(len(targets), nanoseconds * (10 if extended else 1), 3 * LANES)
        run_blocks(task, edges)

    def count_rows(self, targets: Array) -> None:
        for slots, block in self.Y.blocks(targets):
            self.counts[slots] = np.count_nonzero(~np.isnan(block[self.kept]), axis=0)

    def check_values(self, targets: Array) -> None:
        """Raise for a value that cannot be fitted, and mark the targets that need rescaling."""
        for slots, block in self.Y.blocks(targets):
            values = block[self.kept].astype(np.float64, copy=False)
            faults = np.isinf(values) if self.X.drop else ~np.isfinite(values)
            if faults.any():
                column, row = np.argwhere(faults.T)[0]
                raise self.Y.fault(slots[column], np.flatnonzero(self.kept)[row])
            largest = np.fmax.reduce(np.abs(values), axis=0, initial=0.0)
            self.out.status[slots[is_extreme(largest)]] = SINGLY

    def _fit_together(self, slots: Array, values: Array) -> None:
        """Fit targets that have the same rows."""
        X = self.X
        source = X.replace(X.inputs, [values], X.weights)
        rows = np.flatnonzero(self.kept & ~np.isnan(values[:, 0]))
        if len(rows) < X.rows:
            source = source.take(rows)
        fit = fit_one(source, self.options, len(rows))
        if fit.status[0] & INEXACT and len(slots) > 1:  # perhaps for only some of them
            for t in range(len(slots)):
                self._fit_together(slots[t : t + 1], values[:, t : t + 1])
            return
        for column, found in zip(self.out, fit, strict=True):
            column[slots] = found.swapaxes(0, -1)

    def fit_singly(self, targets: Array) -> None:
        for slots, block in self.Y.blocks(targets):
            alike = defaultdict(list)
            for t, column in enumerate(block.T):
                alike[np.isnan(column[self.kept]).tobytes()].append(t)
            for members in alike.values():
                for first in range(0, len(members), _TOGETHER):
                    some = members[first : first + _TOGETHER]
                    self._fit_together(slots[some], block[:, some])


def fit_each_target(
    X: Source, Y: Targets, options: Options, min_rows: int
) -> tuple[Columns, Array]:
    """A fit for each target, and the count of rows in each. ``X`` has no targets of its own."""
    refuse_sparse(X)
    options.penalties(X.features, X.features)  # checks l2, even if nothing is fitted
    has_extremes = has_extreme_values(X)
    fits = _Fits(X, Y, options)
    status = fits.out.status
    every = np.arange(Y.count)
    extended = options.precision == "extended"

    if Y.count < _FEWEST or X.features >= WIDEST or not fits.kept.any():
        status[:] = SINGLY
        fits.check_values(every)
        fits.count_rows(every)
    else:
        fits.fit_batched(every, extended)
        if not X.drop:
            fits.check_values(np.flatnonzero(fits.counts < np.count_nonzero(fits.kept))[:1])
        suspects = fits.having(EXTREME)  # which a column of zeros also is
        fits.check_values(suspects)
        if has_extremes:
            status[suspects] = SINGLY
    status[fits.counts < min_rows] = UNFITTED

    if not extended:
        hard = np.setdiff1d(fits.having(~EXTREME), fits.having(SINGLY), assume_unique=True)
        status[hard] = SINGLY
        if len(hard) > FEW:
            fits.fit_batched(hard, extended=True)
    # A single fit shifts by the target's own means, which can make it exact.
    fits.fit_singly(fits.having(SINGLY | AMBIGUOUS | INEXACT))

    settle(fits.out, options)
    warn_of_statuses(status, "fits")
    return fits.out, fits.counts
