"""What a fit with instruments keeps of its first stage, and what it says of them.

Shapes are in ``k`` targets, ``d`` endogenous and ``r`` independent features, ``q`` instruments,
``v`` useful ones, ``t`` those and the independent exogenous features, and ``j`` features and
instruments together. Of the first stage's residuals, ``c`` are independent.
"""

from dataclasses import dataclass, field

import numpy as np

from .._effects.result import AbsorbedEffects
from .._errors import AccuracyWarning, WeakInstrumentWarning, listing, warn
from .._frozen import BY_TARGET
from .._moments.parts import DirectParts
from .._moments.promise import Verdict
from .._source.design import Design
from .._types import Array

WEAK = 10  # Staiger and Stock's rule of thumb for the first stage's F
_SINGULAR = (
    "the robust covariance of the instruments' slopes is not positive definite, as happens with "
    "no more clusters than instruments, with few clusters in one of two ways, with long lags, or "
    "with an instrument that depends on one row or cluster"
)


@dataclass(frozen=True, eq=False)
class AuxiliaryRegressions:
    """What robust tests need beside the rows. Each endogenous feature is given the others."""

    whitener: Array  # (t, j): its last rows give the whitened instruments
    slopes: Array  # (v, d): of the endogenous features, on those
    combinations: Array  # (d, j): that give the first stage's residuals
    residual_norm: Array  # (d,)
    residual_slopes: Array = field(metadata=BY_TARGET)  # (v, k): of the fit's residuals, likewise


@dataclass(frozen=True, eq=False)
class ControlFunction:
    """The regression of y on the features and on the first stage's residuals."""

    f: Array = field(metadata=BY_TARGET)  # (k,): Wu and Hausman's classical test of the second
    whitener: Array  # (r + c, j): its last rows give what those add to the features
    slopes: Array = field(metadata=BY_TARGET)  # (c, k): of y, on those rows
    explained: Array = field(metadata=BY_TARGET)  # (j, k): what its slopes add to the fit's
    residual_norm: Array = field(metadata=BY_TARGET)  # (k,)


@dataclass(frozen=True, eq=False)
class RobustTests:
    """The tests of the instruments, with the fit's robust kind of errors."""

    f: Array  # (d,)
    sargan: Array  # (k,): Hansen's J
    sargan_scale: float | None = None  # in place of the classical one
    wu_hausman: Array | None = None  # (k,), unless a file lacks it


@dataclass(frozen=True, eq=False)
class FirstStageResult:
    f: Array  # (d,): the classical, conditional F tests
    sargan: Array = field(metadata=BY_TARGET)  # (k,)
    sargan_df: int
    explained_norm: Array = field(metadata=BY_TARGET)  # (k,): of the second stage's fitted values
    instrument_centre: Array  # (q,)
    projector: Array  # (r, j): turns centred features and instruments into whitened fitted features
    auxiliary: AuxiliaryRegressions | None = field(metadata=BY_TARGET)  # a file may lack them
    sargan_scale: float | None = None  # for its p value: the part of the noise that effects leave
    robust: RobustTests | None = None
    control: ControlFunction | None = field(default=None, metadata=BY_TARGET)  # a file may lack it

    @property
    def tests(self) -> "FirstStageResult | RobustTests":
        """Those with the fit's own kind of errors."""
        return self.robust or self

    def f_by_name(self, design: Design) -> dict[str, float]:
        assert design.instruments is not None
        names = [design.layout.names[j] for j in design.instruments.endogenous]
        return dict(zip(names, self.tests.f.tolist(), strict=True))

    def sargan_pvalues(self) -> Array:
        from scipy.special import chdtrc

        scale = self.tests.sargan_scale or self.sargan_scale or 1.0
        return chdtrc(self.sargan_df, self.tests.sargan * scale)

    @property
    def wu_hausman(self) -> Array:
        if self.control is None:
            return np.full_like(self.sargan, np.nan)
        robust = None if self.robust is None else self.robust.wu_hausman
        return self.control.f if robust is None else robust

    @property
    def wu_hausman_df(self) -> int:
        return len(self.f if self.control is None else self.control.slopes)

    def singular_tests(self) -> tuple[Array, Array, Array]:
        """Mark the F tests, Sargan's and Wu-Hausman's whose robust covariance is singular."""
        tried = self.auxiliary is not None
        return (
            np.isnan(self.tests.f) & ~np.isnan(self.f) & tried,
            np.isnan(self.tests.sargan) & ~np.isnan(self.sargan) & tried,
            np.isnan(self.wu_hausman) & ~np.isnan(self.control.f if self.control else np.nan),
        )

    def figures(self, design: Design) -> dict[str, Array]:
        """For the head of a summary, with an entry for each target."""
        shown = {}
        for name, f in self.f_by_name(design).items():
            label = name if name.isprintable() else repr(name)
            shown[f"first-stage F ({label})"] = np.full_like(self.sargan, f)
        return shown | {"Sargan": self.tests.sargan, "Sargan p": self.sargan_pvalues()}

    def _why_no_wu_hausman(self, freedom: int) -> str:
        if self.control is None:
            return "the file lacks it. Fit again"
        if not self.wu_hausman_df:
            return "the instruments predict the endogenous features exactly"
        if freedom <= self.wu_hausman_df:
            return "its regression has no residual degrees of freedom"
        return "the residuals are all 0"

    def notes(self, freedom: int, is_robust: bool, t: int) -> list[str]:
        """Why a figure is NaN, for one target's summary. ``freedom`` is the fit's residuals'."""
        lines = ["AIC and BIC are NaN: a fit with instruments maximises no likelihood."]
        if self.auxiliary is None and (is_robust or len(self.f) != 1):
            lines.append(
                "The file lacks what robust or conditional tests of the instruments need. Any that "
                "are not NaN are classical, and judge each feature alone. Fit again."
            )
        singular_f, singular_sargan, singular_wu_hausman = self.singular_tests()
        if np.isnan(self.wu_hausman[t]):
            cause = _SINGULAR if singular_wu_hausman[t] else self._why_no_wu_hausman(freedom)
            lines.append(f"Wu-Hausman is NaN: {cause}.")
        if freedom <= self.sargan_df:
            cause = "that stage has no residual degrees of freedom"
            return [*lines, f"The first stage's F and Sargan are NaN: {cause}."]
        if np.isnan(self.f).any():
            lines.append("A first-stage F is NaN: its feature is redundant.")
        if singular_f.any():
            lines.append(f"A first-stage F is NaN: {_SINGULAR}.")
        if not self.sargan_df:
            lines.append("Sargan is NaN: it needs more instruments than endogenous features.")
        elif np.isnan(self.sargan[t]):
            lines.append("Sargan is NaN: the residuals are all 0.")
        elif singular_sargan[t]:
            lines.append(f"Sargan is NaN: {_SINGULAR}.")
        return lines


@dataclass(frozen=True, eq=False)
class TwoStage:
    """What two-stage least squares found, before anything is said about it."""

    direct: DirectParts = field(metadata=BY_TARGET)  # the second stage's, with the real residuals
    first_stage: FirstStageResult = field(metadata=BY_TARGET)
    kept: int  # rows
    verdict: Verdict
    tied: Array  # the regressors in the second stage's dependencies
    dropped: Array
    redundant_instruments: Array  # places among the instruments
    unidentified: bool  # whether the fitted features have dependencies that the real ones lack
    copied: Array  # the endogenous features that the instruments predict exactly
    copies_target: bool  # whether the instruments explain all of a target, as the features do not
    effects: AbsorbedEffects | None = field(default=None, metadata=BY_TARGET)

    solver = "two_stage_least_squares"

    @property
    def theta(self) -> Array:
        return self.direct.theta


def warn_of_instruments(design: Design, first_stage: FirstStageResult | None) -> None:
    """Of weak ones, and of tests that the fit's kind of errors cannot give."""
    if first_stage is None:
        return
    strengths = first_stage.f_by_name(design)
    weak = {name: f for name, f in strengths.items() if f < WEAK}
    if weak:
        kind = "robust " * (first_stage.robust is not None) + "conditional " * (len(strengths) > 1)
        cure = "Find stronger instruments, or leave out the weakest."
        if len(strengths) > 1:
            cure = "Each endogenous feature needs an instrument that moves it apart from the rest."
        warn(
            f"The instruments are weak for {listing(list(weak))}: the first stage's {kind}F is "
            f"{'as low as ' * (len(weak) > 1)}{min(weak.values()):.3g}, under {WEAK}. The slopes "
            f"may be biased and their tests misleading. {cure}",
            WeakInstrumentWarning,
        )
    tests = zip(
        ("first_stage_f", "sargan", "wu_hausman"), first_stage.singular_tests(), strict=True
    )
    lost = [name for name, singular in tests if singular.any()]
    if lost:
        warn(
            f"The instruments cannot be judged by {' or '.join(lost)}, which is NaN: {_SINGULAR}. "
            "Use fewer instruments, more clusters, one way of clustering, or shorter lags.",
            AccuracyWarning,
        )
