"""The tests of a fit's instruments, with its robust kind of errors.

Each is a Wald test in an auxiliary regression of the same rows on the features and instruments,
whose covariance is found as any fit's is.
"""

import numpy as np

from ..._data.panel import Effects
from ..._effects.passes.engine import Engine
from ..._effects.result import FittedRows
from ..._types import Array, Record
from .classical import Inference, wald_statistic
from .clusters import Sandwich
from .dependence import Dependence
from .robust import robust_record, sandwich_of
from .score_sums import recentred
from .scores import kept_weights


def _auxiliary(inference: Inference, whitener: Array, slopes: Array, changes: Record) -> Inference:
    """Its features are the fit's and then the instruments. It has no first stage of its own."""
    centre, _ = inference.whitening(whitener.shape[1])
    intercept = inference.intercept and not inference.absorbed  # effects span it
    theta = np.pad(slopes, ((int(intercept), len(centre) - len(slopes)), (0, 0)))
    record = inference.record | changes
    record |= {"theta": theta, "centre": centre, "whitener": whitener, "lever": whitener @ centre}
    del record["projector"], record["instrument_centre"]
    auxiliary = Inference(record, intercept, inference.count)
    auxiliary.follows_fixest = True
    return auxiliary


def _wald(
    auxiliary: Inference, fitted: FittedRows, dependence: Dependence, slopes: Array
) -> tuple[Array, Sandwich]:
    """Chi-squared for each target, that the last whitened ``slopes`` are zero."""
    sandwich = sandwich_of(auxiliary, fitted, dependence)
    auxiliary.whitened_slopes = slopes  # which spares a pass to find them
    record = robust_record(auxiliary, fitted, dependence, sandwich)
    robust = Inference(record, auxiliary.intercept, auxiliary.count)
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


def _first_stage_f(inference: Inference, fitted: FittedRows, dependence: Dependence) -> Array:
    record = inference.record
    f = record["first_stage_f"].copy()
    some = np.flatnonzero(np.isfinite(f))  # the others have no residuals, whatever the errors
    if not len(some):
        return f
    changes = {
        "rank": record["rank"] + record["sargan_df"],
        "level": np.zeros(len(some)),
        "residual": record["first_residual"][some],
    }
    slopes = -record["first_combinations"][some].T
    first = _auxiliary(inference, record["first_whitener"], slopes, changes)
    rows = recentred(first, _with_zero_targets(dependence.engine, fitted, len(some)))
    statistics, _ = _wald(first, rows, dependence, record["first_slopes"][:, some])
    f[some] = statistics / (record["sargan_df"] + 1)
    return f


def _share_left(inference: Inference, kind: str, sandwich: Sandwich) -> float:
    """The share of the scores' variance that absorbed effects leave."""
    freedom: float = inference.freedom
    if kind == "cluster":  # as their correction counts it: nested effects take nothing from a sum
        freedom = (inference.count - 1) * (1 + 1 / sandwich.t_freedom) / sandwich.correction
    return min(1.0, (freedom + inference.free_slopes + 1) / inference.count)


def _hansen_j(inference: Inference, fitted: FittedRows, dependence: Dependence) -> Record:
    """The test that the residuals have no slope on the instruments that the fit did not use up.

    It is the least value of the two-step GMM objective, and has no small-sample correction.
    """
    record = inference.record
    untestable = np.isnan(record["sargan"])
    if untestable.all():
        return {"robust_sargan": record["sargan"]}
    used = record["first_slopes"]
    axes = np.linalg.svd(used / np.abs(used).max(axis=0).clip(1e-300))[0]
    spare = axes.T[-int(record["sargan_df"]) :]
    whitener = spare @ record["first_whitener"][-len(used) :]
    residuals = _auxiliary(inference, whitener, inference.slopes, {})
    if dependence.kind.startswith("HC"):
        dependence = dependence._replace(kind="HC0")
    rows = recentred(residuals, fitted)
    statistics, sandwich = _wald(residuals, rows, dependence, spare @ record["residual_slopes"])
    tested = {"robust_sargan": np.where(untestable, np.nan, statistics * sandwich.correction)}
    if inference.absorbed:
        tested["robust_sargan_share"] = np.array(_share_left(inference, dependence.kind, sandwich))
    return tested


def robust_tests(inference: Inference, fitted: FittedRows, dependence: Dependence) -> Record:
    """What a robust fit with instruments adds to its record."""
    record = inference.record
    if "first_whitener" not in record:  # it is from a file of format 3
        return {f"robust_{name}": record[name] * np.nan for name in ("first_stage_f", "sargan")}
    f = _first_stage_f(inference, fitted, dependence)
    return {"robust_first_stage_f": f} | _hansen_j(inference, fitted, dependence)
