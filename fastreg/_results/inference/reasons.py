"""Why a statistic is NaN, in words."""

import numpy as np

from ..._errors import listing
from ..._model import Model
from ..._moments.parts import FittedConstraints
from ..._source.design import Design
from ..._types import Array
from .classical import Inference

SINGULAR_COVARIANCE = (
    "the robust covariance cannot bear this test, as happens with more restrictions than its "
    "degrees of freedom, or with a combination that rests on one row or cluster"
)
ONLY_ROUNDING = "the fit is exact, so that both what is tested and its error are 0 but for rounding"
NO_ERRORS_FROM_DESCENT = "Descent gives no errors or tests. For them, use fr.normal_equation(X, y)."


NO_COVARIANCE = (
    "This fit has no errors or tests. They need a fit with no penalty or bounds, and few enough "
    "features for the direct solver."
)


def _regulariser(constraints: FittedConstraints | None) -> str:
    if constraints is None:
        return "a penalty"
    if constraints.l1.any():
        return "a lasso penalty"
    return "bounds" if constraints.bounded else "a fixed sum"


def why_no_errors(inference: Inference) -> str:
    """For a fit whose inference is not ``valid``."""
    if inference.covariance.regularised:
        formulas = "least squares'" if inference.model.minimum is None else "the usual"
        return f"{formulas} formulas do not hold with {_regulariser(inference.model.constraints)}"
    return "there are no residual degrees of freedom: the fit has as many parameters as rows"


def cure_for_no_errors(inference: Inference) -> str:
    if inference.covariance.regularised:
        return "Fit without l2, l1, bounds and sum_to, or judge the predictions on held-out rows."
    return "Fit more rows, or fewer features."


def _named(design: Design, marks: Array) -> str:
    return listing([design.names[j] for j in np.flatnonzero(marks)], most=6)


def _why_collapsed(kind: str) -> str:
    if kind == "nid":
        return "each rests on too few rows near a quantile to show the density of y there"
    if kind == "CR3":
        return (
            "some cluster cannot be left out, since the others do not determine them, as with one "
            "treated cluster or a cluster's own indicator. Absorb such indicators. A treatment "
            "needs more treated clusters"
        )
    unit = {"cluster": "one cluster", "HAC": "one time, or a few within the lags"}.get(kind)
    return (
        f"each rests on about {unit or 'one row'}, where the fit leaves next to no residual to "
        "judge the noise by. That takes more data, or else classical errors, which assume the same "
        "independent noise in every row"
    )


def _why_not_positive(kind: str) -> str:
    if kind == "nid":
        return (
            "they need the density of y at the quantile, where too many rows are tied or too few "
            "lie beyond, or the nearby quantiles cross. Add noise as wide as its steps to a "
            "discrete y, fit more rows, or keep the intercept"
        )
    if kind != "cluster":
        return "the residuals that bear on them are all 0, which gives no variance"
    return (
        "clustering gives them a zero or negative variance. Two ways with few clusters can do "
        "that: cluster in one way instead"
    )


def of_robust_errors(
    design: Design, inference: Inference, kind: str, targets: slice = slice(None)
) -> list[str]:
    """Why coefficients that have a classical error have no robust one."""
    unknown = np.isnan(inference.stderr[:, targets]).any(axis=1)
    unknown &= inference.covariance.identified
    if not unknown.any():
        return []
    collapsed = unknown & inference.is_collapsed(inference.basis.T)
    causes = (collapsed, _why_collapsed(kind)), (unknown & ~collapsed, _why_not_positive(kind))
    return [
        f"The errors of {_named(design, marks)} are NaN: {cause}."
        for marks, cause in causes
        if marks.any()
    ]


def of_exact_fit(design: Design, inference: Inference, targets: slice = slice(None)) -> list[str]:
    marks: Array = np.logical_or.reduce(inference.only_rounding[:, targets], axis=1)
    return [f"t and p of {_named(design, marks)} are NaN: {ONLY_ROUNDING}."] if marks.any() else []


def of_intervals(inference: Inference, kind: str, unknown: Array) -> str:
    """Why the predictions for these rows have no robust interval."""
    cause = _why_not_positive(kind) if inference.expected_meat is None else _why_collapsed(kind)
    return (
        f"The intervals of {len(unknown):,} of these rows, from row {unknown[0]}, are NaN: {cause}."
    )


def of_combination(inference: Inference, whitened: Array) -> str:
    """Why a combination that the rows determine has no error."""
    if not inference.valid:
        cause = f"{why_no_errors(inference)}. {cure_for_no_errors(inference)[:-1]}"
    elif inference.is_collapsed(whitened).any():
        cause = _why_collapsed(inference.model.errors)
    else:
        cause = _why_not_positive(inference.model.errors)
    return f"This combination's error and interval are NaN: {cause}."


def of_separated_intervals(rows: Array) -> str:
    return (
        f"The intervals of {len(rows):,} of these rows, from row {rows[0]}, are NaN: their levels "
        "were predicted perfectly, so that their effects are infinite."
    )


def of_r2(model: Model, t: int) -> list[str]:
    """The notes for one target, as are those below."""
    if np.isnan(model.estimates.r2[t]):
        flat = "constant" if model.design.intercept or model.effects else "all zeros"
        return [f"R² is NaN, as is all that compares with it: y is {flat}."]
    if model.effects is not None and model.minimum is None and np.isnan(model.effects.r2_within[t]):
        return ["Within R² is NaN: the effects explain all of y."]
    return []


def why_unidentified(inference: Inference) -> str:
    """The kinds of features that can leave a coefficient so."""
    cause = "redundant or absorbed" if inference.absorbed else "redundant"
    minimum = inference.model.minimum
    return f"separation or {cause}" if minimum is not None and minimum.separated else cause


def _of_coefficients(design: Design, inference: Inference, kind: str, t: int) -> list[str]:
    notes = []
    unidentified = ~inference.covariance.identified
    if unidentified.any():
        cause = why_unidentified(inference)
        notes.append(
            f"The errors of {_named(design, unidentified)} are NaN: {cause} features leave them "
            "unidentified."
        )
    notes += of_robust_errors(design, inference, kind, slice(t, t + 1))
    notes += of_exact_fit(design, inference, slice(t, t + 1))
    few, freedom, _ = inference.satterthwaite
    if len(few):
        notes.append(
            f"The p values and intervals of {listing([design.names[j] for j in few], most=6)} "
            f"allow for resting on few {'clusters' if kind == 'cluster' else 'rows'}: t has as "
            f"few as {freedom.min():.1f} degrees of freedom, and the errors' bias is taken out."
        )
    return notes


def _of_f(inference: Inference, t: int) -> list[str]:
    if not np.isnan(inference.fvalue[t]):
        if np.isnan(inference.f_freedom):
            return ["F's p is NaN: the file lacks the number of clusters. Call robust again."]
        return []
    if not inference.free_slopes:
        return ["F is NaN: there are no slopes to test."]
    if inference.model.minimum is not None and not inference.covariance.identified.all():
        return ["F is NaN: some slopes are unidentified. Test the others with test()."]
    if inference.model.errors == "nid" and np.isnan(inference.stderr[:, t]).any():
        return ["F is NaN, as those errors are."]
    if inference.model.minimum is not None and inference.model.minimum.scale[t] == 0:
        return ["F is NaN: the scale is 0, as when most rows lie on one plane."]
    if inference.rounding[t] >= 0 or inference.meat is None:
        return ["F is NaN: the residuals are all 0."]
    if inference.whitened_slopes is None:
        return ["F is NaN: the file lacks what redundant features need. Call robust again."]
    return [f"F is NaN: {SINGULAR_COVARIANCE}."]


def of_statistics(design: Design, inference: Inference, kind: str, t: int) -> list[str]:
    if inference.valid:
        notes = _of_coefficients(design, inference, kind, t) + _of_f(inference, t)
    else:
        notes = [f"Errors, tests, AIC and BIC are NaN: {why_no_errors(inference)}."]
    if not inference.freedom and inference.model.minimum is None:
        notes.append("Sigma and adjusted R² are NaN: they divide by df_resid, which is 0.")
    if (first_stage := inference.model.first_stage) is not None:
        notes += first_stage.notes(inference.freedom, inference.meat is not None, t)
    return notes
