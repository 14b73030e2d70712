"""Why a statistic is NaN, in words."""

import numpy as np

from .._errors import listing
from .._inputs.design import Design
from .._types import Array, Record
from .inference import Inference

SINGULAR_COVARIANCE = (
    "the robust covariance of these coefficients is not positive definite, as happens with few "
    "clusters, or with a coefficient that rests on one row or cluster"
)
NO_ERRORS_FROM_DESCENT = "Descent gives no errors or tests. For them, use fr.normal_equation(X, y)."


def _restraint(record: Record) -> str:
    if np.any(record.get("l1", 0)):
        return "a lasso penalty"
    if np.isfinite([record.get("low", np.inf), record.get("high", np.inf)]).any():
        return "bounds"
    return "a fixed sum" if np.isfinite(record.get("sum_to", np.nan)) else "a penalty"


def why_no_errors(inference: Inference) -> str:
    """For a fit whose inference is not ``valid``."""
    if inference.record["ridge"]:
        return f"least squares' formulas do not hold with {_restraint(inference.record)}"
    return "there are no residual degrees of freedom: the fit has as many parameters as rows"


def of_r2(design: Design, record: Record, t: int) -> list[str]:
    """The notes for one target, as are those below."""
    if np.isnan(record["r2"][t]):
        flat = "constant" if design.intercept or design.absorbed else "all zeros"
        return [f"R² is NaN, as is all that compares with it: y is {flat}."]
    if design.absorbed and np.isnan(record["r2_within"][t]):
        return ["Within R² is NaN: the effects explain all of y."]
    return []


def _of_coefficients(design: Design, inference: Inference, t: int) -> list[str]:
    def named(marks: Array) -> str:
        return listing([design.names[j] for j in np.flatnonzero(marks)], most=6)

    notes = []
    unidentified = inference.record["identified"] == 0
    if unidentified.any():
        cause = "redundant or absorbed" if inference.absorbed else "redundant"
        notes.append(
            f"The errors of {named(unidentified)} are NaN: {cause} features leave them "
            "unidentified."
        )
    lacking = np.isnan(inference.stderr[:, t])
    if (lacking & ~unidentified).any():
        notes.append(
            f"The errors of {named(lacking & ~unidentified)} are NaN: two-way clustering gives "
            "them a negative variance."
        )
    exact = np.isnan(inference.tvalues[:, t]) & ~lacking
    if exact.any():
        notes.append(f"t and p of {named(exact)} are NaN: both the estimate and its error are 0.")
    return notes


def _of_f(inference: Inference, t: int) -> list[str]:
    if not np.isnan(inference.fvalue[t]):
        if np.isnan(inference.f_freedom):
            return ["F's p is NaN: the file lacks the number of clusters. Call robust again."]
        return []
    if not inference.free_slopes:
        return ["F is NaN: there are no slopes to test."]
    if not inference.sigma[t] > 0 or inference.meat is None:
        return ["F is NaN: the residuals are all 0."]
    if inference.whitened_slopes is None:
        return ["F is NaN: the file lacks what redundant features need. Call robust again."]
    return [f"F is NaN: {SINGULAR_COVARIANCE}."]


def _of_instruments(record: Record, t: int) -> list[str]:
    notes = ["AIC and BIC are NaN: a fit with instruments maximises no likelihood."]
    if np.isnan(record["first_stage_f"]).any():
        notes.append("A first-stage F is NaN: that stage has no residual degrees of freedom.")
    if not record["sargan_df"]:
        notes.append("Sargan is NaN: it needs more instruments than endogenous features.")
    elif np.isnan(record["sargan"][t]):
        notes.append("Sargan is NaN: the residuals are all 0.")
    return notes


def of_statistics(design: Design, inference: Inference, t: int) -> list[str]:
    if inference.valid:
        notes = _of_coefficients(design, inference, t) + _of_f(inference, t)
    else:
        notes = [f"Errors, tests, AIC and BIC are NaN: {why_no_errors(inference)}."]
    if not inference.freedom:
        notes.append("Sigma and adjusted R² are NaN: they divide by df_resid, which is 0.")
    if inference.instrumented:
        notes += _of_instruments(inference.record, t)
    return notes
