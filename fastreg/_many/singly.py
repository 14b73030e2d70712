"""Fit one at a time what the batched kernels cannot solve, and find those fits' null vectors."""

import copy

import numpy as np

from .._moments.parts import DirectParts
from .._moments.promise import RANK_CUT, UNDERFLOW, Verdict
from .._moments.solution import generic
from .._problem.options import NO_CONSTRAINTS, Options
from .._route import Route, choose_route, is_small, kernels_in_charge
from .._solvers.choice import solve_directly
from .._source.source import Source, all_features
from .._types import Array
from .estimates import Estimates
from .fading import sandwich
from .prediction import at_one_row
from .ranges import FORGOTTEN, Ranges

_FEW = 48  # fits that are not worth compiling another kernel for
_FEW_ROWS = 2**17
SMALL_TABLE = 500  # plain single fits that take about as long as loading the kernels
_FIT = 200_000  # nanoseconds of Python around a single fit
_DEARER = 4  # times, under constraints or in double-double


def suits_numpy(route: Route, options: Options, fits: int, numbers: int) -> bool:
    """Whether a table's single fits, of so many numbers in all, spare it the kernels altogether."""
    if options.constraints or options.precision == "extended":
        fits *= _DEARER
    return fits <= SMALL_TABLE and is_small(numbers) and route.in_numpy(fits * _FIT)


def are_few(fits: int, rows: int) -> bool:
    """Whether to fit them singly. Small fits spend NumPy's budget, so that never costs much."""
    return fits <= _FEW and rows <= _FEW_ROWS and not kernels_in_charge()


def unused_slopes(theta: Array, intercept: bool) -> Array:
    """Each fit's deficiency under constraints: the slopes that are 0 for all its targets.

    ``theta`` is (g, p, k).
    """
    return np.count_nonzero(~theta[:, int(intercept) :].any(axis=2), axis=1)


def _own_sigmas(parts: DirectParts, intercept: bool, count: int) -> Array:
    """Under constraints, a target that is fitted alone spends a row on each of its own slopes."""
    freedom = count - intercept - np.count_nonzero(parts.estimates.slopes, axis=0)
    return parts.covariance.residual_norm / np.sqrt(np.where(freedom > 0, freedom, np.nan))


def fit_one(
    source: Source, options: Options, count: int, apart: bool = False, fading: Array | None = None
) -> Estimates:
    """The single fit of ``count`` rows, as a table of one.

    ``apart`` makes each target a fit. ``fading`` is the part of each weight that is due to age.
    """
    outcome = solve_directly(source, options)
    parts = outcome.parts()
    estimates = parts.estimates
    covariance = parts.covariance
    if source.has_counts:
        count = outcome.kept
    rank = min(covariance.rank, count)
    sigma = covariance.sigma(count)
    if apart and options.constraints:
        sigma = _own_sigmas(parts, options.intercept, count)
    stderr = covariance.stderr(options.intercept, count)
    taken = np.nan
    if fading is not None:
        sigma = covariance.residual_norm * (1.0 if count > rank else np.nan)
    if fading is not None and not (options.ridge or options.constraints):
        errors, taken = sandwich(source, fading, parts, options.intercept)
        stderr = np.where(np.isnan(stderr), np.nan, np.outer(errors, sigma))
    null = np.zeros(len(estimates.theta))
    if outcome.verdict & Verdict.REDUNDANT and not options.constraints:
        null = null_vector(source, options, parts)
    remainder = np.zeros(source.targets)
    if options.intercept:
        remainder = estimates.level - at_one_row(estimates.theta, estimates.centre, source.route)
    return Estimates(
        theta=estimates.theta[None],
        stderr=stderr[None],
        r2=estimates.r2[None],
        sigma=sigma[None],
        status=np.array([int(outcome.verdict & (Verdict.INEXACT | Verdict.REDUNDANT))]),
        remainder=remainder[None],
        deficiency=np.array([len(estimates.theta) - rank]),
        null_vectors=null[None],
        freedom=np.array([taken]),
    )


def _fading_of(ranges: Ranges, i: int) -> Array:
    """What is left of the weight of each row of range i that has any."""
    ticks = ranges.ticks[ranges.starts[i] : ranges.stops[i]]
    ages = (ticks[-1] - ticks) * ranges.rate
    return 2.0 ** -ages[ages < FORGOTTEN] * ranges.factors[i]


def rows_of(source: Source, ranges: Ranges, i: int) -> Source:
    """The rows of range i, with any fading in their weights."""
    start = int(ranges.starts[i])
    stop = int(ranges.stops[i])
    if not ranges.rate:
        return source.take(slice(start, stop))
    fading = _fading_of(ranges, i)
    rows = source.take(slice(stop - len(fading), stop))
    weights = rows.weight_values() * fading
    return rows.replace(rows.inputs, rows.outputs, weights[:, None])


def fit_singly(source: Source, options: Options, ranges: Ranges, out: Estimates) -> None:
    if not source.route.in_numpy():  # a large table's few hard fits need no more kernels
        source = copy.copy(source)
        source.route = choose_route(ranges.total_rows * source.columns)
        options = options._replace(route=source.route)
    for i, slot in enumerate(ranges.slots):
        count = int(ranges.stops[i] - ranges.starts[i])
        fading = _fading_of(ranges, i) if ranges.rate else None
        fit = fit_one(rows_of(source, ranges, i), options, count, fading=fading)
        for column, values in zip(out, fit, strict=True):
            column[slot] = values[0]


def unconstrained(options: Options, features: int) -> Options:
    """A ridge fit with the same dependencies: those among the slopes that nothing holds."""
    low, high = options.constraints.bounds_for(features)
    penalised = options.penalties(features) + options.constraints.l1_for(features) > 0
    held = penalised | np.isfinite(low) | np.isfinite(high)
    l2 = held.astype(np.float64)
    return options.with_constraints(NO_CONSTRAINTS)._replace(l2=l2, standardize=True)


def _from_few_rows(source: Source, options: Options) -> Array:
    """Take out of a generic vector all that the rows span."""
    columns = all_features(source.replace(source.inputs, [], None))
    free = options.penalties(source.features) == 0
    if options.intercept:
        columns = np.column_stack([np.ones(source.rows), columns])
        free = np.append(True, free)
    columns = columns[:, free]
    sizes = np.abs(columns).max(axis=0)
    _, values, basis = np.linalg.svd(columns / np.where(sizes, sizes, 1), full_matrices=False)
    basis = basis[values > RANK_CUT * values[0]]
    null = generic(len(sizes))
    null -= basis @ null @ basis
    vector = np.zeros(len(free))
    vector[free] = null / np.where(sizes, sizes * RANK_CUT, UNDERFLOW**0.5)
    return vector


def null_vector(source: Source, options: Options, parts: DirectParts) -> Array:
    """Of a redundant single fit, which has one unless it is short of rows."""
    slopes = parts.covariance.null_vector
    if slopes is None:
        return _from_few_rows(source, options)
    return np.append(-slopes @ parts.estimates.centre, slopes) if options.intercept else slopes
