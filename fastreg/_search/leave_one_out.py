"""Ridge's exact leave-one-out residuals for many penalties, from one `Spectrum`.

Let A be the centred features and b the centred targets, both times the roots of the weights.
With more rows than features, a row's residual is its ordinary one over ``1 - leverage``, from the
spectrum of A'A. Otherwise it is ``(G @ b) / diag(G)``, where G is the inverse of AA' + l2.
A is only ever formed a block at a time.

A leverage cannot be refined as a solution can. So where the Gram matrix has too few digits, the
spectrum comes from A itself.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from .._errors import AccuracyWarning, check_memory, warn
from .._moments.moments import Moments
from .._passes.wide import WideRows
from .._problem.options import DEFAULTS
from .._problem.problem import read_problem
from .._solvers.direct.precision import moments_of
from .._types import Array, Matrix
from .spectrum import EPSILON, Spectrum

_BLOCK_CELLS = 2**18
_LEAST_BLOCK = 256  # rows or columns, below which BLAS is slow
_BATCH_CELLS = 2**23  # residuals that are held at a time
_SQUARES_HELD = 6  # matrices of the shorter side, with LAPACK's workspace
_GRAM_ERROR = 1e-9  # past this, decompose A itself and not its square
_WORST_ERROR = 1e-6  # past this, warn


class _Batch(NamedTuple):
    values: Array  # residuals (penalties, targets, rows), or their weighted sums of squares
    errors: Array  # each penalty's estimated relative error


def _slices(length: int, width: int) -> Iterator[slice]:
    step = max(_LEAST_BLOCK, _BLOCK_CELLS // width)
    return (slice(start, start + step) for start in range(0, length, step))


def _gram_rounding(spectrum: Spectrum, cancelled: float) -> float:
    """The norm of the error in the Gram matrix, or 0 if the spectrum did not come from that.

    ``cancelled`` is the size of any larger numbers that cancelled in making that matrix.
    """
    if spectrum.gram is None:
        return 0.0
    return EPSILON * max(cancelled, float(spectrum.values.max()))


def _centred_targets(y: Array, weights: Array, intercept: bool) -> Array:
    fractions = weights / weights.sum() * intercept
    centred = y - fractions @ y
    centred -= fractions @ centred  # the first mean was rounded
    return centred


class _Tall:
    def __init__(
        self, X: Matrix, y: Array, weights: Array, intercept: bool, moments: Moments | None
    ) -> None:
        n = X.shape[1]
        if moments is None:
            # The pass needs a target, but the products of many with one another would be wasted.
            source = read_problem(X, y[:, 0], weights, DEFAULTS).source
            moments = moments_of(source, extended=False)
        moments = moments.select(np.arange(n), np.arange(0)).rescaled(np.ones(n + 1))
        self.sparse = hasattr(X, "tocsr")
        self.X = X.tocsr() if self.sparse else X
        self.y = _centred_targets(y, weights, intercept)
        self.weights = weights
        self.intercept_leverage = weights / weights.sum() * intercept
        self.mean = moments.precise_means() * float(intercept)
        self.gram = moments.centred(intercept)
        summed_about = self.mean.high if self.sparse else moments.offsets
        self.cancelled = float(moments.weight * summed_about @ summed_about)

    def _blocks(self, width: int = 0) -> Iterator[slice]:
        return _slices(len(self.y), max(width, len(self.gram)))

    def _centred(self, rows: slice) -> Array:
        block = (self.X[rows].toarray() if self.sparse else self.X[rows]) - self.mean.high
        block -= self.mean.low
        return block

    def blocks_of_root(self) -> Iterator[Array]:
        """The rows of a matrix whose square is the Gram matrix."""
        return (self._centred(rows) * np.sqrt(self.weights[rows, None]) for rows in self._blocks())

    def _rotated(self, spectrum: Spectrum, rows: slice) -> Array:
        # Sparse rows may stay uncentred while the estimated error allows for that cancellation.
        if self.sparse and spectrum.gram is not None:
            return self.X[rows] @ spectrum.vectors - self.mean.high @ spectrum.vectors
        return self._centred(rows) @ spectrum.vectors

    def _products(self, spectrum: Spectrum) -> Array:
        """Of each target with the centred features."""
        if self.sparse and spectrum.gram is not None:
            return (self.X.T @ (self.y * self.weights[:, None])).T
        parts = (
            self.y[rows].T * self.weights[rows] @ self._centred(rows) for rows in self._blocks()
        )
        return reduce(np.add, parts)

    def solve(self, spectrum: Spectrum, l2s: Array, summed: bool) -> _Batch:
        targets = self.y.shape[1]
        components = self._products(spectrum) @ spectrum.vectors
        inverses = spectrum.inverses(l2s)
        # The slopes of a few penalties at a time share one product with the rows.
        step = max(1, _LEAST_BLOCK * 8 // targets)
        groups = [slice(first, first + step) for first in range(0, len(l2s), step)]
        slopes = components * inverses[:, None]

        values = np.zeros((len(l2s), targets) if summed else (len(l2s), *self.y.T.shape))
        least_slack = np.ones(len(l2s))
        for rows in self._blocks(min(step, len(l2s)) * targets):
            rotated = self._rotated(spectrum, rows)
            leverage = inverses @ (rotated**2).T * self.weights[rows]
            slack = np.maximum(1 - leverage - self.intercept_leverage[rows], EPSILON)
            least_slack = np.minimum(least_slack, slack.min(axis=1))
            y = np.ascontiguousarray(self.y[rows].T)
            for some in groups:
                residuals = np.tensordot(slopes[some], rotated.T, axes=1)
                np.subtract(y, residuals, out=residuals)
                if summed:
                    factors = self.weights[rows] / slack[some] ** 2
                    values[some] += np.einsum("pkr,pkr,pr->pk", residuals, residuals, factors)
                else:
                    values[some, :, rows] = residuals / slack[some, None]
        # A direction in which no row varies moves no fitted value, however weak its penalty.
        rounding = _gram_rounding(spectrum, self.cancelled)
        error = EPSILON + rounding * ((spectrum.values + rounding) * inverses * inverses).max(
            axis=1
        )
        return _Batch(values, error / least_slack)


class _Wide:
    def __init__(self, X: Matrix, y: Array, weights: Array, intercept: bool) -> None:
        # With weights, even if all are 1, dense rows are centred before they are multiplied.
        self.rows = WideRows(read_problem(X, y, weights, DEFAULTS).source, intercept)
        self.roots = self.rows.root_weights
        # The intercept fits the direction of the roots freely, so work in all the others.
        self.basis = np.eye(len(y))
        if intercept:
            self.basis = np.linalg.qr(self.roots, mode="complete")[0][:, 1:]
        self.y = (_centred_targets(y, weights, intercept) * self.roots).T @ self.basis
        products = self.rows.gram(np.ones(X.shape[1]))
        self.gram = self.basis.T @ products @ self.basis
        self.cancelled = float(np.abs(products).sum(axis=0).max())

    def blocks_of_root(self) -> Iterator[Array]:
        """The rows of a matrix whose square is the Gram matrix."""
        blocks = _slices(self.rows.source.features, self.rows.count)
        return (self.rows.columns(columns).T @ self.basis for columns in blocks)

    def solve(self, spectrum: Spectrum, l2s: Array, summed: bool) -> _Batch:
        vectors = self.basis @ spectrum.vectors
        inverses = spectrum.inverses(l2s)
        duals = np.tensordot(spectrum.components(self.y, l2s), vectors.T, axes=1)
        diagonals = inverses @ (vectors**2).T
        residuals = duals / (diagonals * self.roots.T)[:, None]
        if summed:
            residuals = residuals**2 @ self.rows.weights
        condition = np.sqrt(spectrum.values.max() * inverses.max(axis=1))
        of_gram = _gram_rounding(spectrum, self.cancelled) * inverses.max(axis=1)
        return _Batch(residuals, EPSILON * condition + of_gram)


def check_size(rows: int, features: int) -> None:
    if rows < 2:
        raise ValueError("Leave-one-out needs at least two rows with weight; got 1 sample.")
    check_memory(
        8 * _SQUARES_HELD * min(rows, features) ** 2,
        f"Leaving out each of {rows:,} rows of {features:,} features",
        "Pass cv=5.",
    )


class LeaveOneOut:
    """It needs finite values, positive weights and penalties, and a shape that `check_size` takes.

    Any ``moments`` are of these rows and features, with whatever targets.
    """

    def __init__(
        self, X: Matrix, y: Array, weights: Array, intercept: bool, moments: Moments | None
    ) -> None:
        self._shape = y.shape
        self._data: _Tall | _Wide
        with np.errstate(all="ignore"):
            if len(y) - intercept > X.shape[1]:
                self._data = _Tall(X, y, weights, intercept, moments)
            else:
                self._data = _Wide(X, y, weights, intercept)
        if not np.isfinite(self._data.gram).all():
            raise ValueError("The products of X overflow float64. Divide it by a common factor.")

    def residuals(self, l2s: Array) -> Iterator[Array]:
        """For each penalty, ``y`` less each row's prediction from the others, of shape (m, k)."""
        for values in self._batches(l2s, summed=False):
            yield from values.swapaxes(1, 2)

    def squared_errors(self, l2s: Array) -> Array:
        """The residuals' weighted sums of squares, of shape (penalties, k)."""
        return np.concatenate(list(self._batches(l2s, summed=True)))

    def _batches(self, l2s: Array, summed: bool) -> Iterator[Array]:
        data = self._data
        spectrum = Spectrum.of_gram(data.gram)
        rows, targets = self._shape
        # Each batch rotates all the rows, so it may hold as much as two copies of y.
        cells = max(_BATCH_CELLS, 2 * rows * targets)
        step = max(1, cells // (targets * (len(data.gram) + 1 if summed else rows)))
        inaccurate: list[float] = []
        for start in range(0, len(l2s), step):
            some = l2s[start : start + step]
            batch = data.solve(spectrum, some, summed)
            if spectrum.gram is not None and batch.errors.max() > _GRAM_ERROR:
                spectrum = Spectrum.of_blocks(data.blocks_of_root(), len(data.gram))
                batch = data.solve(spectrum, some, summed)
            inaccurate.extend(some[batch.errors > _WORST_ERROR])
            yield batch.values
        if inaccurate:
            warn(
                f"With alphas of {max(inaccurate):g} or less, the leave-one-out errors may have "
                "under six digits. Scale the features, use larger alphas, or pass cv=5.",
                AccuracyWarning,
            )
