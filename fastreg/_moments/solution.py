"""A direct solver's answer, in the coordinates of the moments that it came from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._problem.options import Options
from .._types import Array
from .moments import Moments
from .parts import Covariance, DirectParts, FittedConstraints, PointEstimates
from .promise import Verdict
from .sums import Plane

_FAR_CENTRE = 1e5  # in deviations from 0, past which its rounding starts to show in intervals


def generic(length: int) -> Array:
    """Fixed numbers near 1 in size, which no data's structure is aligned with."""
    return np.sin(np.arange(1.0, length + 1) ** 2)


class InverseFactor(NamedTuple):
    """``rows.T * inverses @ rows`` inverts the features' penalised products.

    Row q of the lower triangle subtracts from feature q what those before it explain. For a
    redundant feature that leaves nothing, and its inverse is 0.
    """

    triangle: Array | Callable[[], Array]  # the rows, or what makes them when they are needed
    inverses: Array
    whitened_centre: Array  # unscaled: the rows times the centre, which float64 could not recompute
    floors: Array  # a feature's sum of squares under this is zero
    order: Array | None = None  # of the features here, if not their own

    @property
    def rows(self) -> Array:
        return self.triangle() if callable(self.triangle) else self.triangle

    def _in_own_order(self, values: Array) -> Array:
        return values if self.order is None else values[..., np.argsort(self.order)]

    @property
    def redundant(self) -> Array:
        return self._in_own_order(self.inverses == 0)

    @property
    def variances(self) -> Array:
        """The diagonal of the inverse."""
        return self._in_own_order(self.inverses @ np.tril(self.rows) ** 2)

    def whitener(self) -> tuple[Array, Array]:
        """Rows that make the centred features orthonormal, and their products with the centre."""
        kept = np.flatnonzero(self.inverses)
        roots = np.sqrt(self.inverses[kept])
        whitener = np.tril(self.rows)[kept]
        whitener *= roots[:, None]
        return self._in_own_order(whitener), self.whitened_centre[kept] * roots

    def null_vector(self, weight: float) -> Array:
        """Slopes that change no fitted value, scaled so that rounding changes them by about 1."""
        dependencies = np.tril(self.rows)[self.inverses == 0]
        roundings = np.sqrt(dependencies**2 @ self.floors / weight)
        return self._in_own_order(generic(len(roundings)) / roundings @ dependencies)


@dataclass(slots=True)
class Solution:
    """Arrays have an axis over the k targets, or the n features, or both in that order."""

    moments: Moments
    options: Options
    factor: InverseFactor
    slopes: Array
    intercepts: Array
    centre: Array  # the features' means, or zeros without an intercept
    penalties: Array  # each slope's l2, after any standardising
    penalty_paid: Array
    spread: Array  # the targets' sums of squares about their own centre
    residual: Array  # the residual sums of squares
    residual_error: Array
    tied: Array  # marks the features that are part of a dependency
    intercept_tied: bool
    error: float  # an estimate, as the promise measures it
    verdict: Verdict
    extended: bool  # whether it was eliminated in double-double
    refined: bool = False

    @property
    def precision_level(self) -> str:
        if self.moments.extended:
            return "extended"
        return "refined" if self.refined else "mixed" if self.moments.mixed else "float64"

    @property
    def theta(self) -> Array:
        """In the user's units, of shape (p, k)."""
        n = self.moments.features
        theta = np.empty((n + 1, len(self.slopes)))
        theta[0] = self.intercepts
        theta[1:] = self.slopes.T
        scale = self.moments.coordinates.scale
        if scale.tolist().count(1.0) < len(scale):
            powers = np.frexp(scale)[1]
            theta = np.ldexp(theta, np.append(1, powers[:n])[:, None] - powers[n:-1])
        return theta if self.options.intercept else theta[1:]

    def plane_about(self, shift: Array) -> Plane:
        """The fit, for rows with another shift."""
        moments = self.moments
        gaps = -shift[:-1]
        if self.options.intercept:
            gaps = moments.coordinates.shift[:-1] - shift[:-1] + moments.offsets
        n = moments.features
        return Plane(self.slopes, gaps[n:] - np.einsum("kj,j", self.slopes, gaps[:n]))

    def _identified(self) -> Array:
        if self.options.collinear == "drop" and not self.options.constraints:
            identified = np.append(True, ~self.factor.redundant)
        else:
            identified = np.append(not self.intercept_tied, self.tied == 0)
        return identified if self.options.intercept else identified[1:]

    @property
    def solver(self) -> str:
        return "active_set" if self.options.constraints else "normal_equation"

    def _estimates(self) -> PointEstimates:
        moments = self.moments
        n = moments.features
        shift, scale = moments.coordinates
        target_scale = scale[n:-1]
        # The prediction at the centre as float64 rounds it, which is not quite the mean.
        about_centre = np.append(self.centre, shift[n:] * self.options.intercept)
        levels = self.plane_about(about_centre).levels + about_centre[n:-1]
        cost = (self.residual + self.penalty_paid) / (2 * moments.weight)
        return PointEstimates(
            theta=self.theta,
            centre=self.centre / scale[:n],
            level=levels / target_scale,
            cost=cost / target_scale / target_scale,
            r2=np.where(self.spread > 0, 1 - self.residual / self.spread, np.nan),
        )

    def _covariance(self) -> Covariance:
        moments = self.moments
        options = self.options
        n = moments.features
        scale = moments.coordinates.scale
        root_scale = scale[-1] ** 0.5  # of the weights
        whitener, centre = (
            (np.zeros((0, n)), np.zeros(0)) if options.ridge else self.factor.whitener()
        )
        rounding = None
        if options.intercept and np.abs(centre).sum() * moments.weight**0.5 > _FAR_CENTRE:
            rounding = (moments.precise_means()[:n] - self.centre).rounded() / scale[:n]
        constrained = bool(options.constraints)
        free = (self.slopes != 0).any(axis=0) if constrained else self.factor.inverses
        rank = min(int(np.count_nonzero(free)) + options.intercept, moments.count)
        null_vector = None
        redundant = not constrained and self.verdict & Verdict.REDUNDANT
        if redundant and (options.ridge or rank < moments.count):
            null_vector = self.factor.null_vector(moments.weight) * scale[:n]
        return Covariance(
            rank=rank,
            regularised=constrained or options.ridge,
            weight=moments.weight / scale[-1],
            log_weight=moments.log_weight,
            residual_norm=np.sqrt(self.residual) / root_scale / scale[n:-1],
            target_norm=np.sqrt(self.spread) / root_scale / scale[n:-1],
            identified=self._identified(),
            whitener=whitener * (scale[:n] * root_scale),
            whitened_centre=centre * root_scale,
            centre_rounding=rounding,
            null_vector=null_vector,
        )

    def parts(self) -> DirectParts:
        """All that a fit keeps, in the user's units."""
        asked = self.options.constraints
        constraints = FittedConstraints.of(asked, self.moments.features) if asked else None
        with np.errstate(all="ignore"):
            return DirectParts(self._estimates(), self._covariance(), constraints)
