"""Sum a source's cross-products: by the kernels, unless another way suits the source better."""

from functools import partial

import numpy as np

from ..._kernels.reduce import FOLD_ROWS, add_triangles, reduce_rows
from ..._moments.moments import Moments
from ..._moments.promise import EXTENDED_ROUNDOFF, FLOAT_ROUNDOFF
from ..._moments.sums import ProductSums
from ..._source.source import Coordinates, Source
from ..._threads import ONE_BLOCK, run_blocks, split
from ..._types import Array
from . import levels, sparse
from .basis import basis_for, leave_basis, may_mix, sample_products
from .slabs import Slabs

WIDE = 512  # columns past which a tile and its products outgrow the cache
_FIRST_ROWS = 128


def row_cost(columns: int) -> float:
    """About the nanoseconds that a row takes in float64."""
    return (columns + 1) * (0.8 + columns / 40)


def _fold(total: ProductSums, part: ProductSums) -> ProductSums:
    add_triangles(total.products, part.products)
    kept = total.kept + part.kept
    return ProductSums(total.products, kept, total.log_weight + part.log_weight, total.roundoff)


def _by_tiles(slabs: Slabs, extended: bool, seek_shift: bool) -> ProductSums:
    source = slabs.source
    size = source.columns + 1

    def task(start: int, stop: int, seek: bool = False) -> ProductSums:
        products = np.zeros((2, size, size))
        kept = 0
        log_weight = 0.0
        for slab in slabs.between(start, stop):
            count, logs = reduce_rows(
                slab.reader, slab.start, slab.stop, products, extended or None, seek and not kept
            )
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


def sum_in_basis(source: Source, coordinates: Coordinates, products: Array) -> ProductSums | None:
    """Sum in the basis that some known ``products`` suggest, if they suggest one."""
    basis = basis_for(products, coordinates.shift, source.features)
    if basis is None:
        return None
    sums = _by_tiles(Slabs(source, coordinates, basis=basis), extended=False, seek_shift=False)
    return leave_basis(sums, coordinates, basis)


def _sum_numbers(
    source: Source, coordinates: Coordinates, extended: bool, seek_shift: bool, mix: bool = False
) -> ProductSums:
    slabs = Slabs(source, coordinates, extended)
    if mix and may_mix(source):
        sample = sample_products(slabs)
        if sample is not None:
            sums = sum_in_basis(source, coordinates, sample)
            if sums is not None:
                return sums
            if source.rows * row_cost(source.columns) >= ONE_BLOCK:
                return _by_tiles(slabs, extended=False, seek_shift=False)
            coordinates.shift[:] = 0.0  # for the same bits as the short way, which takes no sample
    if source.columns <= WIDE or extended:
        return _by_tiles(slabs, extended, seek_shift)
    from . import blas  # SciPy is slow to import

    return blas.sum_products(source, coordinates, seek_shift)


def sum_products(
    source: Source, coordinates: Coordinates, extended: bool, seek_shift: bool, mix: bool = False
) -> ProductSums:
    if seek_shift and source.mostly_zeros and (coordinates.scale == 1).all():
        return sparse.sum_products(source)
    if source.layout.levels and levels.has_many_levels(source):
        sum_numbers = partial(_sum_numbers, extended=extended, seek_shift=seek_shift)
        return levels.sum_products(source, coordinates, extended, sum_numbers)
    return _sum_numbers(source, coordinates, extended, seek_shift, mix)


def sum_mixed(source: Source, moments: Moments) -> ProductSums | None:
    """Sum again, in the basis that the moments of all the rows suggest."""
    coordinates = moments.coordinates
    if not may_mix(source) or levels.has_many_levels(source) or (coordinates.scale != 1).any():
        return None
    return sum_in_basis(source, coordinates, moments.products)
