"""The active-set method, compiled once for single fits and for tables of them."""

from functools import cache

import numba
import numpy as np

from ..._kernels.compiler import address_of
from ..._kernels.penalised import state
from ..._kernels.penalised.active_set import minimise
from ..._kernels.penalised.path import Work, build_gram, follow_path
from ..._kernels.simd.grids import Grid
from ..._kernels.solve import FIXED_ROWS, ROW
from ..._moments.moments import Moments
from ..._moments.path import Path, Region
from ..._moments.promise import EXTENDED_ROUNDOFF, FLOAT_ROUNDOFF
from ..._problem.options import Options
from ..._types import Array


@cache
def minimiser(extended: bool) -> int:
    """The address of `minimise`, for grids of float64 or of double-doubles."""
    numbers = Grid(1, 2 if extended else 1)
    count = numba.int64
    arguments = numbers, numbers, Grid(1, 1), numbers, count, count, numba.boolean, count
    return address_of(minimise, *arguments)


class Minimiser:
    """The moments' centred products, and the arrays that the kernels work in."""

    def __init__(self, moments: Moments, options: Options, extended: bool) -> None:
        n = self.n = moments.features
        columns = moments.columns
        parts = (2,) if extended else ()
        work = self.work = Work(
            gram=np.zeros((*parts, columns + 1, columns)),
            report=np.zeros((FIXED_ROWS, columns + 1)),
            factor=np.zeros((*parts, n + 1, n + 1)),
            state=np.zeros((state.STATE_ROWS, columns + 1)),
            numbers=np.zeros((*parts, state.NUMBER_ROWS, columns + 1)),
        )
        work.report[ROW.shift] = moments.coordinates.shift
        work.report[ROW.noise] = moments.noise
        work.state[state.ROW.rough] = not moments.extended
        build_gram(moments.products, options.intercept, options.standardize, work.gram, work.report)
        self.products = moments.products
        self.extended = extended
        self.centre = work.report[ROW.centre]
        self.spread = work.report[ROW.spread]
        self.unit = work.report[ROW.unit]

    def follow(self, path: Path, region: Region, target: int, start: Array | None) -> Array:
        """Fill in the path, and return which slopes nothing determines at its end."""
        work, n, extended = self.work, self.n, self.extended
        work.state[state.ROW.low, :n] = region.low
        work.state[state.ROW.high, :n] = region.high
        work.state[state.ROW.sum_weight, :n] = region.sum_weight
        work.state[state.ROW.total] = region.total
        work.numbers[:] = 0.0
        if start is not None:
            theta = work.numbers[0, 0] if extended else work.numbers[0]
            theta[:n] = start
        roundoff = (EXTENDED_ROUNDOFF if extended else FLOAT_ROUNDOFF) / 4
        done = 0
        resume = False
        while done < len(path.l1):
            done = follow_path(
                minimiser(extended), self.products, work, path, target, done, resume, roundoff
            )
            resume = True
        return work.state[state.ROW.tied, :n] > 0
