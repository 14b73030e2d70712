"""Fit many ranges of rows: in float64, the flagged ones in double-double, and the rest singly."""

from typing import Any, NamedTuple

import numpy as np

from .._errors import check_memory
from .._inputs.faults import raise_on_non_finite
from .._inputs.options import Options
from .._inputs.source import Source, aligned_empty
from .._kernels.groups import fit_disjoint
from .._kernels.lanes import L2, PRODUCT_ROUNDOFF, ROUNDOFF
from .._kernels.numbers import padded
from .._kernels.ranges import LONG_RANGE, build_tree
from .._kernels.solve import (
    AMBIGUOUS,
    EXTENDED_ROUNDOFF,
    EXTREME,
    FLOAT_ROUNDOFF,
    INEXACT,
    REDUNDANT,
)
from .._kernels.tiles import TILE_ROWS
from .._kernels.windows import fit_ranges
from .._results.inference import Inference
from .._results.table import HAS_REDUNDANCY, IS_INEXACT, OK, TOO_FEW, Columns
from .._threads import run_blocks, split
from .._types import Array
from .direct import solve_directly

_PANEL_CELLS = 2**16  # a panel that stays in the second-level cache
_WIDEST = 160  # columns past which single fits are faster
_LARGE = 16_384  # rows past which a single fit is as fast, and its sums stay more accurate
_FEW = 48  # hard ranges that are not worth compiling the double-double kernel for
_SINGLY = 64  # joins the kernels' verdicts
_NO_TICKS, _NO_FACTORS = np.zeros(0, np.int64), np.zeros(0)


class Ranges(NamedTuple):
    """Ranges of a source's rows, none of which is dropped. Neither end ever decreases."""

    starts: Array
    stops: Array
    slots: Array  # where each range's results go
    ticks: Array = _NO_TICKS  # each row's time, if weights fade
    rate: float = 0.0  # half-lives in a tick
    factors: Array = _NO_FACTORS  # how far each range has faded since its last row

    def pick(self, chosen: Any) -> "Ranges":
        factors = self.factors[chosen] if self.rate else self.factors
        return Ranges(
            self.starts[chosen],
            self.stops[chosen],
            self.slots[chosen],
            self.ticks,
            self.rate,
            factors,
        )


class _Panel:
    """Loaded rows, with the tree that long ranges need."""

    def __init__(self, source: Source, ranges: Ranges, extended: bool, longest: int) -> None:
        self.start, stop = int(ranges.starts[0]), int(ranges.stops[-1])
        lead, width, count = (2,) * extended, source.width, stop - self.start
        nodes = 2 * (count // TILE_ROWS) if longest >= LONG_RANGE else 0
        size = 8 * (1 + extended) * width * (count + nodes * width)
        check_memory(size, "These windows", "Use shorter windows or fewer features.")
        self.rows = aligned_empty(*lead, padded(count), width)
        if not source.panel(self.start, stop, None, self.rows)[2]:
            raise_on_non_finite(source.take(slice(self.start, stop)))
        self.rows[..., count:, :] = 1.0
        self.clock = ranges.ticks[self.start : stop], ranges.rate
        self.tree = np.zeros((*lead, nodes * width, width)), np.zeros((nodes, width)), nodes // 2
        self.weighted = source.weights is not None or ranges.rate > 0
        if nodes:
            build_tree(self.rows, self.tree, self.clock, self.weighted, source.ones)
        self.extended = extended

    def need_rescaling(self, starts: Array, stops: Array) -> Array:
        """Mark the ranges with a huge value, or with a column of only tiny ones."""

        def have(rows: Any) -> Array:
            before = np.concatenate([[0], rows.cumsum()])
            return before[stops] > before[starts]

        sizes = np.abs(self.rows[0] if self.extended else self.rows)[starts[0] : stops[-1]]
        starts, stops = starts - starts[0], stops - starts[0]
        marked, tiny = have((sizes > 1e45).any(axis=1)), sizes < 1e-35
        for j in np.flatnonzero((tiny & (sizes > 0)).any(axis=0)):
            marked |= have(sizes[:, j] > 0) & ~have(~tiny[:, j])
        return marked


def _settings(source: Source, options: Options, extended: bool) -> tuple[Any, ...]:
    model, roundoff = np.zeros((3, source.ones)), EXTENDED_ROUNDOFF if extended else FLOAT_ROUNDOFF
    model[L2], model[ROUNDOFF] = options.penalties(source.features, source.ones), roundoff
    model[PRODUCT_ROUNDOFF, source.layout.products] = roundoff / 16
    return (
        model,
        source.features,
        source.ones,
        options.intercept,
        options.standardize,
        options.ridge,
    )


def _blocks(source: Source, ranges: Ranges, extended: bool) -> list[int]:
    count = len(ranges.starts)
    rows = (ranges.stops[-1] - ranges.starts[0]) / count
    return split(
        count, (rows * source.width + source.ones**3 / 10 + 30) * (10 if extended else 1), 8
    )


def _fit_disjoint(source: Source, options: Options, ranges: Ranges, out: Columns) -> None:
    """Like ``_fit_from_panels``, but with no copy of rows that are each used once."""
    settings, affine, results = _settings(source, options, False), source.identity(), tuple(out)

    def task(first: int, last: int) -> None:
        while first < last:
            start, end = int(ranges.starts[first]), last
            if not source.in_place:
                end = int(ranges.stops.searchsorted(start + _PANEL_CELLS // source.ones))
            some = ranges.pick(slice(first, first := min(last, max(end, first + 1))))
            slab = source.slab(start, int(some.stops[-1]))
            fit_disjoint(
                slab.table, source.terms, slab.screen, affine, *some[:3], settings, results
            )

    run_blocks(task, _blocks(source, ranges, False))


def _fit_from_panels(
    source: Source, options: Options, ranges: Ranges, out: Columns, extended: bool
) -> None:
    """Run the batched kernel, which leaves its verdicts in ``out.status``."""
    settings, results = _settings(source, options, extended), tuple(out)
    longest, reach = int((ranges.stops - ranges.starts).max()), _PANEL_CELLS // source.width
    overlapping = longest > reach and (ranges.starts[1:] < ranges.stops[:-1]).any()
    shared = _Panel(source, ranges, extended, longest) if overlapping else None
    shortest = options.collinear != "drop" if extended else None

    def task(first: int, last: int) -> None:
        while first < last:
            limit = ranges.stops[first] + max(reach, 4 * longest)
            end = last if shared else min(last, int(ranges.stops.searchsorted(limit, "right")))
            some, first = ranges.pick(slice(first, end)), end
            panel = shared or _Panel(source, some, extended, longest)
            starts, stops = some.starts - panel.start, some.stops - panel.start
            data = panel.rows, panel.tree, panel.clock, panel.weighted, starts, stops
            found = fit_ranges(*data, some.factors, some.slots, settings, shortest, results)
            if found & EXTREME:  # which a column of zeros also sets
                verdicts = out.status[some.slots]
                singly = panel.need_rescaling(starts, stops) & (verdicts & EXTREME > 0)
                out.status[some.slots] = np.where(singly, _SINGLY, verdicts & ~EXTREME)

    run_blocks(task, _blocks(source, ranges, extended))


def _fit_singly(source: Source, options: Options, ranges: Ranges, out: Columns) -> None:
    for i, (start, stop, slot) in enumerate(zip(*(a.tolist() for a in ranges[:3]), strict=True)):
        rows = source.take(slice(start, stop))
        if ranges.rate:
            ages = (ranges.ticks[stop - 1] - ranges.ticks[start:stop]) * ranges.rate
            weights = rows.weight_values() * 2.0**-ages * ranges.factors[i]
            rows = rows.replace(rows.inputs, rows.outputs, weights[:, None])
        outcome = solve_directly(rows, options)
        record = outcome.details.record()
        inference = Inference(record, options.intercept, stop - start)
        out.theta[slot], out.stderr[slot] = record["theta"], inference.stderr
        out.r2[slot], out.sigma[slot] = record["r2"], inference.sigma
        out.status[slot] = outcome.verdict & (INEXACT | REDUNDANT)


def fit_each(source: Source, options: Options, ranges: Ranges, count: int) -> Columns:
    """Fill a table of ``count`` fits. The slots that no range has get too few rows."""
    p, k = source.features + options.intercept, source.targets
    check_memory(16 * count * (p + 1) * k, f"A table of {count:,} fits", "Fit the data in parts.")
    options.penalties(source.features, source.features)
    numbers = (
        np.empty((count, p, k)),
        np.empty((count, p, k)),
        np.empty((count, k)),
        np.empty((count, k)),
    )
    out = Columns(*numbers, np.full(count, -1, np.int8))
    starts, stops, slots = ranges[:3]
    if source.ones > _WIDEST:
        out.status[slots] = _SINGLY
    elif len(slots):
        easy, extended = ranges, options.precision == "extended"
        disjoint = not ranges.rate and (starts[1:] >= stops[:-1]).all()
        if disjoint and (large := stops - starts > _LARGE).any():
            easy, out.status[slots[large]] = ranges.pick(~large), _SINGLY
        if len(easy.slots) and disjoint and not extended:
            _fit_disjoint(source, options, easy, out)
        elif len(easy.slots):
            _fit_from_panels(source, options, easy, out, extended)
        if not extended and out.status.max() > 0:
            verdicts = out.status[slots]
            hard = ranges.pick((verdicts > 0) & (verdicts != _SINGLY))
            out.status[hard.slots] = _SINGLY
            if len(hard.slots) > _FEW:
                _fit_from_panels(source, options, hard, out, True)
    lacking = np.flatnonzero(out.status < 0)
    out.status[lacking] = 0
    if out.status.any():
        _fit_singly(
            source, options, ranges.pick(out.status[slots] & (_SINGLY | AMBIGUOUS) > 0), out
        )
        redundant, inexact = out.status & REDUNDANT > 0, out.status & INEXACT > 0
        out.status[:] = np.where(redundant, HAS_REDUNDANCY, np.where(inexact, IS_INEXACT, OK))
        if options.collinear == "raise":
            for column in out[:4]:
                column[redundant] = np.nan
    for column, blank in zip(out, (*[np.nan] * 4, TOO_FEW), strict=True):
        column[lacking] = blank
    return out
