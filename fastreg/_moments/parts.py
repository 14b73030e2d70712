"""The parts that a linear fit's result is composed of, in the user's units.

Shapes are in ``p`` parameters, ``n`` features, ``k`` targets, ``r`` independent features, and
``u``, which is ``r`` and any intercept. A feature's own part is in its folder's result.py.
"""

from dataclasses import dataclass, field

import numpy as np

from .._frozen import BY_TARGET
from .._problem.options import Constraints
from .._types import Array


@dataclass(frozen=True, eq=False)
class PointEstimates:
    """Predictions are ``level + (x - centre) @ slopes``, which keeps large offsets' digits."""

    theta: Array = field(metadata=BY_TARGET)  # (p, k): any intercept, and then the slopes
    centre: Array  # (n,)
    level: Array = field(metadata=BY_TARGET)  # (k,): the prediction at the centre
    cost: Array = field(metadata=BY_TARGET)  # (k,)
    r2: Array = field(metadata=BY_TARGET)  # (k,)

    @property
    def slopes(self) -> Array:
        """Of shape (n, k)."""
        return self.theta[len(self.theta) - len(self.centre) :]


def unit_rows(combinations: Array) -> tuple[Array, Array]:
    """Rows over their sizes, and those, since the squares of extreme units would overflow."""
    size = np.abs(combinations).max(axis=1, keepdims=True, initial=1e-300)
    return combinations / size, size


def classical_errors(combinations: Array, sigma: Array) -> Array:
    """For each row, which combines the whitened parameters, and each target."""
    unit, size = unit_rows(combinations)
    return np.sqrt((unit * unit).sum(axis=1, keepdims=True)) * size * sigma


@dataclass(frozen=True, eq=False)
class Covariance:
    """The classical covariance, as a factor: the slopes' is ``sigma**2 * whitener.T @ whitener``.

    With effects it is of what they leave, and with instruments of the features as the first stage
    fits them. Norms are the roots of weighted sums of squares, which could overflow.
    """

    rank: int
    regularised: bool  # by a penalty or a constraint, under which that formula does not hold
    weight: float  # of all the rows
    log_weight: float  # the sum of the weights' logarithms
    residual_norm: Array = field(metadata=BY_TARGET)  # (k,)
    target_norm: Array = field(metadata=BY_TARGET)  # (k,): about the mean, with an intercept
    identified: Array  # (p,): marks the parameters that the rows determine
    whitener: Array  # (r, n): its rows turn centred features into orthonormal ones
    whitened_centre: Array  # (r,): the whitener times the centre, which float64 could not recompute
    centre_rounding: Array | None = None  # (n,): the means less the centre, if those are large
    null_vector: Array | None = None  # (n,): slopes that change no fitted value, if any do not

    def freedom(self, count: int) -> int:
        """Of the residuals of so many rows. Sets of effects can be counted too often."""
        return max(count - self.rank, 0)

    def sigma(self, count: int) -> Array:
        return self.residual_norm / (self.freedom(count) ** 0.5 or np.nan)

    def gives_errors(self, count: int) -> bool:
        return count > self.rank and not self.regularised

    def factor(self, intercept: bool) -> Array:
        """Of shape (u, p): each parameter, a column, as a combination of the whitened ones."""
        if not intercept:
            return self.whitener
        factor = np.zeros((len(self.whitener) + 1, self.whitener.shape[1] + 1))
        factor[0, 0] = self.weight**-0.5
        factor[1:, 0] = -self.whitened_centre
        factor[1:, 1:] = self.whitener
        return factor

    def stderr(self, intercept: bool, count: int) -> Array:
        """Of shape (p, k), and NaN where there is none."""
        if not self.gives_errors(count):
            return np.full((len(self.identified), len(self.residual_norm)), np.nan)
        errors = classical_errors(self.factor(intercept).T, self.sigma(count))
        return np.where(self.identified[:, None], errors, np.nan)


@dataclass(frozen=True, eq=False)
class RobustCovariance:
    """A sandwich. Its bread is the classical covariance's factor."""

    kind: str  # as `Fit.robust` names it
    meat: Array  # (k, u, u): the covariance of the whitened parameters, over sigma squared
    t_freedom: float | None  # of the t distribution for tests, or None for the normal one
    f_freedom: float  # of the F test's denominator, or NaN if that is unknown
    expected_meat: Array | None = None  # (u, u): under independent noise, if far from the identity
    whitened_slopes: Array | None = None  # (r, k): for the F test, where redundancy hides them
    # Each (p,), and NaN but for the coefficients that rest on a few clusters or rows.
    satterthwaite_freedom: Array | None = None
    variance_ratio: Array | None = None  # the robust variance's expectation, over the true one
    clusters: tuple[tuple[str, int], ...] = ()  # each way's name, or "", and how many it has


@dataclass(frozen=True, eq=False)
class FittedConstraints:
    """The l1 penalty, the bounds and the sum of the slopes, as they were asked for."""

    l1: Array  # (n,)
    low: Array  # (n,)
    high: Array  # (n,)
    sum_to: float | None

    @staticmethod
    def of(asked: Constraints, features: int) -> "FittedConstraints":
        low, high = asked.bounds_for(features)
        return FittedConstraints(asked.l1_for(features), low.copy(), high.copy(), asked.sum_to)

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite([self.low, self.high]).any())


@dataclass(frozen=True, eq=False)
class DirectParts:
    """What every direct solver finds."""

    estimates: PointEstimates = field(metadata=BY_TARGET)
    covariance: Covariance = field(metadata=BY_TARGET)
    constraints: FittedConstraints | None = None

    @property
    def theta(self) -> Array:
        return self.estimates.theta

    @property
    def solver(self) -> str:
        return "normal_equation" if self.constraints is None else "active_set"

    def parts(self) -> "DirectParts":
        """They stand wherever a solution does that has yet to work its parts out."""
        return self
