"""Sum a source's cross-products by the kernels, in the way that suits it.

Dense numbers go tile by tile. Hard columns are first moved to a `Basis` that a sample of the rows
suggests. Sparse data, categories with many levels and very long rows have files of their own.
"""

from functools import cache, partial

import numba
import numpy as np

from ..._cholesky import inverse_root
from ..._kernels.compiler import address_of
from ..._kernels.mixing import EASY_FIT, EASY_GROWTH, choose_basis, unmix
from ..._kernels.reduce import (
    FOLD_ROWS,
    NO_RUNS,
    SAMPLE_RUN,
    add_triangles,
    reduce_rows,
    weigh_tile,
)
from ..._kernels.simd.grids import Grid
from ..._kernels.simd.numbers import LANES
from ..._moments.basis import Basis, Mixed
from ..._moments.moments import Moments
from ..._moments.promise import EXTENDED_ROUNDOFF, FLOAT_ROUNDOFF, LARGEST, SMALLEST
from ..._moments.sums import ProductSums
from ..._route import prefers_lapack
from ..._source.source import Coordinates, Source
from ..._threads import ONE_BLOCK, run_blocks, split
from ..._types import Array
from .. import levels
from . import panels, sparse
from .levels import sum_levels
from .slabs import Slabs

WIDE = 512  # columns past which a tile and its products outgrow the cache
_FIRST_ROWS = 128
_MOST_COLUMNS = 256
_GOLDEN = (5**0.5 - 1) / 2
# A sample's places. They match no period in the data, and even the first few lie all over it.
_SCATTER = np.arange(1, _MOST_COLUMNS) * _GOLDEN % 1


def row_cost(columns: int) -> float:
    """About the nanoseconds that a row takes in float64."""
    return (columns + 1) * (0.8 + columns / 40)


def _fold(total: ProductSums, part: ProductSums) -> ProductSums:
    add_triangles(total.products, part.products)
    kept = total.kept + part.kept
    return ProductSums(total.products, kept, total.log_weight + part.log_weight, total.roundoff)


@cache
def _weigh_at(extended: bool) -> int:
    tile = Grid(LANES, 2 if extended else 1)
    return address_of(weigh_tile, tile, numba.int64, numba.int64, Grid(1, 1))


def _by_tiles(slabs: Slabs, extended: bool, seek_shift: bool) -> ProductSums:
    source = slabs.source
    size = source.columns + 1
    weigh_at = 0 if source.weights is None else _weigh_at(extended)

    def task(start: int, stop: int, seek: bool = False) -> ProductSums:
        products = np.zeros((2, size, size))
        kept = 0
        log_weight = 0.0
        for slab in slabs.between(start, stop):
            count, logs = reduce_rows(
                slab.reader, slab.start, slab.stop, products, extended or None, seek and not kept,
                weigh_at, NO_RUNS,
            )  # fmt: skip
            kept += count
            log_weight += logs
        roundoff = EXTENDED_ROUNDOFF if extended else FLOAT_ROUNDOFF
        return ProductSums(products, kept, log_weight, roundoff)

    cost = row_cost(source.columns) * (10 if extended else 1)
    edges = split(source.rows, cost, FOLD_ROWS if size < WIDE else 128)
    if len(edges) == 2:
        return task(0, source.rows, seek_shift)
    # The threads must share a shift, so the first rows that count are visited beforehand.
    start = 0
    stop = _FIRST_ROWS
    while seek_shift and start < source.rows:
        seek_shift = not task(start, min(stop, source.rows), seek=True).kept
        start = stop
        stop *= 2
    return run_blocks(task, edges, _fold)


def _sum_in_basis(source: Source, coordinates: Coordinates, products: Array) -> ProductSums | None:
    """Sum in the basis that some known ``products`` suggest, if they suggest one."""
    if prefers_lapack(source.rows, source.columns) and _is_easy(products, source.features):
        return None
    basis = _basis_for(products, coordinates.shift, source.features)
    if basis is None:
        return None
    sums = _by_tiles(Slabs(source, coordinates, basis=basis), extended=False, seek_shift=False)
    return _leave_basis(sums, coordinates, basis)


def sum_products(
    source: Source, coordinates: Coordinates, extended: bool, seek_shift: bool, mix: bool = False
) -> ProductSums:
    if seek_shift and source.mostly_zeros and (coordinates.scale == 1).all():
        return sparse.sum_products(source)
    if source.layout.levels and source.layout.summed_by_level:
        sum_numbers = partial(sum_products, extended=extended, seek_shift=seek_shift)
        return levels.sum_products(source, coordinates, extended, sum_numbers, sum_levels)
    slabs = Slabs(source, coordinates, extended)
    if mix and _may_mix(source):
        sample = _sample_products(slabs)
        if sample is not None:
            sums = _sum_in_basis(source, coordinates, sample)
            if sums is not None:
                return sums
            if source.rows * row_cost(source.columns) >= ONE_BLOCK:
                return _by_tiles(slabs, extended=False, seek_shift=False)
            coordinates.shift[:] = 0.0  # for the same bits as the short way, which takes no sample
    if source.columns <= WIDE or extended:
        return _by_tiles(slabs, extended, seek_shift)
    return panels.sum_products(source, coordinates, seek_shift)


def sum_mixed(source: Source, moments: Moments) -> ProductSums | None:
    """Sum again, in the basis that the moments of all the rows suggest."""
    coordinates = moments.coordinates
    if not _may_mix(source) or source.layout.summed_by_level or (coordinates.scale != 1).any():
        return None
    return _sum_in_basis(source, coordinates, moments.products)


def _may_mix(source: Source) -> bool:
    """With fewer rows, solving in double-double would cost more than a second pass."""
    return source.columns <= _MOST_COLUMNS and source.rows >= max(4096, 128 * source.columns)


def _basis_for(products: Array, shift: Array, features: int) -> Basis | None:
    """None if the columns are easy as they are, or if another pass would be cheaper."""
    columns = len(shift) - 1
    basis = Basis(np.zeros((columns, columns)), np.zeros(columns))
    return basis if choose_basis(products, shift, features, *basis) else None


def _is_easy(products: Array, features: int) -> bool:
    """The test with which `choose_basis` starts, so that easy columns never compile it."""
    cells = products[0]
    sums = cells[-1, :-1]
    gram = cells[:-1, :-1] - sums[:, None] * (sums / cells[-1, -1])
    spreads = gram.diagonal().copy()
    gram.ravel()[:: len(gram) + 1] += SMALLEST  # a constant column then inflates nothing
    root = inverse_root(gram)
    if root is None:
        return False
    inflations = np.einsum("ij,ij,j->ij", root, root, spreads)  # which is silent about overflow
    worst_fit = max(inflations.diagonal()[features:].tolist(), default=0.0)
    return bool(inflations[:features].sum() <= EASY_GROWTH and worst_fit <= EASY_FIT)


def _sample_products(slabs: Slabs) -> Array | None:
    """Move the shift near a sample's means, and give its products. None if it cannot serve."""
    source = slabs.source
    count = max(32, source.columns // 2)
    runs = (_SCATTER[:count] * (source.rows - SAMPLE_RUN)).astype(np.int64)
    if not slabs.in_place:
        sample = source.take((runs[:, None] + np.arange(SAMPLE_RUN)).ravel())
        slabs = Slabs(sample, slabs.coordinates)
        runs = np.arange(count, dtype=np.int64) * SAMPLE_RUN
    slab = slabs.one(0, slabs.source.rows)
    products = np.zeros((2, source.columns + 1, source.columns + 1))
    weigh_at = 0 if source.weights is None else _weigh_at(False)
    kept, _ = reduce_rows(slab.reader, 0, count * SAMPLE_RUN, products, None, True, weigh_at, runs)
    if kept < 2 * source.columns + 16 or not sum(products[0].diagonal().tolist()) < LARGEST:
        slabs.coordinates.shift[:] = 0.0
        return None
    return products


def _leave_basis(sums: ProductSums, coordinates: Coordinates, basis: Basis) -> ProductSums | None:
    """The products of the columns themselves, or None if an outlier was too much for the basis."""
    noise = np.empty(len(basis.biases))
    if not unmix(sums.products, *basis, coordinates.shift, sums.kept, noise):
        return None
    return sums._replace(mixed=Mixed(basis.mixing, noise))
