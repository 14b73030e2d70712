"""Fit each of many targets on one X: in float64, then in double-double, and the rest singly."""

from collections import defaultdict

import numpy as np

from .._moments.promise import Verdict
from .._problem.options import Options
from .._source.source import Source, kept_rows
from .._types import Array
from .choice import WIDEST
from .estimable import AbsentLevels, absent_levels_of_targets
from .estimates import (
    SINGLY,
    UNFITTED,
    Estimates,
    copy_null_vectors,
    finish_table,
    has_any,
    needs_extended,
    new_estimates,
)
from .look_ahead import learned_categories
from .ranges import refuse_sparse
from .scales import has_extreme_values, is_extreme
from .singly import are_few, fit_one, suits_numpy, unconstrained, unused_slopes
from .targets import Targets

_FEWEST = 8  # targets that fill a vector, and are worth a copy of X
_LONGEST_PASS = 5e8  # nanoseconds in a kernel, which cannot answer Ctrl-C
_SHARED_FEATURES = 16  # from which one factor for all beats one in each lane
_TOGETHER = 48  # targets in a single fit, past which their products with one another dominate


class _Fits:
    """The fits of all the targets, while they are being made."""

    def __init__(self, X: Source, Y: Targets, options: Options) -> None:
        self.X = X
        self.Y = Y
        self.options = options
        self.kept = kept_rows(X)
        self.out = new_estimates(Y.count, X.features + options.intercept, 1)
        self.counts = np.zeros(Y.count, np.int64)

    def having(self, flags: int) -> Array:
        return np.flatnonzero(has_any(self.out.status, flags))

    def fit_batched(self, targets: Array, extended: bool) -> None:
        from .passes.jobs import fit_side_by_side  # which imports Numba

        fit_side_by_side(self.X, self.Y, targets, self.options, self.out, self.counts, extended)

    def count_rows(self, targets: Array) -> None:
        for slots, block in self.Y.blocks(targets):
            self.counts[slots] = np.count_nonzero(~np.isnan(block[self.kept]), axis=0)

    def observations(self) -> Array:
        """For each target. Without `Counts`, they are its rows."""
        if not self.X.has_counts:
            return self.counts
        copies = self.X.weight_values()[self.kept]
        totals = np.zeros(self.Y.count, np.int64)
        for slots, block in self.Y.blocks(np.arange(self.Y.count)):
            totals[slots] = copies @ ~np.isnan(block[self.kept])
        return totals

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
        fit = fit_one(source, self.options, len(rows), apart=True)
        for_only_some = Verdict.INEXACT
        if self.options.constraints:  # a tie matters only to the targets whose slopes are in it
            for_only_some |= Verdict.REDUNDANT
        if len(slots) > 1 and has_any(fit.status, for_only_some).any():
            for t in range(len(slots)):
                self._fit_together(slots[t : t + 1], values[:, t : t + 1])
            return
        for column, found in zip(self.out, fit, strict=True):
            column[slots] = found if found is fit.null_vectors else found.swapaxes(0, -1)
        if self.options.constraints:  # each target spends a row on each of its own slopes
            self.out.deficiency[slots] = unused_slopes(
                self.out.theta[slots], self.options.intercept
            )

    def fit_complete(self) -> Array:
        """Fit together the targets that lack nothing, if they are many. Return the others."""
        every = np.arange(self.Y.count)
        whole = self.Y.read(every)
        is_complete = np.ones(len(every), bool)
        if self.X.drop:
            with np.errstate(all="ignore"):
                is_complete = np.isfinite(np.einsum("it->t", whole))
        complete = every[is_complete]
        if len(complete) < _FEWEST:
            return every
        self.check_values(complete[:1])  # whose gaps would be taken for those of all
        try:
            self._fit_together(complete, whole if is_complete.all() else whole[:, complete])
        except ValueError:
            self.check_values(complete)  # which names the column in Y
            raise
        self.counts[complete] = np.count_nonzero(self.kept)
        return every[~is_complete]

    def fit_singly(self, targets: Array) -> None:
        for slots, block in self.Y.blocks(targets):
            alike = defaultdict(list)
            for t, column in enumerate(block.T):
                alike[np.isnan(column[self.kept]).tobytes()].append(t)
            for members in alike.values():
                for first in range(0, len(members), _TOGETHER):
                    some = members[first : first + _TOGETHER]
                    self._fit_together(slots[some], block[:, some])


def _can_batch(X: Source, extended: bool) -> bool:
    """Whether X is small enough for the kernel, which reads all its rows in each call."""
    nanoseconds = X.rows * (X.features**2 / 4 + 20) * (10 if extended else 1)
    return X.features < WIDEST and nanoseconds < _LONGEST_PASS


def _suits_numpy(X: Source, options: Options, targets: int) -> bool:
    """Targets share a single fit unless they may lack different rows."""
    fits = targets if X.drop else -(-targets // _TOGETHER)
    return suits_numpy(X.route, options, fits, X.rows * (fits * X.features + targets))


def _fit_all(X: Source, Y: Targets, options: Options, min_rows: int) -> tuple[Estimates, Array]:
    has_extremes = has_extreme_values(X)
    fits = _Fits(X, Y, options)
    status = fits.out.status
    extended = options.precision == "extended"
    shares = X.features >= _SHARED_FEATURES and not (extended or options.constraints)
    every = fits.fit_complete() if shares and fits.kept.any() else np.arange(Y.count)
    is_done = status != UNFITTED
    verdicts = status[is_done]
    status[is_done] = UNFITTED  # so that what follows passes over them

    can_batch = len(every) >= _FEWEST and _can_batch(X, extended) and fits.kept.any()
    if not can_batch or _suits_numpy(X, options, len(every)):
        status[every] = SINGLY
        fits.check_values(every)
        fits.count_rows(every)
    else:
        fits.fit_batched(every, extended)
        if not X.drop:
            incomplete = np.flatnonzero(fits.counts < np.count_nonzero(fits.kept))
            fits.check_values(incomplete[:1])
        suspects = fits.having(Verdict.EXTREME)  # which a column of zeros also is
        fits.check_values(suspects)
        if has_extremes:
            status[suspects] = SINGLY
    observations = fits.observations()
    verdicts[observations[is_done] < min_rows] = UNFITTED
    status[observations < min_rows] = UNFITTED

    if not extended:
        hard = np.flatnonzero(needs_extended(status))
        status[hard] = SINGLY
        if len(hard) and not are_few(len(hard), X.rows) and _can_batch(X, extended=True):
            fits.fit_batched(hard, extended=True)
    # A single fit shifts by the target's own means, which can make it exact.
    fits.fit_singly(fits.having(SINGLY | int(Verdict.AMBIGUOUS | Verdict.INEXACT)))
    status[is_done] = verdicts
    return fits.out, observations


def fit_each_target(
    X: Source, Y: Targets, options: Options, min_rows: int
) -> tuple[Estimates, Array, AbsentLevels]:
    """A fit for each target, its count of rows, and the levels that it lacks.

    ``X`` has no targets of its own.
    """
    refuse_sparse(X)
    options.penalties(X.features)  # checks l2, even if nothing is fitted
    out, observations = _fit_all(X, Y, options, min_rows)
    if options.constraints and has_any(out.status, Verdict.REDUNDANT).any():
        copy_null_vectors(_fit_all(X, Y, unconstrained(options, X.features), min_rows)[0], out)
    absent = absent_levels_of_targets(X, Y, options, learned_categories(X, options), out)
    return finish_table(out, options), observations, absent
