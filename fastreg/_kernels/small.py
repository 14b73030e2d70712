"""A whole small fit in one call, for when describing it to two kernels would cost more."""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from .compiler import helper, kernel
from .grids import below, high_parts, scalars
from .reduce import reduce_rows
from .solve import EXTENDED_ROUNDOFF, VERDICT, centre, conclude, eliminate
from .tiles import NOISE, SCALE

_reduce_rows = helper(reduce_rows.py_func)


@kernel
def _fit_whole(X: Any, y: Any, l2: float, intercept: bool, work: Any) -> float:
    """Reduce and solve one target in double-double, and return the verdict.

    ``work`` is zeros of shape (2, rows, width). Its rows become the products (``width``), the
    system (``width``), ``affine`` (3), the penalties (1) and the report.
    """
    features, ones, width = X.shape[1], X.shape[1] + 1, work.shape[2]
    products = scalars(work)
    system, affine = below(products, width), high_parts(below(products, 2 * width))
    penalties, report = below(affine, 3), below(affine, 4)
    table = np.empty((2, 5), np.int64)
    table[0, 0], table[0, 1], table[0, 2], table[0, 3] = (
        X.ctypes.data,
        X.strides[0],
        X.strides[1],
        features,
    )
    table[1, 0], table[1, 1], table[1, 2], table[1, 3] = y.ctypes.data, y.strides[0], 0, 1
    table[0, 4] = table[1, 4] = 8
    for j in range(width):
        affine[SCALE, j], penalties[j] = 1.0, l2 if j < features else 0.0
    _reduce_rows(table, None, None, affine, ones, 0, len(y), products, True, True)
    for j in range(ones + 1):
        affine[NOISE, j] = high_parts(products)[j, j] * EXTENDED_ROUNDOFF
    centre(products, affine, penalties, ones, intercept, False, system, report)
    eliminate(system, report, features, ones)
    conclude(system, report, features, ones)
    return report[VERDICT, 0]


@cache
def compile_fit_whole() -> Any:
    """One compilation for float64 of any layout. The caller must check the arguments' types."""
    X, y = (types.Array(types.float64, axes, "A", readonly=True) for axes in (2, 1))
    return _fit_whole.compile((X, y, types.float64, types.boolean, types.float64[:, :, ::1]))
