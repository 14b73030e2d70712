"""Solve one set of moments for many ridge penalties, from one eigendecomposition.

With ``G`` the features' centred products and ``D`` their penalties at ``l2 = 1``, the directions
``W`` make ``W.T @ G @ W`` diagonal and ``W.T @ D @ W`` the identity. So they diagonalise
``G + l2 D`` for every ``l2``. Mixed column scales blur the small eigenvalues, so that only gives
an approximate inverse, whose fault is measured and then removed by refinement.
"""

from typing import NamedTuple

import numpy as np

from .._moments.moments import Moments
from .._moments.promise import FLOAT_ROUNDOFF, PROMISE, RESIDUAL_PROMISE
from .._problem.options import Options
from .._solvers.direct.lapack import describe_columns
from .._types import Array

_WORST_CONTRACTION = 0.02  # the share of the error that a step of refinement may leave
_NEGLIGIBLE = 1e-18


class Path(NamedTuple):
    slopes: Array  # (penalties, targets, features)
    vouched: Array  # marks the penalties whose slopes keep the promise


class Spectrum:
    """Moments that are ready to be solved for any penalties."""

    def __init__(self, moments: Moments, options: Options) -> None:
        n = moments.features
        self.system = moments.centred(options.intercept)
        spread = self.system.diagonal()
        self.columns = describe_columns(moments, options._replace(l2=0.0), spread, FLOAT_ROUNDOFF)
        at_one = describe_columns(moments, options._replace(l2=1.0), spread, FLOAT_ROUNDOFF)
        self.penalty = at_one.penalty[:n]
        # Penalties for columns of extreme size need other scales, and some columns have none.
        self.usable = bool((moments.coordinates.scale == 1).all() and (self.penalty > 0).all())
        if self.usable:
            with np.errstate(all="ignore"):
                self._decompose(self.system[:n, :n])

    def _decompose(self, gram: Array) -> None:
        roots = np.sqrt(self.penalty)
        scaled = gram / roots / roots[:, None]
        # With the largest columns first, LAPACK keeps most digits of the small eigenvalues.
        order = np.argsort(-scaled.diagonal())
        try:
            self.values, vectors = np.linalg.eigh(scaled[order[:, None], order])
        except np.linalg.LinAlgError:
            self.usable = False
            return
        self.directions = vectors[np.argsort(order)] / roots[:, None]
        faults = self.directions.T @ gram @ self.directions - np.diag(self.values)
        self.squared_faults = faults**2

    def _refined(self, l2s: Array, inverses: Array, steps: int) -> Array:
        n = len(self.penalty)
        right = self.system[n:, :n]
        penalties = l2s[:, None, None] * self.penalty

        def times(stack: Array, matrix: Array) -> Array:
            return (stack.reshape(-1, n) @ matrix).reshape(stack.shape)

        slopes = times(right @ self.directions * inverses[:, None], self.directions.T)
        for _ in range(steps):
            left_over = right - times(slopes, self.system[:n, :n]) - penalties * slopes
            along = times(left_over, self.directions) * inverses[:, None]
            slopes += times(along, self.directions.T)
        slopes[..., ~self.system[:n].any(axis=1)] = 0.0  # of constants, exactly
        return slopes

    def _keeps_promise(self, l2s: Array, inverses: Array, slopes: Array) -> Array:
        """The estimates of `direct/lapack.py`, for all the penalties at once."""
        n = len(self.penalty)
        columns = self.columns
        penalties = l2s[:, None] * self.penalty
        feature_errors = columns.error[:n] + penalties * FLOAT_ROUNDOFF / 4
        variances = inverses @ (self.directions**2).T
        growth = variances @ columns.spread[:n]
        noise = (variances * feature_errors).sum(axis=1)
        independent = variances @ columns.floor[:n] < 1

        squares = slopes**2
        errors = columns.error[n:] + np.einsum("pkj,pj->pk", squares, feature_errors)
        sizes = np.maximum(squares @ columns.spread[:n], columns.spread[n:])
        relative_error = np.where(errors > 0, errors / sizes, errors).sum(axis=1)
        accurate = np.sqrt(relative_error * growth * noise) < PROMISE

        explained = np.einsum("pkj,kj->pk", slopes, self.system[n:, :n])
        paid = np.einsum("pkj,pj->pk", squares, penalties)
        residuals = self.system.diagonal()[n:] - explained - paid
        uncancelled = (errors <= RESIDUAL_PROMISE * residuals).all(axis=1)
        return independent & accurate & uncancelled

    def solve(self, l2s: Array) -> Path:
        """Only for a spectrum that is `usable`."""
        with np.errstate(all="ignore"):  # what is not finite is not vouched for
            inverses = 1 / (self.values + l2s[:, None])
            contractions = np.sqrt((inverses @ self.squared_faults * inverses).sum(axis=1))
            converges = (inverses > 0).all(axis=1) & (contractions < _WORST_CONTRACTION)
            slowest = contractions[converges].max(initial=_NEGLIGIBLE)
            steps = max(1, int(np.log(_NEGLIGIBLE) / np.log(slowest)))
            slopes = self._refined(l2s, inverses, steps)
            return Path(slopes, converges & self._keeps_promise(l2s, inverses, slopes))
