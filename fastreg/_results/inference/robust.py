"""Sandwich covariances, from a second look at the rows.

The conventions are statsmodels' for ordinary fits, and fixest's with effects or instruments.
"""

import numpy as np

from ..._data.checks import check_flag
from ..._effects.rows import FittedRows
from ..._moments.parts import RobustCovariance
from ..._types import Array
from .autocorrelation import autocorrelated
from .classical import Inference
from .clusters import Sandwich, clustered
from .dependence import Dependence
from .score_sums import row_products
from .scores import FULL_LEVERAGE, leverages_of, scores_of
from .shares import expected_shares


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
        meat = meat + scores.transpose(0, 2, 1) @ scores
    return meat


def _heteroskedastic(inference: Inference, fitted: FittedRows, dependence: Dependence) -> Sandwich:
    kind = dependence.kind
    power = {"HC2": 0.5, "HC3": 1.0}.get(kind)
    if power and not inference.has_leverages:
        raise ValueError(
            f"{kind} needs each row's leverage, which is not known with several sets of effects. "
            'Pass kind="HC1", or kind="cluster" and by=.'
        )
    meat = None if power else row_products(dependence.engine, inference, fitted)
    if meat is None:
        meat = _row_by_row(inference, fitted, power)
    correction = inference.count / inference.freedom if kind == "HC1" else 1.0
    return Sandwich(meat * correction, inference.freedom, correction, [])


def sandwich_of(inference: Inference, fitted: FittedRows, dependence: Dependence) -> Sandwich:
    if not inference.valid:
        raise ValueError(
            "Robust errors need l2=0, no l1, bounds or sum_to, and more rows than parameters."
        )
    estimate = {"cluster": clustered, "HAC": autocorrelated}.get(dependence.kind, _heteroskedastic)
    return estimate(inference, fitted, dependence)


def _whitened_slopes(inference: Inference, fitted: FittedRows) -> Array:
    """The products of the orthonormal features with the fitted values."""
    slopes = inference.slopes
    products = np.zeros((len(inference.basis), slopes.shape[1]))
    for chunk in inference.chunks(fitted.source, fitted.effects):
        values, weights, _ = chunk.rows
        products += (chunk.whitened.T * weights) @ (values[: len(slopes)].T @ slopes)
    return products[int(inference.intercept) :]


def robust_covariance(
    inference: Inference,
    fitted: FittedRows,
    dependence: Dependence,
    sandwich: Sandwich,
    use_t: bool | None = None,
) -> RobustCovariance:
    """The ``sandwich``, with what tests need beside it."""
    if use_t is None:  # many rows may still be few clusters or windows
        use_t = inference.follows_fixest or dependence.kind in ("cluster", "HAC")
    earlier = inference.model.robust
    whitened_slopes = None if earlier is None else earlier.whitened_slopes
    if inference.whitened_slopes is None:
        whitened_slopes = _whitened_slopes(inference, fitted)
    meat = sandwich.meat
    return RobustCovariance(
        kind=dependence.kind,
        meat=meat,
        t_freedom=sandwich.t_freedom if check_flag("use_t", use_t) else None,
        f_freedom=sandwich.t_freedom,
        expected_meat=expected_shares(inference, fitted, dependence, meat, sandwich.partitions),
        whitened_slopes=whitened_slopes,
    )
