"""One eigendecomposition of a Gram matrix, which solves ridge for every penalty and target.

With ``G`` the Gram matrix and ``D`` the diagonal of penalties at ``l2 = 1``, the vectors ``V``
make ``V.T @ G @ V`` diagonal and ``V.T @ D @ V`` the identity. So for every ``l2``::

    inverse(G + l2 D) = V @ diag(1 / (values + l2)) @ V.T

``G`` is the features' Gram matrix for tall data, and the rows' for wide data. It knows nothing of
the targets, which enter through matrix products alone.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._types import Array

EPSILON = 2.0**-52


def _times(stack: Array, matrix: Array) -> Array:
    """As one matrix product, where ``@`` would take one for each layer of the stack."""
    return (stack.reshape(-1, len(matrix)) @ matrix).reshape(stack.shape)


def symmetric(lower: Array) -> Array:
    return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)


def _triangle_of(blocks: list[Array]) -> Array:
    return np.asarray(np.linalg.qr(np.vstack(blocks), mode="r"))


@dataclass
class Spectrum:
    """Right-hand sides have the shape (targets, size), and results a first axis over ``l2s``."""

    values: Array
    vectors: Array  # in columns
    gram: Array | None = None  # None if it was never formed
    penalties: Array | float = 1.0

    @staticmethod
    def of_gram(gram: Array, penalties: Array | None = None) -> "Spectrum":
        """Quick, but columns of mixed scales leave the small values with few digits."""
        roots = np.ones(len(gram)) if penalties is None else np.sqrt(penalties)
        # With the largest columns first, LAPACK keeps most digits of the small eigenvalues.
        order = np.argsort(-gram.diagonal() / roots / roots)
        scaled = gram.take(order, axis=0).take(order, axis=1)
        if penalties is not None:
            scaled /= roots[order]
            scaled /= roots[order, None]
        values, vectors = np.linalg.eigh(scaled)
        vectors = vectors[np.argsort(order)]
        vectors /= roots[:, None]
        return Spectrum(values.clip(0), vectors, gram, 1.0 if penalties is None else penalties)

    @staticmethod
    def of_blocks(blocks: Iterable[Array], size: int) -> "Spectrum":
        """Of ``A.T @ A``, from blocks of A's rows.

        By QR and then Jacobi's SVD, whose accuracy does not depend on the columns' units.
        """
        from scipy.linalg.lapack import dgejsv  # SciPy is slow to import

        triangle = np.zeros((size, size))
        waiting: list[Array] = []
        for block in blocks:
            waiting.append(block)
            if sum(map(len, waiting)) >= size:
                triangle = _triangle_of([triangle, *waiting])
                waiting = []
        triangle = _triangle_of([triangle, *waiting])
        # The codes ask for accuracy under any scaling of the columns, and keep tiny values.
        roots, _, vectors, work, _, failed = dgejsv(triangle, joba=0, jobr=0)
        if failed:
            raise np.linalg.LinAlgError("The singular value decomposition did not converge.")
        return Spectrum((roots * (work[0] / work[1])) ** 2, vectors)

    def inverses(self, l2s: Array) -> Array:
        """The inverse's eigenvalues, of shape (penalties, size)."""
        return 1 / (self.values + l2s[:, None])

    def inverse_diagonal(self, l2s: Array) -> Array:
        return self.inverses(l2s) @ (self.vectors**2).T

    def components(self, right: Array, l2s: Array) -> Array:
        """The solutions, in the basis of the vectors."""
        return _times(right, self.vectors) * self.inverses(l2s)[:, None]

    def in_basis(self, matrix: Array) -> Array:
        """``V.T @ matrix @ V``, for a square matrix or a diagonal.

        The trace of ``A @ inverse @ B @ inverse`` is ``inverses @ M @ inverses``, where ``M`` is
        the elementwise product of A and B in this basis.
        """
        if matrix.ndim == 2:
            return self.vectors.T @ matrix @ self.vectors
        root = self.vectors * np.sqrt(matrix)[:, None]
        return root.T @ root

    def solve(
        self, right: Array, l2s: Array, refinements: int = 0, rotated: Array | None = None
    ) -> Array:
        """Steps of iterative refinement remove the decomposition's own error.

        ``rotated`` is ``right @ vectors``, if that is at hand.
        """
        rotated = _times(right, self.vectors) if rotated is None else rotated
        solutions = _times(rotated * self.inverses(l2s)[:, None], self.vectors.T)
        for _ in range(refinements):
            assert self.gram is not None
            residuals = right - _times(solutions, self.gram)
            residuals -= l2s[:, None, None] * self.penalties * solutions
            solutions += _times(self.components(residuals, l2s), self.vectors.T)
        return solutions

    @cached_property
    def _squared_defects(self) -> Array:
        assert self.gram is not None
        return (self.in_basis(self.gram) - np.diag(self.values)) ** 2

    def contraction(self, l2s: Array) -> Array:
        """A bound on the share of a solution's error that a step of refinement leaves."""
        inverses = self.inverses(l2s)
        return np.sqrt((inverses @ self._squared_defects * inverses).sum(axis=1))
