"""What the solver of any loss but the squared one finds."""

from dataclasses import dataclass, field

from .._effects.result import AbsorbedEffects
from .._frozen import BY_TARGET
from .._moments.parts import Covariance, FittedConstraints, PointEstimates, RobustCovariance
from .._types import Array


@dataclass(frozen=True, eq=False)
class Minimum:
    """The loss at the solution, without any penalty. Each array is of shape (k,)."""

    deviance: Array = field(metadata=BY_TARGET)  # the rows' `deviance`s, weighted and summed
    null_deviance: Array = field(metadata=BY_TARGET)  # with only any intercept and offset
    log_likelihood: Array = field(metadata=BY_TARGET)  # NaN if the loss is no likelihood
    scale: Array = field(metadata=BY_TARGET)  # Huber's; 1 for a likelihood; NaN for a quantile
    # The root of the dispersion, which stands in for the covariance's own sigma. Huber's is that
    # of statsmodels' RLM, and the others' is 1.
    sigma: Array = field(metadata=BY_TARGET)
    separated: int = 0  # the rows that are predicted perfectly, and so left out of `kept`


@dataclass(frozen=True, eq=False)
class LossFit:
    """``estimates.r2`` is the share of the null deviance that is explained."""

    solver: str
    kept: int  # the observations that count
    estimates: PointEstimates
    minimum: Minimum
    covariance: Covariance | None = None
    constraints: FittedConstraints | None = None
    robust: RobustCovariance | None = None
    effects: AbsorbedEffects | None = None

    @property
    def theta(self) -> Array:
        return self.estimates.theta
