"""The short way for small, plain arrays. Anything unusual is left to the general one.

That spends some 20 µs of Python on describing the data, which is more than these fits take.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._inputs.arrays import NATIVE_FLOATS
from .._inputs.design import Design, Layout
from .._inputs.options import Options, check_options
from .._kernels.numbers import padded
from .._kernels.reduce import reduce_rows
from .._kernels.small import compile_fit_whole
from .._kernels.solve import EXTENDED_ROUNDOFF, FLOAT_ROUNDOFF, THETA, solve_one
from .._kernels.tiles import NOISE, SCALE
from .._passes.moments import Moments
from .._passes.reduce import SMALL, row_cost
from .._results.fit import Fit
from .._threads import ONE_BLOCK
from .._types import Array, Record
from .solution import Solution


class Packed(NamedTuple):
    """The kernel's ``work``, unpacked only if more than ``theta`` is wanted."""

    work: Array
    shape: tuple[int, ...]
    intercept: bool
    l2: float

    @property
    def moments(self) -> Moments:
        (m, n), width = self.shape, self.work.shape[2]
        products, affine = self.work[:, :width].copy(), self.work[0, 2 * width :][:3].copy()
        return Moments(products, affine, n, n + 1, m, 0.0, EXTENDED_ROUNDOFF)

    @property
    def theta(self) -> Array:
        return self.work[0, -1, 1 - self.intercept : self.shape[1] + 1, None]

    def record(self) -> Record:
        system, report = self.work[:, self.work.shape[2] :], self.work[0, -THETA - 1 :]
        options = check_options(self.intercept, self.l2, False)
        return Solution(self.moments, options, system, report, 0).record()


@lru_cache(maxsize=256)
def _plan(n: int, intercept: bool) -> tuple[Design, tuple[int, ...], Any]:
    """The design, the shape of ``work``, and where ``theta`` is in it."""
    width = padded(n + 2)
    return (
        Design(Layout(n), intercept),
        (2, 2 * width + THETA + 5, width),
        np.s_[0, -1, 1 - intercept : n + 1],
    )


def _in_float64(X: Array, y: Array, intercept: bool, l2: float) -> Solution | None:
    """The ladder's first rung, with the same kernels and so the same bits."""
    m, n = X.shape
    ones, width = n + 1, padded(n + 2)
    table = np.array(
        [(X.ctypes.data, *X.strides, n, X.itemsize), (y.ctypes.data, *y.strides, 0, 1, y.itemsize)]
    )
    products, affine, penalties = np.zeros((2, width, width)), np.zeros((3, width)), np.zeros(ones)
    affine[SCALE], penalties[:n] = 1.0, l2
    reduce_rows(table, None, None, affine, ones, 0, m, products, None, True)
    np.multiply(products[0].diagonal(), FLOAT_ROUNDOFF, out=affine[NOISE])
    system, report = np.zeros((ones + 1, ones)), np.zeros((THETA + 1, ones + 1))
    if solve_one(products, affine, penalties, n, ones, intercept, False, None, system, report):
        return None
    moments = Moments(products, affine, n, ones, m, 0.0, FLOAT_ROUNDOFF)
    return Solution(moments, Options(intercept, l2, False, "min_norm", "auto"), system, report, 0)


def fit_small(X: Any, y: Any, intercept: Any, l2: Any) -> Fit | None:
    if not (type(X) is type(y) is np.ndarray and X.ndim == 2 and type(intercept) is bool):
        return None
    m, n = shape = X.shape
    if not (0 < n < m and y.shape == (m,) and type(l2) is float and 0 <= l2 < math.inf):
        return None
    doubles = X.dtype is y.dtype is NATIVE_FLOATS[0]
    if not (doubles or (X.dtype in NATIVE_FLOATS and y.dtype in NATIVE_FLOATS)):
        return None
    design, size, place = _plan(n, intercept)
    details: Any
    if m * (n + 2) ** 2 <= SMALL:
        if not doubles:
            X, y = X.astype(np.float64), y.astype(np.float64)
        work = np.zeros(size)
        if compile_fit_whole()(X, y, l2, intercept, work):
            return None
        details, theta = Packed(work, shape, intercept, l2), work[place]
    elif m * row_cost(size[2]) < ONE_BLOCK and (details := _in_float64(X, y, intercept, l2)):
        theta = details.report[place[1:]]
    else:
        return None
    theta.setflags(write=False)
    fit = Fit(design, "normal_equation", m, details)
    fit.__dict__["theta"] = theta
    return fit
