"""A fitted model: a design, and the typed parts that its solver found.

Each solver returns a result of its own kind, in which only ``theta`` need be cheap. `compose`
turns any of them into a `Model`, which is all that inference, predictions and files see.
"""

from dataclasses import dataclass, fields, replace
from typing import TypeAlias

from ._effects.result import Absorbed, AbsorbedEffects
from ._iv.result import FirstStageResult, TwoStage
from ._losses.result import LossFit, Minimum
from ._moments.parts import Covariance, FittedConstraints, PointEstimates, RobustCovariance
from ._problem.losses import SQUARED, Loss
from ._search.result import SearchResult
from ._solvers.descent.descended import Descended, Descent
from ._solvers.direct.outcome import Outcome
from ._solvers.direct.small import Packed
from ._source.design import Design
from ._types import Array


@dataclass(frozen=True, eq=False)
class Model:
    """A part that the fit does not have is None."""

    design: Design
    solver: str
    kept: int  # the rows that count
    estimates: PointEstimates
    covariance: Covariance | None = None  # from any direct solver
    constraints: FittedConstraints | None = None
    robust: RobustCovariance | None = None
    descent: Descent | None = None
    search: SearchResult | None = None
    effects: AbsorbedEffects | None = None
    first_stage: FirstStageResult | None = None
    loss: Loss = SQUARED  # gives inference its scores, and predictions their link
    minimum: Minimum | None = None  # for any other loss

    @property
    def theta(self) -> Array:
        return self.estimates.theta

    @property
    def errors(self) -> str:
        """The kind of standard errors."""
        return "classical" if self.robust is None else self.robust.kind

    @property
    def null_vector(self) -> Array | None:
        """Slopes that change no fitted value, if features are redundant."""
        return None if self.covariance is None else self.covariance.null_vector

    def raised_by(self, base: float) -> "Model":
        """With that added to the intercept."""
        theta = self.theta.copy()
        theta[0] += base
        estimates = replace(self.estimates, theta=theta, level=self.estimates.level + base)
        return replace(self, estimates=estimates)

    def for_saving(self) -> "Model":
        """Without what would give a row of the data away."""
        if self.effects is None:
            return self
        return replace(self, effects=self.effects.without_singletons(self.null_vector))


Result: TypeAlias = Outcome | Packed | Descended | Absorbed | TwoStage | LossFit | Model


def compose(design: Design, result: Result, loss: Loss = SQUARED) -> Model:
    """A `Model` keeps the loss that it has."""
    if isinstance(result, Model):
        return result if result.design is design else replace(result, design=design)
    if isinstance(result, LossFit):
        parts = {part.name: getattr(result, part.name) for part in fields(result)}
        return Model(design, loss=loss, **parts)
    if isinstance(result, Descended):
        estimates, descent = result.parts()
        return Model(design, result.solver, result.kept, estimates, descent=descent, loss=loss)
    direct = result.direct if isinstance(result, (Absorbed, TwoStage)) else result.parts()
    return Model(
        design,
        result.solver,
        result.kept,
        direct.estimates,
        direct.covariance,
        direct.constraints,
        effects=result.effects if isinstance(result, (Absorbed, TwoStage)) else None,
        first_stage=result.first_stage if isinstance(result, TwoStage) else None,
        loss=loss,
    )
