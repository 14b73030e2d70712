"""The short way for small, plain arrays, once the kernels are in charge.

The general way spends some 30 µs of Python on describing the data, which is more than these fits
take. Anything unusual is left to it.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from ..._data.values import NATIVE_FLOATS
from ..._moments.moments import Moments
from ..._moments.parts import DirectParts
from ..._moments.promise import EXTENDED_ROUNDOFF, FLOAT_ROUNDOFF
from ..._problem.options import Options
from ..._source.design import Design, Layout
from ..._source.source import Coordinates, Source
from ..._types import Array, Data, Index
from .precision import FEW_PRODUCTS

_FLOAT64 = NATIVE_FLOATS[0]
_ONE_THREAD = 5e6  # products that are not worth waking a thread for

Kernel = Callable[[Array, Array, float, bool, Array], int]


class Packed(NamedTuple):
    """The kernel's ``work``, which is unpacked only if more than ``theta`` is wanted."""

    design: Design
    flat_theta: Array  # (p,), read-only
    work: Array
    shape: tuple[int, ...]  # of X
    intercept: bool
    l2: float
    roundoff: float

    @property
    def _sections(self) -> tuple[Array, Array, Array]:
        size = self.work.shape[2]
        return self.work[:, :size], self.work[0, size : 2 * size], self.work[0, 2 * size :]

    @property
    def moments(self) -> Moments:
        products, _, report = self._sections
        shift, scale, noise = report[:3].copy()
        rows, features = self.shape
        coordinates = Coordinates(shift, scale)
        return Moments(products.copy(), coordinates, noise, features, rows, 0.0, self.roundoff)

    @property
    def solver(self) -> str:
        return "normal_equation"

    @property
    def kept(self) -> int:
        return self.shape[0]

    @property
    def theta(self) -> Array:
        return self.flat_theta[:, None]

    def parts(self) -> DirectParts:
        from .elimination import read_solution

        _, system, report = self._sections
        options = Options(self.intercept, self.l2)
        moments = self.moments
        return read_solution(moments, options, system, report, moments.extended).parts()


class _Plan(NamedTuple):
    design: Design
    work_shape: tuple[int, int, int]
    theta_place: Index


@lru_cache(maxsize=256)
def _plan(features: int, intercept: bool) -> _Plan:
    from ..._kernels.solve import FIXED_ROWS

    size = features + 2
    place = np.s_[0, -1, 1 - intercept : -1]
    return _Plan(Design(Layout(features), intercept), (2, 2 * size + FIXED_ROWS + 1, size), place)


@cache
def _extended_kernel() -> Kernel:
    from ..._kernels.single import compile_fit_whole

    return compile_fit_whole()


@cache
def _float64_kernel() -> Kernel:
    """The first level of precision, with the same kernels and so the same bits."""
    from ..._kernels.reduce import NO_RUNS, reduce_rows
    from ..._kernels.single import solve_one
    from ..._passes.compiled.slabs import plain_reader

    def fit(X: Array, y: Array, l2: float, intercept: bool, work: Array) -> int:
        rows, features = X.shape
        size = features + 2
        report = work[0, 2 * size :]
        shift, scale, noise = report[:3]
        scale.fill(1.0)
        products = np.zeros((2, size, size))
        reader = plain_reader(X, y[:, None], shift, scale)
        reduce_rows(reader, 0, rows, products, None, True, 0, NO_RUNS)
        np.multiply(products[0].diagonal(), FLOAT_ROUNDOFF, out=noise)
        work[:, :size] = products
        penalties = np.zeros(features + 1)
        if l2:
            penalties[:features] = l2
        system = work[0, size : 2 * size]
        return solve_one(
            products, penalties, features, intercept, False, system, report, 0, features
        )

    return fit


def solve_small(
    X: Data, y: Data, intercept: bool, l2: Data, design: Design | None = None
) -> Packed | None:
    """None if the fit is not small and plain, or if it has anything to warn of."""
    if not (type(X) is type(y) is np.ndarray and X.ndim == 2 and type(intercept) is bool):
        return None
    m, n = shape = X.shape
    if not (0 < n < m and y.shape == (m,) and type(l2) is float and 0 <= l2 < math.inf):
        return None
    doubles = X.dtype is y.dtype is _FLOAT64
    if not (doubles or design or (X.dtype in NATIVE_FLOATS and y.dtype in NATIVE_FLOATS)):
        return None
    if m * (n + 2) ** 2 <= FEW_PRODUCTS:  # as in `starts_extended`
        kernel = _extended_kernel()
        roundoff = EXTENDED_ROUNDOFF
        if not doubles:
            X = X.astype(np.float64)
            y = y.astype(np.float64)
    elif m * (n + 2) * (n + 33) < 3 * _ONE_THREAD:
        kernel = _float64_kernel()
        roundoff = FLOAT_ROUNDOFF
    else:
        return None
    plain_design, work_shape, theta_place = _plan(n, intercept)
    work = np.zeros(work_shape)
    if kernel(X, y, l2, intercept, work):
        return None
    theta = work[theta_place]
    theta.setflags(write=False)
    return Packed(design or plain_design, theta, work, shape, intercept, l2, roundoff)


def solve_small_source(design: Design, source: Source, options: Options) -> Packed | None:
    """The same for data that has been read, such as a small frame."""
    if len(source.inputs) > 1 or design.targets or source.layout.terms or source.screened:
        return None
    (y,) = source.outputs
    if not isinstance(y, np.ndarray):
        return None
    return solve_small(source.inputs[0], y[:, 0], options.intercept, options.l2, design)
