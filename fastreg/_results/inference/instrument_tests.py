"""The tests of a fit's instruments, with its robust kind of errors.

Each is a Wald test in an auxiliary regression of the same rows on the features and instruments,
whose covariance is found as any fit's is.
"""

from dataclasses import replace

import numpy as np

from ..._data.panel import Effects
from ..._effects.passes.engine import Engine
from ..._effects.rows import FittedRows
from ..._iv.result import AuxiliaryRegressions, ControlFunction, FirstStageResult, RobustTests
from ..._moments.parts import Covariance
from ..._types import Array
from .classical import Inference, wald_statistic
from .clusters import Sandwich
from .dependence import Dependence
from .robust import with_robust_errors
from .scores import Scores, kept_weights, recentred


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
    first = _auxiliary(inference, covariance, regressions.whitener, slopes, np.zeros(len(some)))
    rows = recentred(first, _with_zero_targets(engine, fitted, len(some)))
    statistics, _ = _wald(Scores(first, rows, engine), dependence, regressions.slopes[:, some])
    f[some] = statistics / (classical.sargan_df + 1)
    return f


def _variance_left(inference: Inference, kind: str, sandwich: Sandwich) -> float:
    """The part of the scores' variance that absorbed effects leave."""
    freedom: float = inference.freedom
    if kind == "cluster":  # as their correction counts it: nested effects take nothing from a sum
        freedom = (inference.count - 1) * (1 + 1 / sandwich.t_freedom) / sandwich.correction
    return min(1.0, (freedom + inference.free_slopes + 1) / inference.count)


def _hansen_j(
    scores: Scores,
    classical: FirstStageResult,
    regressions: AuxiliaryRegressions,
    dependence: Dependence,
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
    auxiliary = Scores(residuals, recentred(residuals, fitted), engine)
    statistics, sandwich = _wald(auxiliary, dependence, spare @ regressions.residual_slopes)
    scale = _variance_left(inference, dependence.kind, sandwich) if inference.absorbed else None
    return np.where(untestable, np.nan, statistics * sandwich.correction), scale


def _wu_hausman(scores: Scores, control: ControlFunction, dependence: Dependence) -> Array:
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
    own = _auxiliary(inference, covariance, control.whitener, slopes, inference.estimates.level)
    statistics, _ = _wald(Scores(own, fitted, engine), dependence, control.slopes)
    return np.where(testable, statistics / added, control.f)


def with_robust_tests(scores: Scores, dependence: Dependence) -> FirstStageResult | None:
    """The fit's first stage, if it has one, with the tests under this dependence."""
    first_stage = scores.inference.model.first_stage
    if first_stage is None:
        return None
    regressions = first_stage.auxiliary
    if regressions is None:
        tests = RobustTests(first_stage.f * np.nan, first_stage.sargan * np.nan)
    else:
        f = _first_stage_f(scores, first_stage, regressions, dependence)
        tests = RobustTests(f, *_hansen_j(scores, first_stage, regressions, dependence))
    if first_stage.control is not None:
        tests = replace(tests, wu_hausman=_wu_hausman(scores, first_stage.control, dependence))
    return replace(first_stage, robust=tests)
