"""What the hardware allows: one threaded read of the data, and matrix multiplication."""

import timeit
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from ..common import sized


@numba.njit(nogil=True, fastmath=True)
def _total(values):
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


def reader(*arrays):
    """A call that reads the arrays once, on all threads unless they are small."""
    threads = numba.config.NUMBA_NUM_THREADS if arrays[0].nbytes > 2**22 else 1
    shares = list(zip(*(np.array_split(a.ravel("K"), threads) for a in arrays), strict=True))
    spread = ThreadPoolExecutor(threads).map if threads > 1 else map
    return lambda: sum(spread(lambda share: sum(map(_total, share)), shares))


def track_dgemm():
    size = sized(2000)
    a, b = np.ones((2, size, size))
    return 2 * size**3 / min(timeit.repeat(lambda: a @ b, number=1, repeat=5))


track_dgemm.unit = "flops a second"
