"""A tree of partial sums, from which any long range of rows is a few nodes and some loose rows.

Its nodes hold the products of aligned stretches of ``LEAF_ROWS``, twice that, and so on, each about
its own mean and as of its last row. No range is ever found by subtracting rows, so a row outside
it cannot disturb it.
"""

from typing import NamedTuple

from ..._kernels.compiler import helper, kernel
from ..._kernels.reader import length_of
from ..._kernels.simd.grids import Grid, below, high_parts, release, scalars, vectors, zeros
from ..._kernels.simd.numbers import LANES, as_precise_as
from ..._types import Array
from .lanes import height_for
from .series import BUFFER_ROWS, Series, add_rows, fading, find_mean

LEAF_ROWS = BUFFER_ROWS
LONG_RANGE = 4 * LEAF_ROWS  # shorter ranges do without the tree


class Tree(NamedTuple):
    """The nodes lie level after level, from the leaves."""

    products: Array  # one square under another
    means: Array
    leaves: int
    add_leaves: int  # the address of that kernel, or 0 if there are none


@helper
def _add_node(total: Grid, shift: Grid, tree: Tree, node: int, factor: float, columns: int) -> None:
    """Add ``factor`` times a node's products, moved from its mean to ``shift``.

    With ``gap = mean - shift``, the sum of ``w z z'`` gains
    ``gap sum(w z)' + (sum(w z) + sum(w) gap) gap'``.
    """
    part = below(vectors(tree.products), node * height_for(columns))
    mean = below(vectors(tree.means), node)
    sums = below(part, columns)
    weight = scalars(sums)[columns]
    for i in range(columns + 1):
        gap = as_precise_as(total, scalars(mean)[i]) - scalars(shift)[i]
        moved = scalars(sums)[i] + weight * gap
        for v in range(i // LANES + 1):
            gaps = as_precise_as(total, mean[v]) - shift[v]
            total[i, v] += (part[i, v] + gap * sums[v] + moved * gaps) * factor


@helper
def _join(tree: Tree, parent: int, older: int, factor: float, columns: int) -> None:
    """Merge the node ``older``, which has faded by ``factor``, with the next."""
    height = height_for(columns)
    products = vectors(tree.products)
    means = vectors(tree.means)
    newer = older + 1
    weights = high_parts(scalars(products))
    older_weight = weights[older * height + columns, columns] * factor
    share = older_weight / (older_weight + weights[newer * height + columns, columns])
    # Stepping from the heavier mean keeps its digits, however far away the lighter is.
    heavy = newer
    light = older
    if share > 0.5:
        heavy = older
        light = newer
        share = 1 - share
    for v in range(length_of(columns + 1)):
        means[parent, v] = means[heavy, v] + (means[light, v] - means[heavy, v]) * share
    total = below(products, parent * height)
    _add_node(total, below(means, parent), tree, older, factor, columns)
    _add_node(total, below(means, parent), tree, newer, 1.0, columns)


@kernel
def build_tree(series: Series, tree: Tree, low: int, high: int) -> None:
    """Fill the leaves from ``low`` up to ``high``, and the nodes above that they complete.

    The tree starts as zeros, and the leaves before ``low`` must have been filled.
    """
    columns = series.columns
    products = vectors(tree.products)
    buffer = zeros(products, BUFFER_ROWS, length_of(columns + 1))
    for leaf in range(low, high):
        start = leaf * LEAF_ROWS
        stop = start + LEAF_ROWS
        mean = below(vectors(tree.means), leaf)
        find_mean(series, start, stop, mean, buffer)
        total = below(products, leaf * height_for(columns))
        add_rows(total, mean, series, start, stop, stop - 1, buffer)
    level = 0  # its first node
    count = tree.leaves
    span = LEAF_ROWS
    while count > 1:
        low //= 2
        high //= 2
        for pair in range(low, high):
            middle = (2 * pair + 1) * span
            factor = fading(series, middle - 1, middle + span - 1)
            _join(tree, level + count + pair, level + 2 * pair, factor, columns)
        level += count
        count //= 2
        span *= 2
    release((buffer,))


@kernel
def add_leaves(
    total: Grid, shift: Grid, series: Series, tree: Tree, low: int, high: int, now: int
) -> int:
    """Add the rows of the leaves from ``low`` up to ``high``, by the fewest nodes. Return 0.

    It is called by its address, so that short windows need not compile it.
    """
    level = 0  # its first node
    count = tree.leaves
    span = LEAF_ROWS
    while low < high:
        if low % 2:
            node = low
            low += 1
        elif high % 2:
            high -= 1
            node = high
        else:
            low //= 2
            high //= 2
            level += count
            count //= 2
            span *= 2
            continue
        factor = fading(series, (node + 1) * span - 1, now)
        _add_node(total, shift, tree, level + node, factor, series.columns)
    return 0
