"""Small fits inside a user's own compiled loop. The error is that of the last fit's slopes."""

import numba
import numpy as np

from fastreg import kernels

from ..common import _Benchmark, problem, shape_of, true_slopes, with_ones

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


class Loops(_Benchmark):
    param_names = ["work", "library"]
    params = [["100 × 5", "1000 × 20"], ["fastreg", "Numba, by hand"]]

    def prepare(self, work, library):
        m, n = shape_of(work)
        X, y = problem(FITS * m, n)
        Xs = X.reshape(FITS, m, n)
        ys = y.reshape(FITS, m)

        def expected():
            return true_slopes(Xs[-1], ys[-1])

        if library == "fastreg":
            return lambda: _with_fastreg(Xs, ys)[-1], expected
        As = with_ones(Xs)
        return lambda: _by_hand(As, ys)[-1], expected
