"""Two-stage least squares: ``slopes = (X'PX)^-1 X'Py``, where ``P`` projects on the instruments.

It sees only moments, so it serves any way of making them.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._double_double import DoubleDouble
from .._moments.moments import Moments
from .._moments.promise import EXTENDED_ROUNDOFF, FLOAT_ROUNDOFF, PROMISE, RESIDUAL_PROMISE, Verdict
from .._moments.solution import Solution
from .._problem.options import Options
from .._solvers.direct.ladder import solve_moments
from .._source.design import Design
from .._types import Array, Record
from .first_stage import FirstStage, Roles, cross
from .strength import measure_strength


class TwoStage(NamedTuple):
    """What the solver found, before anything is said about it."""

    record: Record  # all that a `Fit` keeps, in the user's units
    kept: int  # rows
    verdict: Verdict
    tied: Array  # the regressors in the second stage's dependencies
    dropped: Array
    redundant_instruments: Array  # places among the instruments
    unidentified: bool  # whether the fitted features have dependencies that the real ones lack
    copied: Array  # the endogenous features that the instruments predict exactly
    copies_target: bool  # whether the instruments explain all of a target, as the features do not


class _Residuals(NamedTuple):
    """Of ``y - X slopes``, with the real regressors. The first axis is over the targets."""

    combinations: Array  # of the joint columns
    squares: Array
    whitened: Array  # their slopes on the first stage's whitened columns
    projections: Array  # the part that those explain, as combinations of the joint columns
    fitted_squares: Array  # of the fitted features times the slopes


def _residuals(first: FirstStage, second: Solution) -> _Residuals:
    roles = first.roles
    n = len(roles.regressors)
    # These squares are not least at the slopes, so even the slopes' rounding would show in them.
    projected = second.moments.precise_centred(second.options.intercept)
    slopes = DoubleDouble.of(second.slopes.T)
    pulls = projected[:n, n:] - cross(projected[:n, :n], slopes)
    whitener, _ = second.factor.whitener()
    slopes = slopes + whitener.T @ (whitener @ pulls.rounded())

    combinations = DoubleDouble.of(np.zeros((first.moments.columns, len(roles.targets))))
    combinations[roles.regressors] = -slopes
    combinations[roles.targets] = np.eye(len(roles.targets))
    with_columns = cross(first.products, combinations)
    whitened = first.whitener @ with_columns[roles.explaining].rounded()
    projections = np.zeros(combinations.high.shape)
    projections[roles.explaining] = first.whitener.T @ whitened
    return _Residuals(
        combinations=combinations.high.T,
        squares=(combinations * with_columns).sum().rounded().clip(0),
        whitened=whitened.T,
        projections=projections.T,
        fitted_squares=(slopes * projected[:n, n:]).sum().rounded().clip(0),
    )


def _blur(combinations: Array, errors: Array) -> Array:
    """Two combinations' sum of products is wrong by about the product of their blurs."""
    return np.linalg.norm(combinations * np.sqrt(errors), axis=1)


def _slopes_error(first: FirstStage, second: Solution, residuals: _Residuals) -> float:
    """An estimate, as the promise measures it.

    With ``F`` the fitted features, ``V = X - F`` and the residuals ``u``, the slopes solve
    ``F'u = 0``. To first order they move by ``(F'F)^-1`` times the errors in ``F'u`` and ``V'Pu``.
    """
    roles = first.roles
    spread, _, errors, _ = first.columns
    whitener, _ = second.factor.whitener()
    inverse = (whitener * np.sqrt(spread[roles.regressors])).T @ whitener
    through_fitted = np.linalg.norm(_blur(inverse @ first.fitted_features(), errors))
    leftovers = first.leftovers()
    through_leftovers = np.linalg.norm(_blur(inverse[:, roles.endogenous] @ leftovers, errors))

    moved = through_fitted * _blur(residuals.combinations, errors)
    moved += through_leftovers * _blur(residuals.projections, errors)

    # Each entry of X'X - V'V is rounded by itself, so those errors cancel in no combination.
    each = _blur(first.solution.slopes, spread[roles.explaining] * EXTENDED_ROUNDOFF)
    adds_means = not (second.options.intercept or second.extended)  # afterwards, in float64
    each += np.sqrt(spread[roles.explained] * (FLOAT_ROUNDOFF if adds_means else EXTENDED_ROUNDOFF))
    through_entries = np.abs(inverse[:, roles.endogenous]) @ each[: len(roles.endogenous)]
    in_residuals = np.abs(residuals.combinations[:, roles.explained]) @ each
    moved += np.linalg.norm(through_entries) * in_residuals
    sizes = np.maximum(_blur(second.slopes, spread[roles.regressors]), spread[roles.targets] ** 0.5)
    return float(np.max(np.where(sizes > 0, moved / sizes, 0.0)))


def _tests_record(
    first: FirstStage, second: Solution, residuals: _Residuals, blur: Array, absorbed: int
) -> Record:
    """The classical tests of the instruments, and what robust ones need beside the rows."""
    moments = first.moments
    roles = first.roles
    scale = moments.coordinates.scale
    joint_scale = scale[: moments.features]
    root_scale = scale[-1] ** 0.5  # of the weights
    freedom = moments.count - first.rank - second.options.intercept - absorbed
    strength = measure_strength(first, second, freedom)
    spare = first.rank - np.count_nonzero(~second.factor.redundant)
    testable = (spare > 0 and freedom > 0) & (residuals.squares > blur**2)
    sargan = moments.count * (residuals.whitened**2).sum(axis=1) / residuals.squares
    whitener = np.zeros((first.rank, moments.features))
    whitener[:, roles.explaining] = first.whitener
    on_instruments = residuals.whitened.T[first.rank - len(strength.slopes) :]
    return {
        "first_stage_f": strength.f,
        "sargan": np.where(testable, sargan, np.nan),
        "sargan_df": spare,
        "first_whitener": whitener * (joint_scale * root_scale),
        "first_slopes": strength.slopes / root_scale,
        "first_combinations": strength.residuals[:, : moments.features] * joint_scale,
        "first_residual": np.sqrt(strength.squares) / root_scale,
        "residual_slopes": on_instruments / root_scale / scale[roles.targets],
    }


def _record(first: FirstStage, second: Solution, residuals: _Residuals) -> Record:
    moments = first.moments
    roles = first.roles
    intercept = second.options.intercept
    scale = moments.coordinates.scale
    root_scale = scale[-1] ** 0.5  # of the weights
    whitener, _ = second.factor.whitener()
    projector = (whitener @ first.fitted_features())[:, : moments.features]
    means = moments.precise_means().rounded() / scale[:-1]
    return replace(second, residual=residuals.squares).record() | {
        "explained": np.sqrt(residuals.fitted_squares) / root_scale / scale[roles.targets],
        "instrument_centre": means[roles.instruments] * intercept,
        "projector": projector * (scale[: moments.features] * root_scale),
    }


def _loses_rank(first: FirstStage, second: Solution) -> bool:
    if not second.verdict & Verdict.REDUNDANT:
        return False
    real = first.moments.select(first.roles.regressors, first.roles.targets)
    ordinary = solve_moments(real, second.options, second.extended)
    return bool(second.factor.redundant.sum() > ordinary.factor.redundant.sum())


def _copies_target(first: FirstStage, residuals: _Residuals) -> bool:
    left = first.solution.residual[len(first.roles.endogenous) :]
    rounding = _blur(residuals.combinations, first.columns.floor) ** 2
    return bool(((left <= rounding) & (residuals.squares > 1e6 * rounding)).any())


def _second_stage(first: FirstStage, options: Options, absorbed: int) -> TwoStage:
    second = solve_moments(first.projected_moments(), options, first.solution.extended)
    residuals = _residuals(first, second)
    blur = _blur(residuals.combinations, first.columns.error)
    verdict = second.verdict
    # In float64 its own rounding counts too. In double-double its estimate is far too gloomy,
    # since the fitted features' noise includes their floor.
    if second.extended and not verdict & Verdict.AMBIGUOUS:
        verdict &= Verdict.REDUNDANT | Verdict.UNCONFIRMED
    if not _slopes_error(first, second, residuals) < PROMISE:
        verdict |= Verdict.INEXACT
    if (blur**2 > RESIDUAL_PROMISE * residuals.squares).any():
        verdict |= Verdict.CANCELLED
    unidentified = _loses_rank(first, second)
    if unidentified and not second.extended:
        verdict |= Verdict.UNCONFIRMED
    tests = _tests_record(first, second, residuals, blur, absorbed)
    return TwoStage(
        record=_record(first, second, residuals) | tests,
        kept=first.moments.count,
        verdict=verdict,
        tied=np.flatnonzero(second.tied),
        dropped=np.flatnonzero(second.factor.redundant),
        redundant_instruments=np.flatnonzero(first.redundant_instruments),
        unidentified=unidentified,
        copied=first.roles.endogenous[first.copied()],
        copies_target=_copies_target(first, residuals),
    )


def solve_two_stage(
    moments: Moments,
    reduce_precisely: Callable[[], Moments],
    design: Design,
    options: Options,
    absorbed: int = 0,
) -> TwoStage:
    """Solve in float64 if that keeps the promise, and otherwise in double-double.

    ``absorbed`` counts parameters, besides the intercept, that the moments are already net of.
    It comes off the first stage's degrees of freedom.
    """
    assert design.instruments is not None
    roles = Roles.of(moments, design.layout.features, design.instruments.endogenous)
    with np.errstate(all="ignore"):  # what is not finite spoils the verdict
        if not moments.extended:
            first = FirstStage(moments, roles, options, extended=False)
            if not first.solution.verdict & Verdict.CURABLE:
                found = _second_stage(first, options, absorbed)
                if not found.verdict & Verdict.CURABLE:
                    return found
            moments = reduce_precisely()
        return _second_stage(FirstStage(moments, roles, options, extended=True), options, absorbed)
