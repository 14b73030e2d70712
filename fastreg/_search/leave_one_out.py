"""Ridge's exact leave-one-out residuals for many penalties, from one decomposition.

Let A be the centred features and b the centred targets, both times the roots of the weights.
With more rows than features, a row's residual is its ordinary one over ``1 - leverage``, from the
spectrum of A'A. Otherwise it is ``(G @ b) / diag(G)``, where G is the inverse of AA' + l2.
A is only ever formed a block at a time.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse

from .._errors import AccuracyWarning, check_memory, warn
from .._types import Array, Matrix

_BLOCK_CELLS = 2**18
_LEAST_BLOCK = 256  # rows or columns, below which BLAS is slow
_BATCH_CELLS = 2**23  # residuals that are held at a time
_SQUARES_HELD = 6  # matrices of the shorter side, with LAPACK's workspace
_ROUNDOFF = 2.0**-52
_GRAM_ERROR = 1e-9  # past this, decompose A itself and not its square
_WORST_ERROR = 1e-6  # past this, warn


class _Spectrum(NamedTuple):
    values: Array
    vectors: Array
    blur: float  # the error of the values

    def error(self, l2s: Array) -> Array:
        """The relative error of the inverse under each penalty."""
        return self.blur / (self.values.min() + l2s)


class _Batch(NamedTuple):
    residuals: Array  # of shape (m, penalties, k)
    errors: Array  # each penalty's estimated relative error


def _slices(length: int, width: int) -> Iterator[slice]:
    step = max(_LEAST_BLOCK, _BLOCK_CELLS // width)
    return (slice(start, start + step) for start in range(0, length, step))


def _dense(block: Matrix) -> Array:
    return block.toarray() if scipy.sparse.issparse(block) else block


def _total(parts: Iterator[Array]) -> Array:
    return reduce(np.add, parts)


def _triangle_of(blocks: list[Array]) -> Array:
    return np.asarray(np.linalg.qr(np.vstack(blocks), mode="r"))


def _from_gram(gram: Array, size: float) -> _Spectrum:
    """``size`` is that of any larger numbers that cancelled in making it."""
    values, vectors = np.linalg.eigh(gram)
    return _Spectrum(np.maximum(values, 0.0), vectors, _ROUNDOFF * max(size, values[-1]))


def _from_blocks(blocks: Iterator[Array], width: int) -> _Spectrum:
    """By QR and then Jacobi's SVD, whose accuracy does not depend on the columns' units."""
    triangle = np.zeros((width, width))
    waiting: list[Array] = []
    for block in blocks:
        waiting.append(block)
        if sum(map(len, waiting)) >= width:
            triangle = _triangle_of([triangle, *waiting])
            waiting = []
    triangle = _triangle_of([triangle, *waiting])
    # The codes ask for accuracy under any scaling of the columns, and keep tiny values.
    roots, _, vectors, work, _, failed = scipy.linalg.lapack.dgejsv(triangle, joba=0, jobr=0)
    if failed:
        raise np.linalg.LinAlgError("The singular value decomposition did not converge.")
    return _Spectrum((roots * (work[0] / work[1])) ** 2, vectors, 0.0)


class _Problem:
    def __init__(self, X: Matrix, y: Array, weights: Array, intercept: bool) -> None:
        self.X = X
        self.rows, self.features = X.shape
        self.sparse = scipy.sparse.issparse(X)
        self.weights = weights
        self.roots = np.sqrt(weights)[:, None]
        self.intercept = intercept
        self.shares = weights / weights.sum() * intercept  # of each row in the means
        self.y = y - self.shares @ y
        self.y -= self.shares @ self.y  # the first mean was rounded

    def weighted_sparse(self) -> Matrix:
        return scipy.sparse.diags(self.roots[:, 0]) @ self.X


class _Tall(_Problem):
    def __init__(self, X: Matrix, y: Array, weights: Array, intercept: bool) -> None:
        super().__init__(X.tocsr() if scipy.sparse.issparse(X) else X, y, weights, intercept)
        self.mean = _total(self.shares[rows] @ self.X[rows] for rows in self._blocks())
        self.remainder = np.zeros(self.features)  # what rounding left out of the mean
        if intercept and not self.sparse:
            self.remainder = _total(
                self.shares[rows] @ self._centred(rows) for rows in self._blocks()
            )

    def _blocks(self, width: int = 0) -> Iterator[slice]:
        return _slices(self.rows, max(width, self.features))

    def _centred(self, rows: slice) -> Array:
        block = _dense(self.X[rows]) - self.mean
        block -= self.remainder
        return block

    def _weighted(self) -> Iterator[Array]:
        return (self._centred(rows) * self.roots[rows] for rows in self._blocks())

    def _rotated(self, rows: slice, spectrum: _Spectrum) -> Array:
        if self.sparse and spectrum.blur:  # which allows for this cancellation
            return self.X[rows] @ spectrum.vectors - self.mean @ spectrum.vectors
        return self._centred(rows) @ spectrum.vectors

    def quick_spectrum(self) -> _Spectrum:
        if not self.sparse:
            return _from_gram(_total(block.T @ block for block in self._weighted()), 0.0)
        weighted = self.weighted_sparse()
        of_means = np.outer(self.mean, self.mean * self.weights.sum())
        return _from_gram((weighted.T @ weighted).toarray() - of_means, of_means.trace())

    def careful_spectrum(self) -> _Spectrum:
        return _from_blocks(self._weighted(), self.features)

    def solve(self, spectrum: _Spectrum, l2s: Array) -> _Batch:
        targets = self.y.shape[1]
        inverses = 1 / (spectrum.values[:, None] + l2s)
        weighted_y = self.y * self.weights[:, None]
        products = _total(
            self._rotated(rows, spectrum).T @ weighted_y[rows] for rows in self._blocks()
        )
        slopes = (inverses[:, :, None] * products[:, None]).reshape(self.features, -1)

        residuals = np.empty((self.rows, len(l2s), targets))
        least_slack = np.ones(len(l2s))
        for rows in self._blocks(len(l2s) * targets):
            rotated = self._rotated(rows, spectrum)
            leverage = rotated**2 @ inverses * self.weights[rows, None] + self.shares[rows, None]
            slack = np.maximum(1 - leverage, _ROUNDOFF)
            fitted = (rotated @ slopes).reshape(-1, len(l2s), targets)
            residuals[rows] = (self.y[rows, None] - fitted) / slack[:, :, None]
            least_slack = np.minimum(least_slack, slack.min(axis=0))
        return _Batch(residuals, (_ROUNDOFF + spectrum.error(l2s)) / least_slack)


class _Wide(_Problem):
    def __init__(self, X: Matrix, y: Array, weights: Array, intercept: bool) -> None:
        super().__init__(X.tocsc() if scipy.sparse.issparse(X) else X, y, weights, intercept)
        # The intercept fits the direction of the roots freely, so work in all the others.
        self.basis = scipy.linalg.qr(self.roots)[0][:, 1:] if intercept else np.eye(self.rows)

    def _weighted(self) -> Iterator[Array]:
        for columns in _slices(self.features, self.rows):
            block = _dense(self.X[:, columns])
            yield (block - self.shares @ block) * self.roots

    def quick_spectrum(self) -> _Spectrum:
        if self.sparse:
            weighted = self.weighted_sparse()
            gram = (weighted @ weighted.T).toarray()
        else:
            gram = _total(block @ block.T for block in self._weighted())
        return _from_gram(self.basis.T @ gram @ self.basis, np.abs(gram).sum(axis=0).max())

    def careful_spectrum(self) -> _Spectrum:
        blocks = (block.T @ self.basis for block in self._weighted())
        return _from_blocks(blocks, self.basis.shape[1])

    def solve(self, spectrum: _Spectrum, l2s: Array) -> _Batch:
        vectors = self.basis @ spectrum.vectors
        inverses = 1 / (spectrum.values[:, None] + l2s)
        products = vectors.T @ (self.y * self.roots)
        duals = np.tensordot(vectors, inverses[:, :, None] * products[:, None], axes=1)
        diagonals = vectors**2 @ inverses
        residuals = duals / (diagonals * self.roots)[:, :, None]
        condition = np.sqrt(spectrum.values.max() * inverses.max(axis=0))
        return _Batch(residuals, _ROUNDOFF * condition + spectrum.error(l2s))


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
    kind = _Tall if rows - intercept > features else _Wide
    problem = kind(X, y, weights, intercept)
    spectrum = problem.quick_spectrum()
    doubtful: list[float] = []
    step = max(1, _BATCH_CELLS // y.size)
    for start in range(0, len(l2s), step):
        some = l2s[start : start + step]
        batch = problem.solve(spectrum, some)
        if spectrum.blur and batch.errors.max() > _GRAM_ERROR:
            spectrum = problem.careful_spectrum()
            batch = problem.solve(spectrum, some)
        doubtful.extend(some[batch.errors > _WORST_ERROR])
        yield from batch.residuals.swapaxes(0, 1)
    if doubtful:
        warn(
            f"With alphas of {max(doubtful):g} or less, the leave-one-out errors may have under "
            "six digits. Scale the features, use larger alphas, or pass cv=5.",
            AccuracyWarning,
        )
