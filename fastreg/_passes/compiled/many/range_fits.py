"""Fit ranges of rows by the kernels, a batch at a time."""

from functools import cache

import numba
import numpy as np

from ...._errors import check_memory
from ...._inputs.faults import raise_on_non_finite
from ...._inputs.options import Options
from ...._inputs.ranges import Ranges
from ...._inputs.source import Coordinates, Source
from ...._kernels.compiler import address_of
from ...._kernels.many.disjoint import fit_disjoint
from ...._kernels.many.lanes import Job
from ...._kernels.many.runs import Spans, fit_runs
from ...._kernels.many.series import Series
from ...._kernels.many.tree import LEAF_ROWS, LONG_RANGE, Tree, add_leaves, build_tree
from ...._kernels.simd.grids import Grid
from ...._kernels.simd.numbers import LANES, padded
from ...._moments.estimates import Estimates
from ...._threads import run_blocks, split
from ...._types import Array
from ..rows import load_panel
from ..slabs import Slabs
from .jobs import LARGE_BATCH, as_indices, new_job

_PANEL_CELLS = 2**17  # a panel that stays in cache, and is worth the Python around it


@cache
def _leaf_adder(extended: bool) -> int:
    """Compile or load `add_leaves`, and return its address."""
    rows = np.zeros((2, 0, 0) if extended else (0, 0))
    series = numba.typeof(Series(rows, 0, False, np.zeros(0, np.int64), 0.0))
    tree = numba.typeof(Tree(rows, np.zeros((0, 0)), 0, 0))
    total = Grid(LANES, 2 if extended else 1)
    count = numba.int64
    return address_of(add_leaves, total, Grid(LANES, 1), series, tree, count, count, count)


class _LoadedRows:
    """A panel of all the rows from some ranges' first to their last, with any tree they need."""

    def __init__(
        self, source: Source, ranges: Ranges, coordinates: Coordinates, extended: bool
    ) -> None:
        self.extended = extended
        self.start = int(ranges.starts[0])
        stop = int(ranges.stops[-1])
        count = stop - self.start
        width = padded(source.columns + 1)
        leaves = count // LEAF_ROWS if ranges.longest >= LONG_RANGE else 0
        size = (16 if extended else 8) * width * (count + 2 * leaves * width)
        check_memory(size, "These windows", "Use shorter windows or fewer features.")

        panel = load_panel(source, self.start, stop, coordinates, extended)
        if not panel.finite:
            raise_on_non_finite(source.take(slice(self.start, stop)))
        self.series = Series(
            rows=panel.rows,
            columns=source.columns,
            weighted=source.weights is not None or ranges.rate > 0,
            ticks=as_indices(ranges.ticks[self.start : stop]),
            rate=ranges.rate,
        )
        parts = (2,) if extended else ()
        self.tree = Tree(
            products=np.zeros((*parts, 2 * leaves * width, width)),
            means=np.zeros((2 * leaves, width)),
            leaves=leaves,
            add_leaves=_leaf_adder(extended) if leaves else 0,
        )
        if leaves:
            build_tree(self.series, self.tree)

    def fit(self, ranges: Ranges, job: Job) -> None:
        spans = Spans(ranges.starts - self.start, ranges.stops - self.start, ranges.factors)
        job = job._replace(slots=ranges.slots)
        fit_runs(self.series, self.tree, spans, job, self.extended or None)


def _edges(source: Source, ranges: Ranges, extended: bool) -> list[int]:
    new_rows = (ranges.stops[-1] - ranges.starts[0]) / ranges.size
    nanoseconds = new_rows * padded(source.columns + 1) + source.columns**3 / 10 + 30
    return split(ranges.size, nanoseconds * (10 if extended else 1), LARGE_BATCH)


def fit_in_place(
    source: Source, options: Options, ranges: Ranges, scale: Array, out: Estimates
) -> None:
    """Fit ranges that do not overlap, in float64, with no copy of rows that are each used once."""
    job = new_job(source, options, scale, out, extended=False)
    slabs = Slabs(source, Coordinates(np.zeros_like(scale), scale))

    def task(first: int, last: int) -> None:
        while first < last:
            start = int(ranges.starts[first])
            end = last
            if not slabs.in_place:
                fitting = int(ranges.stops.searchsorted(start + _PANEL_CELLS // source.columns))
                end = min(last, max(fitting, first + 1))
            some = ranges.pick(slice(first, end))
            slab = slabs.one(start, int(some.stops[-1]))
            fit_disjoint(slab.reader, some.starts, some.stops, job._replace(slots=some.slots))
            first = end

    run_blocks(task, _edges(source, ranges, extended=False))


def fit_from_panels(
    source: Source, options: Options, ranges: Ranges, scale: Array, out: Estimates, extended: bool
) -> None:
    """Fit any ranges, in either precision, from copies of their rows."""
    job = new_job(source, options, scale, out, extended)
    coordinates = Coordinates(np.zeros_like(scale), scale)
    longest = ranges.longest
    in_cache = _PANEL_CELLS // padded(source.columns + 1)
    shared = None
    if longest > in_cache and ranges.overlap:
        shared = _LoadedRows(source, ranges, coordinates, extended)

    def task(first: int, last: int) -> None:
        if shared is not None:
            shared.fit(ranges.pick(slice(first, last)), job)
            return
        while first < last:
            limit = ranges.stops[first] + max(in_cache, 4 * longest)
            end = min(last, int(ranges.stops.searchsorted(limit, "right")))
            some = ranges.pick(slice(first, end))
            _LoadedRows(source, some, coordinates, extended).fit(some, job)
            first = end

    run_blocks(task, _edges(source, ranges, extended))
