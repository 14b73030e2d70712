"""Set the active-set method up from one fit's moments, and run it for a series of penalties."""

import math
from typing import NamedTuple

from ..._moments.path import Path
from ..._types import Array
from ..compiler import helper, kernel
from ..simd.grids import Grid, below, release, scalars, zeros
from ..simd.memory import call_at
from ..simd.numbers import Number, as_precise_as, rounded
from ..solve import Report, as_report, build_system
from .active_set import UNFINISHED
from .state import Numbers, State, as_numbers, as_state

_AT_A_TIME = 10**8  # multiplications: a fraction of a second, so that Ctrl-C is answered


class Work(NamedTuple):
    """Arrays that last from call to call. Those marked * are double-double if any is."""

    gram: Array  # * (columns + 1, columns), whose last row is the centre
    report: Array
    factor: Array  # * (n + 1, n + 1)
    state: Array
    numbers: Array  # *


@kernel
def build_gram(
    products: Array, intercept: bool, standardize: bool, cells: Array, rows: Array
) -> None:
    """Fill in the full matrix's ``cells``, with no penalty, and the report's ``rows`` by column."""
    columns = cells.shape[-1]
    gram = scalars(cells)
    no_penalty = zeros(0.0, 1, columns)
    report = as_report(scalars(rows))
    build_system(scalars(products), no_penalty, columns, intercept, standardize, gram, report)
    for i in range(columns):
        for j in range(i):
            gram[j, i] = gram[i, j]
    release((no_penalty,))


@helper
def _set_penalties(
    report: Report, state: State, numbers: Numbers, l1: Grid, l2: Grid, weight: Number, n: int,
    columns: int, roundoff: float,
) -> bool:  # fmt: skip
    """Return whether the ridge is as it was."""
    same = True
    for j in range(columns):
        ridge = 0.0
        if j < n:
            ridge = l2[j] * report.unit[j]
            numbers.l1[j] = weight * (l1[j] * math.sqrt(report.unit[j]))
        same &= ridge == state.ridge[j]
        state.ridge[j] = ridge
        state.spread[j] = report.spread[j]
        state.error[j] = report.error[j] + ridge * roundoff
        state.floor[j] = report.floor[j]
    return same


@kernel
def follow_path(
    minimiser: int, products: Array, work: Work, path: Path, target: int, at: int, resume: bool,
    roundoff: float,
) -> int:  # fmt: skip
    """Solve for the penalties from ``at`` on, each from the last one's answer.

    Return the first that is unfinished, which a call with ``resume`` goes on with.
    """
    penalties, n = path.l1.shape
    columns = work.gram.shape[-1]
    gram = scalars(work.gram)
    centre = below(gram, columns)
    report = as_report(scalars(work.report))
    state = as_state(scalars(work.state))
    numbers = as_numbers(scalars(work.numbers))
    grids = gram, scalars(work.factor), scalars(work.state), scalars(work.numbers)
    weight = as_precise_as(numbers, scalars(products)[columns, columns])
    theta = scalars(path.theta)
    spent = 0
    while at < penalties and spent < _AT_A_TIME:
        l1 = below(scalars(path.l1), at)
        l2 = below(scalars(path.l2), at)
        keep = _set_penalties(report, state, numbers, l1, l2, weight, n, columns, roundoff)
        keep &= resume or at > 0
        verdict = call_at(minimiser, (*grids, n, target, keep, _AT_A_TIME))
        if verdict == UNFINISHED:
            break
        intercept = centre[target]
        for j in range(n):
            intercept -= centre[j] * numbers.theta[j]
            theta[at, j + 1] = rounded(numbers.theta[j])
        theta[at, 0] = rounded(intercept)
        path.residual[at] = state.residual[0]
        path.residual_error[at] = state.residual_error[0]
        path.penalty_paid[at] = state.penalty_paid[0]
        path.estimate[at] = state.estimate[0]
        path.verdict[at] = verdict
        spent += int(4 * n * (state.members[0] + 1) * state.moves[0])
        resume = False
        at += 1
    return at
