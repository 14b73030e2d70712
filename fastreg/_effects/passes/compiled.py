"""The passes of ``in_numpy.py``, by threaded kernels."""

import operator
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..._data.panel import Effects, Levels, first_levels, spans_of
from ..._double_double import DoubleDouble
from ..._kernels.compiler import kernel
from ..._kernels.reduce import FOLD_ROWS, add_triangles
from ..._kernels.simd.grids import LINE_NUMBERS
from ..._kernels.simd.numbers import padded
from ..._passes.compiled.reduce import row_cost
from ..._passes.compiled.slabs import Slabs, aligned_zeros
from ..._source.source import Coordinates, Source
from ..._threads import run_blocks, split
from ..._types import Array
from ..kernels import graph
from ..kernels.basis import project_rows
from ..kernels.groups import Groups, GroupSlopes, balance_groups, sort_into_groups
from ..kernels.keys import count_far_keys, count_near_keys, number_shared_pairs, renumber
from ..kernels.means import subtract_products
from ..kernels.rows import LevelTable, add_by_level, add_within_products
from .shapes import Grouped, LevelSums, Numbered

join_components = kernel(graph.join_components)
peel_singletons = kernel(graph.peel_singletons)
substitute_levels = kernel(graph.substitute_levels)

_NOTHING = np.zeros(0)
_NO_TABLE = np.zeros((0, 0))
_NO_EFFECTS = LevelTable(np.zeros((0, 0), np.int32), np.zeros(0, np.int64), _NO_TABLE, _NO_TABLE)
_ROWS_A_LEVEL = 16  # which a block needs to pay for a table of its own
_FEWEST_ROWS_A_LEVEL = 4  # under which the blocks' tables would outgrow the data


def number_integers(keys: Array, codes: Array) -> Numbered:
    wide = np.ascontiguousarray(keys, np.int64).view()
    wide.flags.writeable = False  # one compilation then serves all
    low = int(wide.min())
    span = int(wide.max()) - low + 1
    if span <= len(keys):
        counts = np.zeros(span, np.int64)
        count_near_keys(wide, low, codes, counts)
        slots = np.flatnonzero(counts)
        levels = (slots + low).astype(keys.dtype)
        if len(slots) == span:
            return Numbered(levels, counts)
    else:
        bits = max(10, len(keys).bit_length() - 4)
        while True:
            held = np.empty(2**bits, np.int64)
            counts = np.zeros(2**bits, np.int64)
            if count_far_keys(wide, bits, held, codes, counts):
                break
            bits += 2
        slots = np.flatnonzero(counts)
        slots = slots[np.argsort(held[slots].astype(keys.dtype))]
        levels = held[slots].astype(keys.dtype)
    numbers = np.empty(len(counts), np.int32)
    numbers[slots] = np.arange(len(slots))
    renumber(codes, numbers)
    return Numbered(levels, counts[slots])


def _is_sorted(codes: Array) -> bool:
    return bool((codes[:-1] <= codes[1:]).all())


def number_pairs(left: Array, right: Array, codes: Array) -> int:
    if _is_sorted(right):
        left, right = right, left
    if _is_sorted(left):
        order = np.zeros(0, np.int64)
    else:
        order = order_by_group(left, None, first_levels(np.bincount(left)))
    latest = np.full(right.max() + 1, -1, np.int32)
    return number_shared_pairs(order, left, right, latest, codes)


def _width(columns: int) -> int:
    return -(-(columns + 1) // LINE_NUMBERS) * LINE_NUMBERS


def new_table(levels: int, columns: int) -> Array:
    return aligned_zeros(levels, _width(columns))


def _blocks(rows: int, nanoseconds_per_row: float, table_rows: int) -> list[int]:
    """Blocks that each fill a table: long enough to pay for it, but two where they can."""
    edges = split(rows, nanoseconds_per_row, FOLD_ROWS)
    if edges[1] >= table_rows * _ROWS_A_LEVEL:
        return edges
    count = min(len(edges) - 1, max(2, rows // (table_rows * _ROWS_A_LEVEL) // 2 * 2))
    if rows < table_rows * _FEWEST_ROWS_A_LEVEL:
        count = 1
    return [rows * block // count for block in range(count + 1)]


def _loadings_for(levels: Levels, table: Array) -> Array:
    """With as many axes as the table, so that one compilation serves with slopes and without."""
    loadings = levels.loadings
    return loadings if loadings.ndim == table.ndim else np.stack([loadings, 0 * loadings])


def _table_of(less: Effects | None) -> LevelTable:
    if less is None:
        return _NO_EFFECTS
    levels, table = less
    return LevelTable(levels.codes, levels.firsts, table, _loadings_for(levels, table))


class _Reach(NamedTuple):
    """The levels of each set that some rows span."""

    lows: Array
    sizes: Array

    @staticmethod
    def of(codes: Array) -> "_Reach":
        lows = codes.min(axis=1)
        return _Reach(lows, codes.max(axis=1) - lows + 1)


def sum_by_level(
    source: Source,
    coordinates: Coordinates,
    levels: Levels,
    less: Effects | None = None,
    combination: Array | None = None,
) -> LevelSums:
    effects = _table_of(less)
    extended = effects.table.ndim == 3
    slabs = Slabs(source, coordinates, extended)
    parts = (2,) if extended else ()
    factors = _NOTHING if combination is None else combination
    firsts = levels.firsts
    total = aligned_zeros(*parts, firsts[-1], _width(source.columns))

    def add(start: int, stop: int, sums: LevelTable) -> float:
        return sum(
            add_by_level(
                slab.reader, slab.start, slab.stop, effects, factors, sums, extended or None
            )
            for slab in slabs.between(start, stop)
        )

    cost = (source.columns + 1) * (1 + len(levels.sizes) / 2)
    edges = split(source.rows, cost * (8 if extended else 1), FOLD_ROWS)
    whole = LevelTable(levels.codes, firsts, total, _loadings_for(levels, total))
    if not extended and len(edges) > 2:
        # Where rows are sorted, a block meets few levels and needs only a short table.
        blocks = edges
        reaches = (_Reach.of(levels.codes[:, start:stop]) for start, stop in pairwise(edges))
        if any(reach.sizes.sum() > edges[1] / 2 for reach in reaches):
            blocks = _blocks(source.rows, cost, int(firsts[-1]))
        if len(blocks) > 2:
            return LevelSums(total, _add_in_tables(add, blocks, levels, total))
    squares = sum(add(start, stop, whole) for start, stop in pairwise(edges))
    return LevelSums(total.sum(axis=0) if extended else total, squares)


class _Part(NamedTuple):
    """A block's sums, over the levels that it reaches."""

    reach: _Reach
    table: Array
    squares: float


def _add_in_tables(
    add: Callable[[int, int, LevelTable], float], edges: list[int], levels: Levels, total: Array
) -> float:
    """Give each block a table of its own, and add those to the ``total`` in order."""

    def task(start: int, stop: int) -> _Part:
        if not start:  # nothing is added to the total before this block is done
            squares = add(
                start, stop, LevelTable(levels.codes, levels.firsts, total, levels.loadings)
            )
            return _Part(_Reach(_NOTHING, _NOTHING), total, squares)
        reach = _Reach.of(levels.codes[:, start:stop])
        places = first_levels(reach.sizes)
        table = aligned_zeros(places[-1], total.shape[1])
        firsts = places[:-1] - reach.lows
        squares = add(start, stop, LevelTable(levels.codes, firsts, table, levels.loadings))
        return _Part(reach, table, squares)

    def fold(first: _Part, part: _Part) -> _Part:
        starts = levels.firsts[:-1] + part.reach.lows
        with np.errstate(all="ignore"):
            for start, span in zip(starts, spans_of(part.reach.sizes), strict=True):
                total[start : start + span.stop - span.start] += part.table[span]
        return first._replace(squares=first.squares + part.squares)

    return run_blocks(task, edges, fold).squares


def sum_within(
    source: Source, coordinates: Coordinates, less: Effects | None, combination: Array | None = None
) -> Array:
    factors = _NOTHING if combination is None else combination
    effects = _table_of(less)
    extended = effects.table.ndim == 3
    slabs = Slabs(source, coordinates, extended)
    size = source.columns + 1

    def task(start: int, stop: int) -> Array:
        products = np.zeros((2, size, size))
        for slab in slabs.between(start, stop):
            place = slab.reader, slab.start, slab.stop
            add_within_products(*place, effects, factors, products, extended or None)
        return products

    def fold(total: Array, part: Array) -> Array:
        add_triangles(total, part)
        return total

    cost = row_cost(source.columns) * (15 if extended else 1.5)
    return run_blocks(task, split(source.rows, cost, FOLD_ROWS), fold)


def project_out(
    codes: Array, weights: Array | None, basis: Array, shares: Array, factors: Array
) -> Array:
    given = _NOTHING if weights is None else weights

    def task(start: int, stop: int) -> Array:
        sums = np.zeros((len(shares), shares.shape[1] + 1))
        project_rows(codes, start, stop, given, basis, shares, factors, sums)
        return sums

    return run_blocks(task, _blocks(len(codes), 3.0, len(shares)), operator.iadd)


def less_products(products: Array, means: DoubleDouble) -> Array:
    levels, columns = means.high.shape
    rows = aligned_zeros(2, levels, padded(columns))
    rows[:, :, :columns] = means.high, means.low
    left = products.copy()
    edges = split(columns, levels * columns / 4, 8)
    run_blocks(lambda start, stop: subtract_products(left, rows, start, stop), edges)
    return left


def order_by_group(groups: Array, kept: Array | None, bounds: Array) -> Array:
    order = np.empty(bounds[-1], np.int64)
    sort_into_groups(groups, np.zeros(0, bool) if kept is None else kept, bounds.copy(), order)
    return order


def groups_of(grouped: Grouped) -> Groups:
    weights = _NOTHING if grouped.weights is None else grouped.weights
    return Groups(grouped.bounds, grouped.codes, weights, grouped.group_weights)


def balance(
    grouped: Grouped, effects: Array, wanted: Array | None = None, found: Array | None = None
) -> Array:
    wanted = _NO_TABLE if wanted is None else wanted
    found = _NO_TABLE if found is None else found
    groups = groups_of(grouped)
    slopes = None
    if grouped.has_slopes:
        slopes = GroupSlopes(grouped.loadings, grouped.own_loadings, grouped.first_slope)
    given = aligned_zeros(*effects.shape)
    given[:] = effects

    def task(first: int, stop: int) -> Array:
        sums = aligned_zeros(*effects.shape)
        balance_groups(groups, slopes, first, stop, given, wanted, found, sums)
        return sums

    cost = 0.2 * effects.shape[1] * (1 + len(groups.codes))
    rows = _blocks(int(groups.bounds[-1]), cost, len(effects))
    return run_blocks(task, np.searchsorted(groups.bounds, rows).tolist(), operator.iadd)
