"""Fit ranges of rows by the kernels, a batch at a time."""

from functools import cache

import numba
import numpy as np

from ..._errors import check_memory
from ..._kernels.compiler import address_of
from ..._kernels.simd.grids import Grid
from ..._kernels.simd.numbers import LANES, padded
from ..._passes.compiled.rows import load_panel
from ..._passes.compiled.slabs import Slabs
from ..._problem.options import Options
from ..._source.faults import raise_on_non_finite
from ..._source.source import Coordinates, Source
from ..._threads import run_blocks, split
from ..._types import Array
from ..estimates import Estimates
from ..kernels.batch import Job, layers_for
from ..kernels.groups import STRETCH_ROWS, fit_disjoint
from ..kernels.windows import (
    LEAF_ROWS,
    LONG_RANGE,
    Series,
    Spans,
    Tree,
    add_leaves,
    build_tree,
    fit_runs,
)
from ..ranges import Ranges
from .jobs import LARGE_BATCH, as_indices, limits_cost, new_job

LONGEST_IN_PLACE = 32 * STRETCH_ROWS  # rows past which float64's roundings add up to too much
_PANEL_CELLS = 2**17  # a panel that stays in cache, and is worth the Python around it
_LONGEST_CALL = 5e7  # nanoseconds in a kernel, which cannot answer Ctrl-C


def _row_cost(source: Source, extended: bool) -> float:
    """Roughly the nanoseconds that it takes to load a row and sum its products."""
    width = padded(source.columns + 1)
    return (width + width**2 / 30) * (10 if extended else 1)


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
        self, source: Source, ranges: Ranges, coordinates: Coordinates, job: Job, extended: bool
    ) -> None:
        self.job = job
        self.extended = extended
        layers = layers_for(job.model)
        self.start = int(ranges.starts[0])
        stop = int(ranges.stops[-1])
        count = stop - self.start
        width = padded(source.columns + 1)
        leaves = count // LEAF_ROWS if ranges.longest >= LONG_RANGE else 0
        size = (16 if extended else 8) * width * (count + 2 * layers * leaves * width)
        request = f"Fits of up to {ranges.longest:,} rows and {source.features:,} features"
        check_memory(size, request, "Use shorter windows or fewer features.")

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
        self.tree = self._tree(source, self.series, leaves)
        self.second = None
        if layers > 1:
            self.second = self._tree(source, self.series._replace(rate=2 * ranges.rate), leaves)

    def _tree(self, source: Source, series: Series, leaves: int) -> Tree:
        extended = self.extended
        width = padded(source.columns + 1)
        parts = (2,) if extended else ()
        tree = Tree(
            products=np.zeros((*parts, 2 * leaves * width, width)),
            means=np.zeros((2 * leaves, width)),
            leaves=leaves,
            add_leaves=_leaf_adder(extended) if leaves else 0,
        )
        step = 1 + int(_LONGEST_CALL / (LEAF_ROWS * _row_cost(source, extended)))
        for low in range(0, leaves, step):
            build_tree(series, tree, low, min(low + step, leaves))
        return tree

    def fit(self, ranges: Ranges) -> None:
        spans = Spans(
            starts=ranges.starts - self.start,
            stops=ranges.stops - self.start,
            factors=ranges.factors,
            forgotten=ranges.forgotten,
        )
        job = self.job._replace(slots=ranges.slots)
        fit_runs(self.series, self.tree, self.second, spans, job, self.extended or None)


def _edges(source: Source, options: Options, ranges: Ranges, extended: bool) -> list[int]:
    """Blocks of ranges, none of which takes long, even where the large ranges lie together."""
    new_rows = (ranges.stops[-1] - ranges.starts[0]) / ranges.size
    nanoseconds = new_rows * padded(source.columns + 1) + source.columns**3 / 10 + 30
    nanoseconds += limits_cost(source, options, source.targets)
    edges = split(ranges.size, nanoseconds * (10 if extended else 1), LARGE_BATCH)
    most_rows = 1 + int(_LONGEST_CALL / _row_cost(source, extended))
    marks = range(ranges.stops[0] + most_rows, ranges.stops[-1], most_rows)
    if not marks:
        return edges
    return sorted({*edges, *ranges.stops.searchsorted(marks).tolist()})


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

    run_blocks(task, _edges(source, options, ranges, extended=False))


def fit_from_panels(
    source: Source, options: Options, ranges: Ranges, scale: Array, out: Estimates, extended: bool
) -> None:
    """Fit any ranges, in either precision, from copies of their rows."""
    job = new_job(source, options, scale, out, extended, fades=ranges.rate > 0)
    coordinates = Coordinates(np.zeros_like(scale), scale)
    longest = ranges.longest
    in_cache = _PANEL_CELLS // padded(source.columns + 1)
    overlap = ranges.overlap
    most_rows = max(in_cache, 4 * longest) if overlap else in_cache
    shared = None
    if longest > in_cache and overlap:
        shared = _LoadedRows(source, ranges, coordinates, job, extended)

    def task(first: int, last: int) -> None:
        if shared is not None:
            shared.fit(ranges.pick(slice(first, last)))
            return
        while first < last:
            limit = ranges.stops[first] + most_rows
            end = min(last, int(ranges.stops.searchsorted(limit, "right")))
            some = ranges.pick(slice(first, end))
            _LoadedRows(source, some, coordinates, job, extended).fit(some)
            first = end

    run_blocks(task, _edges(source, options, ranges, extended))
