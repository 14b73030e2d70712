"""The active-set method, compiled once for single fits and for tables of them."""

from functools import cache

import numba

from ..._kernels.compiler import address_of
from ..._kernels.penalised.active_set import minimise
from ..._kernels.simd.grids import Grid


@cache
def minimiser(extended: bool) -> int:
    """The address of `minimise`, for grids of float64 or of double-doubles."""
    numbers = Grid(1, 2 if extended else 1)
    count = numba.int64
    arguments = numbers, numbers, Grid(1, 1), numbers, count, count, numba.boolean, count
    return address_of(minimise, *arguments)
