"""Absorb one set of effects from a sparse X without filling its zeros in.

The products of what the levels' means leave are the total products less the means' own. The
subtraction cancels digits, but a sparse X's moments are double-doubles and have them to spare.
"""

import numpy as np

from .._data.panel import RowLevels
from .._double_double import DoubleDouble
from .._moments.moments import Moments
from .._moments.within import within_moments
from .._passes.levels import precise_totals
from .._source.source import Source
from .._types import Array
from .passes.engine import Engine

_ROWS_A_LEVEL = 10  # under which the means' products cost more than those of the full rows
_LEAST_LEFT = 1e-4  # of a column's sum of squares about zero, unless nothing is left


def _sum_by_level(source: Source, codes: Array, levels: int) -> DoubleDouble:
    """Of the weighted features, targets and 1, as they are."""
    weights = source.weight_values()
    kept = np.flatnonzero(weights)
    weights, codes = weights[kept], codes[kept].astype(np.int64)
    entries = source.sparse.tocsr()[kept].tocoo()
    cells = codes[entries.row] * source.features + entries.col
    weighted = DoubleDouble.of(entries.data[None])
    if source.weights is not None:
        weighted = weighted * weights[entries.row]
    of_features = precise_totals(cells, levels * source.features, weighted)
    dense = np.vstack([source.target_values()[kept].T, np.ones(len(kept))])
    of_others = precise_totals(codes, levels, DoubleDouble.of(dense) * weights)
    return DoubleDouble(
        np.hstack([of_features.high.reshape(levels, -1), of_others.high]),
        np.hstack([of_features.low.reshape(levels, -1), of_others.low]),
    )


def absorb_sparse(
    engine: Engine, source: Source, levels: RowLevels, total: Moments
) -> tuple[Array, Array, Moments] | None:
    """The levels' effects and weights, and the within moments. None if full rows serve better."""
    count = levels.sizes[0]
    is_sparse = source.sparse is not None and total.extended
    if not is_sparse or len(levels.sizes) > 1 or count * _ROWS_A_LEVEL > source.rows:
        return None
    if (total.coordinates.scale != 1).any():
        return None
    with np.errstate(all="ignore"):
        sums = _sum_by_level(source, levels.codes[0], count)
        weights = sums[:, -1:]
        means = sums[:, :-1] / weights
        between = (means - total.coordinates.shift[:-1]) * weights.sqrt()
        products = engine.less_products(total.products, between)
        within = within_moments(products, total, 2 * total.noise[:-1], extended=True)
    about_zero = total.squares + total.means**2 * total.weight
    if not ((within.squares > _LEAST_LEFT * about_zero) | (within.squares == 0)).all():
        return None
    table = engine.new_table(count, source.columns)
    table[:, : source.columns] = (means - total.means).rounded()
    return table, weights.rounded()[:, 0], within
