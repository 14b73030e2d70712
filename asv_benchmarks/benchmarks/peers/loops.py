"""Small fits inside a user's own compiled loop. The error is that of the last fit's slopes."""

import numba
import numpy as np

from fastreg import kernels

from ..common import problem, shape_of, with_ones
from ..comparison import _Comparison
from ..reference import refined_slopes

FITS = 1000


@numba.njit
def _with_fastreg(Xs, ys):
    slopes = np.empty((len(Xs), Xs.shape[2]))
    for i in range(len(Xs)):
        slopes[i] = kernels.normal_equation(Xs[i], ys[i])[0][1:]
    return slopes


@numba.njit
def _by_hand(As, ys):
    slopes = np.empty((len(As), As.shape[2] - 1))
    for i in range(len(As)):
        A = As[i]
        slopes[i] = np.linalg.solve(A.T @ A, A.T @ ys[i])[1:]
    return slopes


class Loops(_Comparison):
    title = f"{FITS:,} fits in a compiled loop"
    section = "many"
    works = ["100 × 5", "1,000 × 20"]
    libraries = ["fastreg", "Numba, by hand"]

    def load(self, work):
        m, n = shape_of(work)
        X, y = problem(FITS * m, n)
        self.Xs = X.reshape(FITS, m, n)
        self.ys = y.reshape(FITS, m)
        self.expected = refined_slopes(self.Xs[-1], self.ys[-1])

    def prepare(self, library):
        if library == "fastreg":
            return lambda: _with_fastreg(self.Xs, self.ys)[-1]
        As = with_ones(self.Xs)
        return lambda: _by_hand(As, self.ys)[-1]
