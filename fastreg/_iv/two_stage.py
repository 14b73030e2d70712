"""Two-stage least squares: ``slopes = (X'PX)^-1 X'Py``, where ``P`` projects on the instruments.

It sees only moments, so it serves any way of making them.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._double_double import DoubleDouble
from .._moments.moments import Moments
from .._moments.promise import (
    EXTENDED_ROUNDOFF,
    FLOAT_ROUNDOFF,
    PROMISE,
    RESIDUAL_PROMISE,
    Verdict,
    needs_precision,
)
from .._moments.solution import Solution
from .._problem.options import Options
from .._solvers.direct.precision import raise_precision, solve_moments
from .._source.design import Design
from .._types import Array
from .endogeneity import control_function
from .first_stage import FirstStage, Places, cross, measure_strength
from .result import AuxiliaryRegressions, FirstStageResult, TwoStage


class _Residuals(NamedTuple):
    """Of ``y - X slopes``, with the real regressors. The first axis is over the targets."""

    combinations: Array  # of the joint columns
    squares: Array
    whitened: Array  # their slopes on the first stage's whitened columns
    projections: Array  # the part that those explain, as combinations of the joint columns
    fitted_squares: Array  # of the fitted features times the slopes


def _residuals(first: FirstStage, second: Solution) -> _Residuals:
    places = first.places
    n = len(places.regressors)
    # These squares are not least at the slopes, so even the slopes' rounding would show in them.
    projected = second.moments.precise_centred(second.options.intercept)
    slopes = DoubleDouble.of(second.slopes.T)
    gradient = projected[:n, n:] - cross(projected[:n, :n], slopes)
    whitener, _ = second.factor.whitener()
    slopes = slopes + whitener.T @ (whitener @ gradient.rounded())

    combinations = DoubleDouble.of(np.zeros((first.moments.columns, len(places.targets))))
    combinations[places.regressors] = -slopes
    combinations[places.targets] = np.eye(len(places.targets))
    with_columns = cross(first.products, combinations)
    whitened = first.whitener @ with_columns[places.explaining].rounded()
    projections = np.zeros(combinations.high.shape)
    projections[places.explaining] = first.whitener.T @ whitened
    return _Residuals(
        combinations=combinations.high.T,
        squares=(combinations * with_columns).sum().rounded().clip(0),
        whitened=whitened.T,
        projections=projections.T,
        fitted_squares=(slopes * projected[:n, n:]).sum().rounded().clip(0),
    )


def _rounding_of(combinations: Array, errors: Array) -> Array:
    """Two combinations' sum of products is wrong by about the product of their roundings."""
    return np.linalg.norm(combinations * np.sqrt(errors), axis=1)


def _slopes_error(first: FirstStage, second: Solution, residuals: _Residuals) -> float:
    """An estimate, as the promise measures it.

    With ``F`` the fitted features, ``V = X - F`` and the residuals ``u``, the slopes solve
    ``F'u = 0``. To first order they move by ``(F'F)^-1`` times the errors in ``F'u`` and ``V'Pu``.
    """
    places = first.places
    spread, _, errors, _ = first.columns
    whitener, _ = second.factor.whitener()
    inverse = (whitener * np.sqrt(spread[places.regressors])).T @ whitener
    through_fitted = np.linalg.norm(_rounding_of(inverse @ first.fitted_features(), errors))
    leftovers = first.leftovers()
    through_leftovers = np.linalg.norm(
        _rounding_of(inverse[:, places.endogenous] @ leftovers, errors)
    )

    moved = through_fitted * _rounding_of(residuals.combinations, errors)
    moved += through_leftovers * _rounding_of(residuals.projections, errors)

    # Each entry of X'X - V'V is rounded by itself, so those errors cancel in no combination.
    each = _rounding_of(first.solution.slopes, spread[places.explaining] * EXTENDED_ROUNDOFF)
    adds_means = not (second.options.intercept or second.extended)  # afterwards, in float64
    roundoff = FLOAT_ROUNDOFF if adds_means else EXTENDED_ROUNDOFF
    each += np.sqrt(spread[places.explained] * roundoff)
    through_entries = np.abs(inverse[:, places.endogenous]) @ each[: len(places.endogenous)]
    in_residuals = np.abs(residuals.combinations[:, places.explained]) @ each
    moved += np.linalg.norm(through_entries) * in_residuals
    sizes = np.maximum(
        _rounding_of(second.slopes, spread[places.regressors]), spread[places.targets] ** 0.5
    )
    return float(np.max(np.where(sizes > 0, moved / sizes, 0.0)))


def _first_stage_result(
    first: FirstStage, second: Solution, residuals: _Residuals, rounding: Array, absorbed: int
) -> FirstStageResult:
    """The classical tests of the instruments, and what robust ones need beside the rows."""
    moments = first.moments
    places = first.places
    scale = moments.coordinates.scale
    joint_scale = scale[: moments.features]
    root_scale = scale[-1] ** 0.5  # of the weights
    freedom = moments.count - first.rank - second.options.intercept - absorbed
    strength = measure_strength(first, second, freedom)
    spare = first.rank - int(np.count_nonzero(~second.factor.redundant))
    testable = (spare > 0 and freedom > 0) & (residuals.squares > rounding**2)
    sargan = moments.count * (residuals.whitened**2).sum(axis=1) / residuals.squares
    whitener = np.zeros((first.rank, moments.features))
    whitener[:, places.explaining] = first.whitener
    on_instruments = residuals.whitened.T[first.rank - len(strength.slopes) :]
    auxiliary = AuxiliaryRegressions(
        whitener=whitener * (joint_scale * root_scale),
        slopes=strength.slopes / root_scale,
        combinations=strength.residuals[:, : moments.features] * joint_scale,
        residual_norm=np.sqrt(strength.squares) / root_scale,
        residual_slopes=on_instruments / root_scale / scale[places.targets],
    )
    projector = (second.factor.whitener()[0] @ first.fitted_features())[:, : moments.features]
    means = moments.precise_means().rounded() / scale[:-1]
    squares = np.where(residuals.squares > rounding**2, residuals.squares, np.nan)
    control = control_function(first, second, residuals.combinations, squares, freedom + spare)
    return FirstStageResult(
        f=strength.f,
        sargan=np.where(testable, sargan, np.nan),
        sargan_df=spare,
        explained_norm=np.sqrt(residuals.fitted_squares) / root_scale / scale[places.targets],
        instrument_centre=means[places.instruments] * second.options.intercept,
        projector=projector * (joint_scale * root_scale),
        auxiliary=auxiliary,
        control=control,
    )


def _loses_rank(first: FirstStage, second: Solution) -> bool:
    if not second.verdict & Verdict.REDUNDANT:
        return False
    real = first.moments.select(first.places.regressors, first.places.targets)
    ordinary = solve_moments(real, second.options, second.extended)
    return bool(second.factor.redundant.sum() > ordinary.factor.redundant.sum())


def _copies_target(first: FirstStage, residuals: _Residuals) -> bool:
    left = first.solution.residual[len(first.places.endogenous) :]
    rounding = _rounding_of(residuals.combinations, first.columns.floor) ** 2
    return bool(((left <= rounding) & (residuals.squares > 1e6 * rounding)).any())


def _second_stage(first: FirstStage, options: Options, absorbed: int) -> TwoStage:
    second = solve_moments(first.projected_moments(), options, first.solution.extended)
    residuals = _residuals(first, second)
    rounding = _rounding_of(residuals.combinations, first.columns.error)
    verdict = second.verdict
    # In float64 its own rounding counts too. In double-double its estimate is far too high,
    # since the fitted features' noise includes their floor.
    if second.extended and not verdict & Verdict.AMBIGUOUS:
        verdict &= Verdict.REDUNDANT | Verdict.UNCONFIRMED
    if not _slopes_error(first, second, residuals) < PROMISE:
        verdict |= Verdict.INEXACT
    if (rounding**2 > RESIDUAL_PROMISE * residuals.squares).any():
        verdict |= Verdict.CANCELLED
    unidentified = _loses_rank(first, second)
    if unidentified and not second.extended:
        verdict |= Verdict.UNCONFIRMED
    return TwoStage(
        direct=replace(second, residual=residuals.squares).parts(),
        first_stage=_first_stage_result(first, second, residuals, rounding, absorbed),
        kept=first.moments.count,
        verdict=verdict,
        tied=np.flatnonzero(second.tied),
        dropped=np.flatnonzero(second.factor.redundant),
        redundant_instruments=np.flatnonzero(first.redundant_instruments),
        unidentified=unidentified,
        copied=first.places.endogenous[first.copied()],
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
    places = Places.of(moments, design.layout.features, design.instruments.endogenous)

    def levels() -> Iterator[TwoStage]:
        if not moments.extended:
            first = FirstStage(moments, places, options, extended=False)
            if not needs_precision(first.solution.verdict):
                yield _second_stage(first, options, absorbed)
        precise = moments if moments.extended else reduce_precisely()
        yield _second_stage(FirstStage(precise, places, options, extended=True), options, absorbed)

    with np.errstate(all="ignore"):  # what is not finite spoils the verdict
        return raise_precision(levels())
