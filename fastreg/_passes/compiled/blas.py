"""Sum the cross-products of very long rows by BLAS.

It is SciPy's, like the LAPACK that then factors them: NumPy's threads would spin on and slow that.
"""

import numpy as np
from scipy.linalg.blas import dgemm, dsyrk

from ..._double_double import DoubleDouble
from ..._kernels.copies import copy_weighed_columns
from ..._kernels.reduce import add_triangles
from ..._kernels.simd.numbers import padded
from ..._moments.promise import BLAS_ROUNDOFF
from ..._moments.sums import ProductSums
from ..._source.source import Coordinates, Source
from ..._types import Array
from ..in_numpy import first_mean
from .slabs import Slabs

_PRODUCTS_AT_A_TIME = 3e10  # about half a second, so that Ctrl-C is answered
LONGEST_SUM = 32_768  # rows that are added in float64
_COPIED_ROWS = 2048


def product(left: Array, right: Array, add_to: Array | None = None) -> Array:
    """``left @ right`` in C order, which any ``add_to`` must have too. Neither is copied."""
    a, turn_a = (right, True) if right.flags.f_contiguous else (right.T, False)
    b, turn_b = (left, True) if left.flags.f_contiguous else (left.T, False)
    if add_to is None:
        return dgemm(1.0, a, b, trans_a=turn_a, trans_b=turn_b).T
    return dgemm(1.0, a, b, 1.0, add_to.T, turn_a, turn_b, overwrite_c=True).T


def _unshifted_matrix(source: Source, coordinates: Coordinates) -> Array | None:
    """X itself, if BLAS can read it and its means are so small that they need no shift."""
    X = source.inputs[0]
    plain = source.layout.terms is None and not source.screened and len(source.inputs) == 1
    if not (plain and isinstance(X, np.ndarray) and X.dtype == np.float64 and X.flags.c_contiguous):
        return None
    if (coordinates.scale != 1).any():
        return None
    with np.errstate(all="ignore"):
        near_zero = coordinates.shift[: source.features] ** 2 <= X[:128].var(axis=0)
    return X if near_zero.all() else None


def _in_place(X: Array, source: Source, coordinates: Coordinates, size: int) -> ProductSums:
    n = source.features
    products = np.zeros((2, source.columns + 1, source.columns + 1))
    for first in range(0, source.rows, LONGEST_SUM):
        last = min(first + LONGEST_SUM, source.rows)
        square = np.zeros((n, n), order="F")
        for start in range(first, last, size):
            square = dsyrk(1.0, X[start : min(start + size, last)].T, 1.0, square, overwrite_c=True)
        add_triangles(products, square.T)
        others = np.ones((last - first, source.targets + 1), order="F")
        if source.targets:
            others[:, :-1] = source.target_values(first, last) - coordinates.shift[n:-1]
        border = DoubleDouble(*products[:, n:])
        with np.errstate(all="ignore"):
            for start in range(0, last - first, _COPIED_ROWS):
                some = others[start : start + _COPIED_ROWS]
                crossed = dgemm(1.0, X[first + start :][: len(some)].T, some).T
                border[...] = border + np.hstack([crossed, np.einsum("ia,ib", some, some)])
    return ProductSums(products, source.rows, 0.0, BLAS_ROUNDOFF)


def copy_weighed(slabs: Slabs, start: int, stop: int, buffer: Array) -> tuple[int, float]:
    """Fill a row of ``buffer`` with each column, then zeros. Give the count kept and log-weight."""
    kept = 0
    log_weight = 0.0
    for slab in slabs.between(start, stop):
        at = slab.start - start
        count, logs = copy_weighed_columns(slab.reader, slab.start, slab.stop, buffer, at)
        kept += count
        log_weight += logs
    buffer[:, stop - start :] = 0.0
    return kept, log_weight


def _through_copies(source: Source, coordinates: Coordinates, size: int) -> ProductSums:
    slabs = Slabs(source, coordinates)
    width = source.columns + 1
    size = min(size, _COPIED_ROWS, padded(source.rows))
    products = np.zeros((2, width, width))
    buffer = np.empty((width, size + 8))  # a stride that is no power of two suits the cache
    square = np.zeros((width, width), order="F")
    kept = 0
    log_weight = 0.0
    for turn, start in enumerate(range(0, source.rows, size), 1):
        stop = min(start + size, source.rows)
        count, logs = copy_weighed(slabs, start, stop, buffer)
        kept += count
        log_weight += logs
        square = dsyrk(1.0, buffer.T, 1.0, square, trans=True, overwrite_c=True)
        if stop == source.rows or turn % (LONGEST_SUM // size) == 0:
            add_triangles(products, square.T)
            square[:] = 0.0
    return ProductSums(products, kept, log_weight, BLAS_ROUNDOFF)


def sum_products(source: Source, coordinates: Coordinates, seek_shift: bool) -> ProductSums:
    size = max(64, int(_PRODUCTS_AT_A_TIME / source.columns**2) // 64 * 64)
    if seek_shift:
        coordinates.shift[:-1] += first_mean(source, coordinates)
        X = _unshifted_matrix(source, coordinates)
        if X is not None:
            coordinates.shift[: source.features] = 0.0
            return _in_place(X, source, coordinates, size)
    return _through_copies(source, coordinates, size)
