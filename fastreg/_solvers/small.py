"""The short way for small, plain arrays. Anything unusual is left to the general one."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._inputs.arrays import NATIVE_FLOATS
from .._inputs.design import Design, Layout
from .._inputs.options import check_options
from .._kernels.numbers import padded
from .._kernels.small import compile_fit_whole
from .._kernels.solve import EXTENDED_ROUNDOFF, THETA
from .._passes.moments import Moments
from .._passes.reduce import SMALL
from .._results.fit import Fit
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


def fit_small(X: Any, y: Any, intercept: Any, l2: Any) -> Fit | None:
    if not (type(X) is type(y) is np.ndarray and X.ndim == 2 and type(intercept) is bool):
        return None
    m, n = shape = X.shape
    if not (0 < n < m and m * (n + 2) ** 2 <= SMALL and y.shape == (m,)):
        return None
    if not (type(l2) is float and 0 <= l2 < math.inf):
        return None
    if not X.dtype is y.dtype is NATIVE_FLOATS[0]:
        if not (X.dtype in NATIVE_FLOATS and y.dtype in NATIVE_FLOATS):
            return None
        X, y = X.astype(np.float64), y.astype(np.float64)
    design, size, place = _plan(n, intercept)
    work = np.zeros(size)
    if compile_fit_whole()(X, y, l2, intercept, work):
        return None
    work.setflags(write=False)
    fit = Fit(design, "normal_equation", m, Packed(work, shape, intercept, l2))
    fit.__dict__["theta"] = work[place]
    return fit
