"""Run the kernels that fit a vector of ranges at a time. They leave verdicts in ``status``."""

from typing import NamedTuple

import numpy as np

from ..._errors import check_memory
from ..._inputs.faults import raise_on_non_finite
from ..._inputs.options import Options
from ..._inputs.source import Source, aligned_empty
from ..._kernels.groups import fit_disjoint
from ..._kernels.lanes import COLUMN_SCALE, L2, PRODUCT_ROUNDOFF, ROUNDOFF
from ..._kernels.numbers import padded
from ..._kernels.ranges import LONG_RANGE, build_tree
from ..._kernels.solve import EXTENDED_ROUNDOFF, FLOAT_ROUNDOFF
from ..._kernels.tiles import SCALE, TILE_ROWS
from ..._kernels.windows import fit_ranges
from ..._results.columns import Columns
from ..._threads import run_blocks, split
from ..._types import Array
from .ranges import Ranges

WIDEST = 160  # columns past which single fits are faster
FEW = 48  # fits that are not worth compiling another kernel for
_PANEL_CELLS = 2**16  # a panel that stays in the second-level cache


class Settings(NamedTuple):
    """The model, as the kernels take it."""

    model: Array
    features: int
    ones: int
    intercept: bool
    standardize: bool
    ridge: bool


def settings_for(source: Source, options: Options, scale: Array, extended: bool) -> Settings:
    """``scale`` has a power of two for each feature and target, and then one for the weights."""
    features = source.features
    ones = len(scale) - 1
    roundoff = EXTENDED_ROUNDOFF if extended else FLOAT_ROUNDOFF
    model = np.zeros((4, ones))
    model[L2] = options.scaled_penalties(scale, features, ones)
    model[ROUNDOFF] = roundoff
    model[PRODUCT_ROUNDOFF, source.layout.products] = roundoff / 16
    model[COLUMN_SCALE] = scale[:ones]
    return Settings(model, features, ones, options.intercept, options.standardize, options.ridge)


def wants_shortest(options: Options, extended: bool) -> bool | None:
    """The kernels' ``shortest``, where None also selects float64."""
    return options.collinear != "drop" if extended else None


class _Panel:
    """Loaded rows, with the tree that long ranges need."""

    def __init__(self, source: Source, ranges: Ranges, affine: Array, extended: bool) -> None:
        self.start = int(ranges.starts[0])
        stop = int(ranges.stops[-1])
        count = stop - self.start
        width = source.width
        parts = (2,) if extended else ()
        longest = (ranges.stops - ranges.starts).max()
        leaves = count // TILE_ROWS if longest >= LONG_RANGE else 0
        size = 8 * (1 + extended) * width * (count + 2 * leaves * width)
        check_memory(size, "These windows", "Use shorter windows or fewer features.")

        self.rows = aligned_empty(*parts, padded(count), width)
        finite = source.panel(self.start, stop, affine, self.rows)[2]
        if not finite:
            raise_on_non_finite(source.take(slice(self.start, stop)))
        self.rows[..., count:, :] = 1.0

        self.clock = (ranges.ticks[self.start : stop], ranges.rate)
        self.weighted = source.weights is not None or ranges.rate > 0
        products = np.zeros((*parts, 2 * leaves * width, width))
        means = np.zeros((2 * leaves, width))
        self.tree = (products, means, leaves)
        if leaves:
            build_tree(self.rows, self.tree, self.clock, self.weighted, source.ones)

    def fit(self, ranges: Ranges, settings: Settings, shortest: bool | None, out: Columns) -> None:
        rows = (self.rows, self.tree, self.clock, self.weighted)
        bounds = (ranges.starts - self.start, ranges.stops - self.start)
        model = tuple(settings)
        fit_ranges(*rows, *bounds, ranges.factors, ranges.slots, model, shortest, tuple(out))


def _blocks(source: Source, ranges: Ranges, extended: bool) -> list[int]:
    new_rows = (ranges.stops[-1] - ranges.starts[0]) / ranges.size
    nanoseconds = new_rows * source.width + source.ones**3 / 10 + 30
    return split(ranges.size, nanoseconds * (10 if extended else 1), 8)


def fit_in_place(
    source: Source, options: Options, ranges: Ranges, affine: Array, out: Columns
) -> None:
    """Fit ranges that do not overlap, in float64, with no copy of rows that are each used once."""
    settings = tuple(settings_for(source, options, affine[SCALE, : source.ones + 1], False))

    def task(first: int, last: int) -> None:
        while first < last:
            start = int(ranges.starts[first])
            end = last
            if not source.in_place:
                fitting = int(ranges.stops.searchsorted(start + _PANEL_CELLS // source.ones))
                end = min(last, max(fitting, first + 1))
            some = ranges.pick(slice(first, end))
            slab = source.slab(start, int(some.stops[-1]))
            rows = (slab.table, source.terms, slab.screen, affine)
            fit_disjoint(*rows, some.starts, some.stops, some.slots, settings, tuple(out))
            first = end

    run_blocks(task, _blocks(source, ranges, False))


def fit_from_panels(
    source: Source, options: Options, ranges: Ranges, affine: Array, out: Columns, extended: bool
) -> None:
    """Fit any ranges, in either precision, from copies of their rows."""
    settings = settings_for(source, options, affine[SCALE, : source.ones + 1], extended)
    shortest = wants_shortest(options, extended)
    longest = int((ranges.stops - ranges.starts).max())
    in_cache = _PANEL_CELLS // source.width
    shared = None
    if longest > in_cache and ranges.overlap:
        shared = _Panel(source, ranges, affine, extended)

    def task(first: int, last: int) -> None:
        while first < last:
            end = last
            if shared is None:
                limit = ranges.stops[first] + max(in_cache, 4 * longest)
                end = min(last, int(ranges.stops.searchsorted(limit, "right")))
            some = ranges.pick(slice(first, end))
            panel = shared or _Panel(source, some, affine, extended)
            panel.fit(some, settings, shortest, out)
            first = end

    run_blocks(task, _blocks(source, ranges, extended))
