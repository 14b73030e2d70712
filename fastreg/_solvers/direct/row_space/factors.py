"""Two ways to factor the row space: the quick Gram matrix, and the careful orthogonal one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...._cholesky import inverse_root
from ...._moments.promise import BLAS_ROUNDOFF
from ...._types import Array
from .equations import EPS, Equations, Step, significant_triplets

_REFINABLE = 1e12  # a condition number at which each step of refinement surely gains digits


@dataclass
class GramFactor:
    """``root.T @ root`` inverts the rows' Gram matrix ``Z D Z' + I``, for D = 1 / penalties."""

    equations: Equations
    root: Array
    rank: int

    @cached_property
    def inverse_trace(self) -> float:
        return float(np.einsum("ij,ij", self.root, self.root))

    def solve(self, gaps: Array | None, rhs: Array) -> tuple[Array, Array]:
        rows = self.equations.rows
        roots = self.equations.roots[:, None]
        if gaps is not None:
            rhs = self.equations.without_free(rhs - rows.times(roots * gaps * roots))
        whitened = np.einsum("ri,ik->rk", self.root, rhs)
        dual = self.equations.without_free(np.einsum("ri,rk", self.root, whitened))
        sums = rows.transposed_times(dual)
        if gaps is not None:
            sums += gaps
        return roots * sums * roots, dual


class Gram:
    """The Gram matrix, with a typical eigenvalue in place of the free directions' zeros."""

    def __init__(self, equations: Equations) -> None:
        self.equations = equations
        products = equations.rows.gram(equations.roots)
        ridge = equations.damping**2
        self.largest = products.diagonal().max() + ridge
        self.norm = np.abs(products).sum(axis=0).max() + ridge
        typical = products.trace() / len(products) or 1.0
        free = equations.free_basis
        self.matrix = equations.without_free(equations.without_free(products).T)
        self.matrix += typical * np.einsum("if,jf", free, free)
        self.matrix.flat[:: len(products) + 1] += ridge
        self.rank = len(products) - free.shape[1]

    def error_of(self, step: Step, inverse_trace: float, shift: float = 0.0) -> float:
        """Bound the error that float64 leaves in a first solution.

        ``inverse_trace`` is that of the matrix with ``shift`` added to its diagonal.
        """
        rows = self.equations.rows
        roots = self.equations.roots
        noise = BLAS_ROUNDOFF * np.hypot.reduce(step.dual, axis=0)
        # The Gram matrix's rounding moves the dual, and any feature may bear all of that.
        from_gram = np.zeros(len(roots))
        worst = (rows.spreads * roots).argmax()
        from_gram[worst] = roots[worst] * (self.largest + shift) * inverse_trace**0.5
        # Each slope is a sum of products with the dual, which may cancel.
        norms = rows.norms if rows.sparse else rows.spreads * rows.weight**0.5
        from_sums = roots * norms * roots
        return self.equations.relative_size(np.outer(from_gram + from_sums, noise), step.slopes)

    def by_cholesky(self) -> GramFactor | None:
        """None if the matrix is too ill-conditioned."""
        root = inverse_root(self.matrix) if 1e-100 < self.norm < 1e100 else None
        if root is None:
            return None
        factor = GramFactor(self.equations, root, self.rank)
        return factor if self.norm * factor.inverse_trace < _REFINABLE else None

    def by_eigenvectors(self) -> tuple[GramFactor, bool]:
        """Leave out the directions lost in rounding, and say whether they were truly empty."""
        rows = self.equations.rows
        if not np.isfinite(self.norm):
            raise ValueError("The products of X overflow float64. Divide it by a common factor.")
        values, vectors = np.linalg.eigh(self.matrix)
        kept = values > self.norm / _REFINABLE
        lost = np.count_nonzero(~kept)
        probe = vectors[:, ~kept] @ np.cos(np.arange(lost))[:, None]
        leak = np.abs(rows.transposed_times(probe)[:, 0] / rows.norms).max()
        root = (vectors[:, kept] / np.sqrt(values[kept])).T
        return GramFactor(self.equations, root, self.rank - lost), leak < 1e-12


def orthogonal_size(equations: Equations) -> int:
    """The bytes of an `OrthogonalFactor` and of the copies that make it.

    The memory limit on these also keeps each matrix within SciPy's 32-bit LAPACK indices.
    """
    rows = equations.rows
    return 32 * (len(equations.roots) + rows.count) * max(rows.count, rows.y.shape[1])


class OrthogonalFactor:
    """The QR factors of ``[D^½ Z'; I]``, which keep each feature's digits whatever its units.

    With ``truncate``, directions in which the rows are dependent are left out.
    """

    def __init__(self, equations: Equations, truncate: bool) -> None:
        from scipy.linalg import qr

        self.equations = equations
        rows = equations.rows
        free = equations.free_basis
        self.basis = np.linalg.qr(free, mode="complete")[0][:, free.shape[1] :]
        matrix = self.basis.T @ rows.dense() * (equations.roots > 0)
        if truncate:
            left = significant_triplets(matrix, rows.norms).left
            if left.shape[1] < len(matrix):
                self.basis = self.basis @ left
                matrix = left.T @ matrix
        self.rank = len(matrix)
        if not self.rank:
            return
        tall = np.vstack([(matrix * equations.roots).T, equations.damping * np.eye(self.rank)])
        # Householder's method is accurate row by row only if the large rows come first.
        self.order = np.argsort(-np.abs(tall).max(axis=1))
        self.reflectors, self.triangle, self.pivots = qr(
            tall[self.order], mode="raw", pivoting=True
        )
        diagonal = self.triangle.diagonal()
        np.fill_diagonal(self.triangle, np.where(diagonal == 0, EPS, diagonal))

    def _reflect(self, values: Array, transposed: bool) -> Array:
        from scipy.linalg.lapack import dormqr

        workspace = 64 * values.shape[1]
        return dormqr("L", "T" if transposed else "N", *self.reflectors, values, workspace)[0]

    def solve(self, gaps: Array | None, rhs: Array) -> tuple[Array, Array]:
        from scipy.linalg.blas import dtrsm

        roots = self.equations.roots[:, None]
        n = len(roots)
        stacked = np.zeros((n + self.rank, rhs.shape[1]))
        if not self.rank:
            return stacked, np.zeros_like(rhs)
        if gaps is not None:
            stacked[:n] = roots * gaps
        rotated = self._reflect(stacked[self.order], transposed=True)
        basis = self.basis[:, self.pivots]
        head = dtrsm(1.0, self.triangle, basis.T @ rhs, trans_a=True)
        dual = basis @ dtrsm(1.0, self.triangle, head - rotated[: self.rank])
        rotated[: self.rank] = head
        stacked[self.order] = self._reflect(rotated, transposed=False)
        return roots * stacked[:n], dual


class NoFactor:
    """For when the free features leave the penalised ones nothing to fit."""

    rank = 0

    def __init__(self, equations: Equations) -> None:
        self.features = len(equations.roots)

    def solve(self, gaps: Array | None, rhs: Array) -> tuple[Array, Array]:
        return np.zeros((self.features, rhs.shape[1])), np.zeros_like(rhs)
