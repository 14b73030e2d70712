"""A direct solver's answer, in the coordinates of the moments that it came from."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._problem.options import Options
from .._types import Array, Record
from .moments import Moments
from .promise import Verdict
from .sums import Plane

_FAR_CENTRE = 1e5  # in deviations from 0, past which its rounding starts to show in intervals


def generic(length: int) -> Array:
    """Fixed numbers near 1 in size, which no data's structure is aligned with."""
    return np.sin(np.arange(1.0, length + 1) ** 2)


class Factor(NamedTuple):
    """``rows.T * inverses @ rows`` inverts the features' penalised products.

    Row q of the lower triangle subtracts from feature q what those before it explain. For a
    redundant feature that leaves nothing, and its inverse is 0.
    """

    rows: Array
    inverses: Array
    levers: Array  # the rows times the centre, which float64 could not recompute
    floors: Array  # a feature's sum of squares under this is zero
    order: Array | None = None  # of the features here, if not their own

    def _in_own_order(self, values: Array) -> Array:
        return values if self.order is None else values[..., np.argsort(self.order)]

    @property
    def redundant(self) -> Array:
        return self._in_own_order(self.inverses == 0)

    def whitener(self) -> tuple[Array, Array]:
        """Rows that make the centred features orthonormal, and their products with the centre."""
        kept = np.flatnonzero(self.inverses)
        roots = np.sqrt(self.inverses[kept])
        whitener = np.tril(self.rows)[kept]
        whitener *= roots[:, None]
        return self._in_own_order(whitener), self.levers[kept] * roots

    def blind_direction(self, weight: float) -> Array:
        """Slopes that change no fitted value, scaled so that rounding changes them by about 1."""
        dependencies = np.tril(self.rows)[self.inverses == 0]
        roundings = np.sqrt(dependencies**2 @ self.floors / weight)
        return self._in_own_order(generic(len(roundings)) / roundings @ dependencies)


@dataclass(slots=True)
class Solution:
    """Arrays have an axis over the k targets, or the n features, or both in that order."""

    moments: Moments
    options: Options
    factor: Factor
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
    def rung(self) -> str:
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
        if self.options.collinear == "drop" and not self.options.limited:
            identified = np.append(True, ~self.factor.redundant)
        else:
            identified = np.append(not self.intercept_tied, self.tied == 0)
        return identified if self.options.intercept else identified[1:]

    def record(self) -> Record:
        """All that a `Fit` keeps, in the user's units."""
        moments = self.moments
        options = self.options
        n = moments.features
        scale = moments.coordinates.scale
        feature_scale = scale[:n]
        target_scale = scale[n:-1]
        root_scale = scale[-1] ** 0.5  # of the weights
        whitener, lever = (
            (np.zeros((0, n)), np.zeros(0)) if options.ridge else self.factor.whitener()
        )
        rank = min(int(np.count_nonzero(self.factor.inverses)) + options.intercept, moments.count)
        # The prediction at the centre as float64 rounds it, which is not quite the mean.
        about_centre = np.append(self.centre, moments.coordinates.shift[n:] * options.intercept)
        levels = self.plane_about(about_centre).levels + about_centre[n:-1]
        with np.errstate(all="ignore"):
            cost = (self.residual + self.penalty_paid) / (2 * moments.weight)
            record = {
                "theta": self.theta,
                "centre": self.centre / feature_scale,
                "level": levels / target_scale,
                "cost": cost / target_scale / target_scale,
                "r2": np.where(self.spread > 0, 1 - self.residual / self.spread, np.nan),
                "rank": rank,
                "ridge": options.ridge,
                "weight": moments.weight / scale[-1],
                "log_weight": moments.log_weight,
                "residual": np.sqrt(self.residual) / root_scale / target_scale,
                "spread": np.sqrt(self.spread) / root_scale / target_scale,
                "identified": self._identified(),
                "whitener": whitener * (feature_scale * root_scale),
                "lever": lever * root_scale,
            }
            if options.intercept and np.abs(lever).sum() * moments.weight**0.5 > _FAR_CENTRE:
                rounding = (moments.precise_means()[:n] - self.centre).rounded()
                record["centre_rounding"] = rounding / feature_scale
            if options.limited:  # like ridge, it has no standard errors
                free = (self.slopes != 0).any(axis=0).sum() + options.intercept
                record |= options.limits_record(n) | {
                    "ridge": True,
                    "rank": min(free, moments.count),
                }
            elif self.verdict & Verdict.REDUNDANT and (options.ridge or rank < moments.count):
                record["blind"] = self.factor.blind_direction(moments.weight) * feature_scale
        return record
