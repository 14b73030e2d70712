"""The tests of a fit's instruments, with its robust kind of errors.

Each is a Wald test in an auxiliary regression of the same rows on the features and instruments,
whose covariance is found as any fit's is. Hansen's J has the fit's own residuals, and Wu and
Hausman's are a mixture of those and the first stage's, so both reuse sums where they can.
"""

from dataclasses import replace

import numpy as np

from ..._data.panel import Effects
from ..._effects.passes.engine import Engine
from ..._effects.rows import FittedRows
from ..._iv.result import AuxiliaryRegressions, ControlFunction, FirstStageResult, RobustTests
from ..._model import Model
from ..._moments.parts import Covariance
from ..._types import Array
from .classical import Inference, wald_statistic
from .clusters import Sandwich
from .dependence import Dependence
from .robust import with_robust_errors
from .scores import Scores, kept_weights, recentred
from .shared_scores import SharedScores, Sums

_MOST_CANCELLED = 1e4  # in a mixture of residuals


def _auxiliary(
    inference: Inference, covariance: Covariance, whitener: Array, slopes: Array, level: Array
) -> Inference:
    """Its features are the fit's and then the instruments. It has no first stage of its own."""
    centre, _ = inference.whitening()
    intercept = inference.intercept and not inference.absorbed  # effects span it
    theta = np.pad(slopes, ((int(intercept), len(centre) - len(slopes)), (0, 0)))
    model = replace(
        inference.model,
        design=inference.model.design._replace(intercept=intercept),
        estimates=replace(inference.estimates, theta=theta, centre=centre, level=level),
        covariance=replace(covariance, whitener=whitener, whitened_centre=whitener @ centre),
        robust=None,
        first_stage=None,
    )
    auxiliary = Inference(model)
    auxiliary.follows_fixest = auxiliary.is_auxiliary = True
    return auxiliary


def _wald(auxiliary: Scores, dependence: Dependence, slopes: Array) -> tuple[Array, Sandwich]:
    """Chi-squared for each target, that the last whitened ``slopes`` are zero."""
    auxiliary.inference.whitened_slopes = slopes  # which spares a pass to find them
    model, sandwich = with_robust_errors(auxiliary, dependence)
    robust = Inference(model)
    robust.rounding = np.array(np.nan)  # exact fits never come here
    directions = np.eye(len(robust.basis))[:, -len(slopes) :]
    return wald_statistic(robust, directions, slopes)[0], sandwich


def _needed(whitener: Array, tested: int, dependence: Dependence) -> Array:
    """The other rows give only leverages, and one series' windows cost as much as they are wide."""
    return whitener[-tested:] if dependence.kind == "HAC" and dependence.times is None else whitener


def _with_zero_targets(engine: Engine, fitted: FittedRows, count: int) -> FittedRows:
    """So that a residual can be any combination of the features and instruments."""
    source = fitted.source
    weights = source.weights
    if source.drop:  # a row stays dropped if it was y that it lacked
        weights = kept_weights(source)[:, None]
    source = source.replace(source.inputs, [np.zeros((source.rows, 1))] * count, weights)
    if fitted.effects is None:
        return fitted._replace(source=source)
    levels, whole = fitted.effects
    table = engine.new_table(len(whole), source.columns)
    table[:, : source.features] = whole[:, : source.features]
    return fitted._replace(source=source, effects=Effects(levels, table))


def _first_stage_f(
    scores: Scores,
    classical: FirstStageResult,
    regressions: AuxiliaryRegressions,
    dependence: Dependence,
    sums: Sums,
) -> Array:
    inference, fitted, engine = scores
    f = classical.f.copy()
    some = np.flatnonzero(np.isfinite(f))  # the others have no residuals, whatever the errors
    if not len(some):
        return f
    covariance = replace(
        inference.covariance,
        rank=inference.covariance.rank + classical.sargan_df,
        residual_norm=regressions.residual_norm[some],
    )
    slopes = -regressions.combinations[some].T
    whitener = _needed(regressions.whitener, len(regressions.slopes), dependence)
    first = _auxiliary(inference, covariance, whitener, slopes, np.zeros(len(some)))
    rows = recentred(first, _with_zero_targets(engine, fitted, len(some)))
    own = SharedScores.keeping(Scores(first, rows, engine), sums)
    statistics, _ = _wald(own, dependence, regressions.slopes[:, some])
    f[some] = statistics / (classical.sargan_df + 1)
    return f


def _variance_left(inference: Inference, kind: str, sandwich: Sandwich) -> float:
    """The part of the scores' variance that absorbed effects leave."""
    freedom: float = inference.freedom
    if kind == "cluster":  # as their correction counts it: nested effects take nothing from a sum
        freedom = (inference.count - 1) * (1 + 1 / sandwich.t_freedom) / sandwich.correction
        freedom += sandwich.nested_slopes
    return min(1.0, (freedom + inference.free_slopes + 1) / inference.count)


def _hansen_j(
    scores: Scores,
    classical: FirstStageResult,
    regressions: AuxiliaryRegressions,
    dependence: Dependence,
    sums: Sums,
) -> tuple[Array, float | None]:
    """The test that the residuals have no slope on the instruments that the fit did not use up.

    It is the least value of the two-step GMM objective, and has no small-sample correction.
    With effects, the second value scales it for its p value.
    """
    inference, fitted, engine = scores
    untestable = np.isnan(classical.sargan)
    if untestable.all():
        return classical.sargan, None
    used = regressions.slopes
    axes = np.linalg.svd(used / np.abs(used).max(axis=0).clip(1e-300))[0]
    spare = axes.T[-classical.sargan_df :]
    whitener = spare @ regressions.whitener[-len(used) :]
    level = inference.estimates.level
    residuals = _auxiliary(inference, inference.covariance, whitener, inference.slopes, level)
    if dependence.kind.startswith("HC"):
        dependence = dependence._replace(kind="HC0")
    auxiliary = SharedScores.keeping(Scores(residuals, fitted, engine), sums)
    statistics, sandwich = _wald(auxiliary, dependence, spare @ regressions.residual_slopes)
    scale = _variance_left(inference, dependence.kind, sandwich) if inference.absorbed else None
    return np.where(untestable, np.nan, statistics * sandwich.correction), scale


def _mixtures(fit: Inference, own: Inference) -> tuple[Array, Array] | None:
    """Wu and Hausman's residuals, as mixtures of the fit's and of the first stage's.

    Each is over its sigma. It is None if some of those are lacking, or if they would cancel.
    """
    first_stage, instruments = fit.model.first_stage, fit.model.design.instruments
    assert first_stage and first_stage.control and first_stage.auxiliary and instruments
    control, regressions = first_stage.control, first_stage.auxiliary
    if not np.isfinite(first_stage.f).all() or len(control.slopes) < len(first_stage.f):
        return None
    endogenous = list(instruments.endogenous)
    sigmas = regressions.residual_norm / np.sqrt(fit.freedom - first_stage.sargan_df)
    residuals = regressions.combinations[:, endogenous].T / sigmas
    sizes = np.abs(residuals).max(axis=1, keepdims=True)
    if np.linalg.cond(residuals / sizes) > _MOST_CANCELLED:
        return None
    parts = np.linalg.solve(residuals / sizes, control.explained[endogenous] / sizes)
    mixtures = np.diag(fit.safe_sigma / own.safe_sigma), -(parts / own.safe_sigma).T
    return mixtures if np.abs(np.hstack(mixtures)).max() < _MOST_CANCELLED else None


def _wu_hausman(
    scores: Scores, control: ControlFunction, dependence: Dependence, sums: tuple[Sums, Sums]
) -> Array:
    """``sums`` are the fit's and the first stage's."""
    inference, fitted, engine = scores
    testable = np.isfinite(control.f)
    if not testable.any():
        return control.f
    added = len(control.slopes)
    covariance = replace(
        inference.covariance,
        rank=inference.covariance.rank + added,
        residual_norm=np.where(testable, control.residual_norm, 1.0),
    )
    slopes = control.explained.copy()
    slopes[: len(inference.slopes)] += inference.slopes
    whitener = _needed(control.whitener, added, dependence)
    own = _auxiliary(inference, covariance, whitener, slopes, inference.estimates.level)
    auxiliary = Scores(own, fitted, engine)
    if all(each.tables for each in sums) and (mixtures := _mixtures(inference, own)):
        auxiliary = SharedScores.mixing(auxiliary, *zip(sums, mixtures, strict=True))
    statistics, _ = _wald(auxiliary, dependence, control.slopes)
    return np.where(testable, statistics / added, control.f)


def with_errors_and_tests(
    scores: Scores, dependence: Dependence, use_t: bool | None
) -> tuple[Model, Sandwich]:
    """As `with_robust_errors`, with any instruments' tests under the same dependence."""
    first_stage = scores.inference.model.first_stage
    if first_stage is None:
        return with_robust_errors(scores, dependence, use_t)
    of_fit, of_first = Sums(), Sums()
    model, sandwich = with_robust_errors(SharedScores.keeping(scores, of_fit), dependence, use_t)
    regressions, control = first_stage.auxiliary, first_stage.control
    if regressions is None:
        tests = RobustTests(first_stage.f * np.nan, first_stage.sargan * np.nan)
    else:
        f = _first_stage_f(scores, first_stage, regressions, dependence, of_first)
        j, scale = _hansen_j(scores, first_stage, regressions, dependence, of_fit)
        wu_hausman = (
            None
            if control is None
            else _wu_hausman(scores, control, dependence, (of_fit, of_first))
        )
        tests = RobustTests(f, j, scale, wu_hausman)
    return replace(model, first_stage=replace(first_stage, robust=tests)), sandwich
