"""Sandwich covariances, from a second look at the rows.

The conventions are statsmodels' for ordinary fits, and fixest's with effects or instruments.
"""

import numpy as np

from .._errors import AccuracyWarning, warn
from .._inputs.checks import check_choice, check_count, check_flag
from .._types import Array, Data, Record
from .absorbed import FittedRows
from .clusters import Sandwich, clustered
from .inference import Inference
from .score_sums import row_products
from .scores import FULL_LEVERAGE, leverages_of, scores_of

KINDS = ("HC0", "HC1", "HC2", "HC3", "cluster", "HAC")


def _cross(left: Array, right: Array) -> Array:
    return left.transpose(0, 2, 1) @ right


def _row_by_row(inference: Inference, fitted: FittedRows, power: float | None) -> Array:
    """The products of the scores, each over its ``1 - leverage`` to any ``power``."""
    meat = np.zeros(())
    for some in scores_of(inference, fitted):
        scores = some.values()
        if power:
            leverages = leverages_of(inference, fitted, some)
            # A row that a parameter has to itself leaves no residual to judge its variance by.
            room = np.where(leverages < FULL_LEVERAGE, 1 - leverages, np.inf)
            scores /= (room**power)[:, None]
        meat = meat + _cross(scores, scores)
    return meat


def _heteroskedastic(inference: Inference, fitted: FittedRows, kind: str) -> Array:
    power = {"HC2": 0.5, "HC3": 1.0}.get(kind)
    if power and not inference.has_leverages:
        raise ValueError(
            f"{kind} needs each row's leverage, which is not known with several sets of effects. "
            'Pass kind="HC1", or kind="cluster" and by=.'
        )
    meat = None if power else row_products(inference, fitted)
    if meat is None:
        meat = _row_by_row(inference, fitted, power)
    return meat * (inference.count / inference.freedom if kind == "HC1" else 1.0)


def _autocorrelated(inference: Inference, fitted: FittedRows, lags: int) -> Array:
    """Bartlett's weights are the squares of sums over a sliding window of ``lags + 1`` rows."""
    if fitted.source.has_counts:
        raise ValueError(
            "HAC errors need the observations in the order of time, so they take no Counts. Fit "
            "the repeated rows instead."
        )
    if lags >= inference.count:
        raise ValueError(f"lags must be under the {inference.count} rows; got {lags}.")
    padding = recent = np.zeros((len(inference.sigma), lags + 1, len(inference.basis)))

    def slide(scores: Array) -> Array:
        nonlocal recent
        joined = np.concatenate([recent, scores], axis=1)
        totals = joined.cumsum(axis=1)
        recent = joined[:, -lags - 1 :]
        windows = totals[:, lags + 1 :] - totals[:, : -lags - 1]
        return _cross(windows, windows)

    meat = sum(slide(some.values()) for some in scores_of(inference, fitted))
    return (meat + slide(padding)) / (lags + 1)


def tell_negative_variance(affected: str) -> None:
    warn(
        f"Two-way clustering gives a negative variance for {affected}. That happens with few "
        "clusters: cluster in one way instead.",
        AccuracyWarning,
    )


def _sandwich(
    inference: Inference, fitted: FittedRows, kind: str, by: Data, lags: int | None
) -> Sandwich:
    check_choice("kind", kind, KINDS)
    if (by is not None) != (kind == "cluster") or (lags is not None) != (kind == "HAC"):
        raise ValueError(
            'kind="cluster" needs by=, kind="HAC" needs lags=, and no other takes them.'
        )
    if not inference.valid:
        raise ValueError(
            "Robust errors need l2=0, no l1, bounds or sum_to, and more rows than parameters."
        )
    if kind == "cluster":
        return clustered(inference, fitted, by)
    if kind == "HAC":
        meat = _autocorrelated(inference, fitted, check_count("lags", lags, 0))
    else:
        meat = _heteroskedastic(inference, fitted, kind)
    return Sandwich(meat, inference.freedom)


def _whitened_slopes(inference: Inference, fitted: FittedRows) -> Array:
    """The products of the orthonormal features with the fitted values."""
    slopes = inference.slopes
    products = np.zeros((len(inference.basis), slopes.shape[1]))
    for chunk in inference.chunks(fitted.source, fitted.effects):
        values, weights, _ = chunk.rows
        products += (chunk.whitened.T * weights) @ (values[: len(slopes)].T @ slopes)
    return products[int(inference.intercept) :]


def robust_record(
    inference: Inference,
    fitted: FittedRows,
    kind: str,
    by: Data,
    lags: int | None,
    use_t: bool | None,
) -> Record:
    """The fit's record, with this covariance in place of any other."""
    use_t = inference.follows_fixest if use_t is None else check_flag("use_t", use_t)
    sandwich = _sandwich(inference, fitted, kind, by, lags)
    record = inference.record | {"meat": sandwich.meat, "t_freedom": sandwich.t_freedom}
    record["f_freedom"] = sandwich.t_freedom
    if inference.whitened_slopes is None:
        record["whitened_slopes"] = _whitened_slopes(inference, fitted)
    if not use_t:
        del record["t_freedom"]
    return record
