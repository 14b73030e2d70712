"""The smallest slopes that fit, when the dependencies are too many for the kernels' loops."""

from dataclasses import replace

import numpy as np

from ..._double_double import DoubleDouble
from ..._moments.solution import Solution


def shorten(solution: Solution) -> Solution:
    """Turn a solution whose redundant features have slope 0 into the one of least norm.

    If the redundant features are ``C`` times the others, which have the slopes ``b``, then giving
    them the slopes ``u`` leaves ``b - C'u`` for the others. The least norm is a least-squares
    problem, which is solved through its smaller side.
    """
    from scipy.linalg import qr, solve_triangular

    moments = solution.moments
    redundant = solution.factor.redundant
    scale = moments.coordinates.scale[: moments.features]
    shares = -np.tril(solution.factor.rows)[np.ix_(redundant, ~redundant)]
    # In the user's units, and without the entries that are only rounding.
    C = shares * (solution.tied * scale)[~redundant] / scale[redundant, None]
    b = (solution.slopes * scale)[:, ~redundant].T
    count, rank = C.shape
    if count <= rank:
        q, r = qr(np.vstack([C.T, np.eye(count)]), mode="economic")
        u = solve_triangular(r, q[:rank].T @ b)
    elif rank:
        q, r = qr(np.vstack([C, np.eye(rank)]), mode="economic")
        u = q[:count] @ solve_triangular(r, b, trans="T")
    else:
        return solution
    slopes = solution.slopes.copy()
    slopes[:, redundant] = u.T / scale[redundant]
    slopes[:, ~redundant] -= slopes[:, redundant] @ shares
    moved = ((DoubleDouble.of(slopes) - solution.slopes) * solution.centre).T.sum()
    return replace(solution, slopes=slopes, intercepts=(solution.intercepts - moved).rounded())
