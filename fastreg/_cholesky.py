"""The inverse of a matrix's Cholesky factor, by the quickest calls of LAPACK for its size."""

from functools import cache

import numpy as np

from ._types import Array

LARGE = 512  # features from which SciPy's triangular inverse is worth its import
_BORDERED = 30  # features up to which a second call of LAPACK costs more than a larger matrix


def _invert_triangle(lower: Array) -> None:
    """Invert in place, by halves.

    NumPy has only a general inverse, which takes 3 times as long at 200 rows and 5 times at 512.
    SciPy has a triangular one, but importing it would cost a first fit 0.15 s.
    """
    if len(lower) <= 32:
        lower[:] = np.linalg.inv(lower.T).T  # an upper triangle needs no pivoting
        return
    half = len(lower) // 2
    _invert_triangle(lower[:half, :half])
    _invert_triangle(lower[half:, half:])
    lower[half:, :half] = -lower[half:, half:] @ (lower[half:, :half] @ lower[:half, :half])


@cache
def _border(n: int) -> Array:
    """Under a matrix's Cholesky factor, this identity turns into the factor's inverse."""
    return np.eye(2 * n, k=-n) + np.eye(2 * n) * 1e300


def inverse_root(matrix: Array) -> Array | None:
    """``W`` such that ``W.T @ W`` inverts a symmetric matrix, or None if it is not definite.

    It reads only the lower triangle.
    """
    if len(matrix) > LARGE:
        from scipy.linalg.lapack import dpotrf, dtrtri

        upper, failed = dpotrf(matrix.T)
        return None if failed else dtrtri(upper, overwrite_c=True)[0].T
    n = len(matrix)
    try:
        if n <= _BORDERED:
            bordered = _border(n).copy()
            bordered[:n, :n] = matrix
            return np.linalg.cholesky(bordered)[n:, :n].T.copy()
        root = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return None
    _invert_triangle(root)
    return root
