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
    residuals: Array  # of shape (penalties, targets, rows)
    errors: Array  # each penalty's estimated relative error


def _slices(length: int, width: int) -> Iterator[slice]:
    step = max(_LEAST_BLOCK, _BLOCK_CELLS // width)
    return (slice(start, start + step) for start in range(0, length, step))


def _gram_error(spectrum: Spectrum, cancelled: float, l2s: Array) -> Array | float:
    """The relative error that the Gram matrix's rounding leaves in each inverse.

    ``cancelled`` is the size of any larger numbers that cancelled in making that matrix.
    """
    if spectrum.gram is None:
        return 0.0
    return EPSILON * max(cancelled, spectrum.values.max()) / (spectrum.values.min() + l2s)


def _centred_targets(y: Array, weights: Array, intercept: bool) -> Array:
    fractions = weights / weights.sum() * intercept
    centred = y - fractions @ y
    centred -= fractions @ centred  # the first mean was rounded
    return centred


class _Tall:
    def __init__(self, X: Matrix, y: Array, weights: Array, intercept: bool) -> None:
        n = X.shape[1]
        # The pass needs a target, but the products of many with one another would be wasted.
        source = read_problem(
            X, y[:, 0], None if (weights == 1).all() else weights, DEFAULTS
        ).source
        moments = moments_of(source, extended=False)
        moments = moments.select(np.arange(n), np.arange(0)).rescaled(np.ones(n + 1))
        self.sparse = source.sparse is not None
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

    def solve(self, spectrum: Spectrum, l2s: Array) -> _Batch:
        # Sparse rows may stay uncentred while the estimated error allows for that cancellation.
        stay_sparse = self.sparse and spectrum.gram is not None
        weighted_y = self.y * self.weights[:, None]
        if stay_sparse:
            products = (self.X.T @ weighted_y).T
        else:
            parts = (weighted_y[rows].T @ self._centred(rows) for rows in self._blocks())
            products = reduce(np.add, parts)
        slopes = spectrum.components(products, l2s).reshape(-1, len(self.gram))
        inverses = spectrum.inverses(l2s)

        residuals = np.empty((len(l2s), *self.y.T.shape))
        least_slack = np.ones(len(l2s))
        for rows in self._blocks(len(slopes)):
            if stay_sparse:
                rotated = self.X[rows] @ spectrum.vectors - self.mean.high @ spectrum.vectors
            else:
                rotated = self._centred(rows) @ spectrum.vectors
            fitted = (slopes @ rotated.T).reshape(len(l2s), -1, len(rotated))
            leverage = inverses @ (rotated**2).T * self.weights[rows]
            slack = np.maximum(1 - leverage - self.intercept_leverage[rows], EPSILON)
            residuals[..., rows] = (self.y[rows].T - fitted) / slack[:, None]
            least_slack = np.minimum(least_slack, slack.min(axis=1))
        error = EPSILON + _gram_error(spectrum, self.cancelled, l2s)
        return _Batch(residuals, error / least_slack)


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

    def solve(self, spectrum: Spectrum, l2s: Array) -> _Batch:
        vectors = self.basis @ spectrum.vectors
        inverses = spectrum.inverses(l2s)
        duals = np.tensordot(spectrum.components(self.y, l2s), vectors.T, axes=1)
        diagonals = inverses @ (vectors**2).T
        residuals = duals / (diagonals * self.roots.T)[:, None]
        condition = np.sqrt(spectrum.values.max() * inverses.max(axis=1))
        return _Batch(residuals, EPSILON * condition + _gram_error(spectrum, self.cancelled, l2s))


def leave_one_out(
    X: Matrix, y: Array, weights: Array, intercept: bool, l2s: Array
) -> Iterator[Array]:
    """For each penalty, ``y`` less each row's prediction from the others, of shape (m, k).

    It needs finite values, at least two rows, and positive weights and penalties.
    """
    rows, features = X.shape
    check_memory(
        8 * _SQUARES_HELD * min(rows, features) ** 2,
        f"Leaving out each of {rows:,} rows of {features:,} features",
        "Pass cv=5.",
    )
    with np.errstate(all="ignore"):
        data = (_Tall if rows - intercept > features else _Wide)(X, y, weights, intercept)
    if not np.isfinite(data.gram).all():
        raise ValueError("The products of X overflow float64. Divide it by a common factor.")
    spectrum = Spectrum.of_gram(data.gram)
    inaccurate: list[float] = []
    step = max(1, _BATCH_CELLS // y.size)
    for start in range(0, len(l2s), step):
        some = l2s[start : start + step]
        batch = data.solve(spectrum, some)
        if spectrum.gram is not None and batch.errors.max() > _GRAM_ERROR:
            spectrum = Spectrum.of_blocks(data.blocks_of_root(), len(data.gram))
            batch = data.solve(spectrum, some)
        inaccurate.extend(some[batch.errors > _WORST_ERROR])
        yield from batch.residuals.swapaxes(1, 2)
    if inaccurate:
        warn(
            f"With alphas of {max(inaccurate):g} or less, the leave-one-out errors may have under "
            "six digits. Scale the features, use larger alphas, or pass cv=5.",
            AccuracyWarning,
        )
