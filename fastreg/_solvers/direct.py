"""A direct fit of any shape, and the messages for what it finds."""

import numpy as np

from .._errors import AccuracyWarning, CollinearityError, CollinearityWarning, listing, warn
from .._inputs.design import Design
from .._inputs.faults import kept_rows
from .._inputs.options import Options
from .._inputs.source import Source
from .._kernels.solve import CANCELLED, INEXACT, INVERSE, REDUNDANT, TIED
from .._results.fit import Fit
from .._results.record import Recorded
from .ladder import climb
from .outcome import Outcome
from .row_space.solve import solve_in_row_space
from .solution import UNCONFIRMED, Solution

_NARROW = 128  # features whose moments cost little even with fewer rows than that
_PER_TARGET = ("theta", "level", "cost", "r2", "residual", "spread")


def in_row_space(source: Source) -> bool:
    return source.features > max(source.rows, _NARROW)


def outcome_of(solution: Solution) -> Outcome:
    count, n = solution.moments.count, solution.moments.features
    if not solution.verdict & REDUNDANT:
        return Outcome(solution, count, solution.verdict)
    tied, dropped = solution.report[TIED, :n] > 0, solution.report[INVERSE, :n] == 0
    return Outcome(solution, count, solution.verdict, np.flatnonzero(tied), np.flatnonzero(dropped))


def _in_target_chunks(source: Source, options: Options, size: int) -> Outcome:
    """The targets' products with one another are never used, and would dominate."""
    weights = source.weights
    if source.drop:  # a row that one target lacks is dropped for all
        weights = np.where(kept_rows(source), source.weight_values(), 0.0)[:, None]
    y, outcomes = source.origin[2], []
    for first in range(0, source.targets, size):
        chosen = range(first, min(first + size, source.targets))
        part = source.replace(source.inputs, y.parts(chosen), weights)
        part.first_target = first
        outcomes.append(outcome_of(climb(part, options)))
    records = [outcome.details.record() for outcome in outcomes]
    joined = {name: np.concatenate([r[name] for r in records], axis=-1) for name in _PER_TARGET}
    verdict = int(np.bitwise_or.reduce([outcome.verdict for outcome in outcomes]))
    return outcomes[0]._replace(details=Recorded(records[0] | joined), verdict=verdict)


def solve_directly(source: Source, options: Options) -> Outcome:
    if in_row_space(source):
        return solve_in_row_space(source, options, solve_directly)
    size = max(48, source.features)
    if source.targets > 2 * size and source.positions is None:
        return _in_target_chunks(source, options, size)
    return outcome_of(climb(source, options))


def _tell_redundancy(design: Design, options: Options, outcome: Outcome) -> None:
    names, n = design.layout.names, design.layout.features
    tied = listing([names[j] for j in outcome.tied])
    found = f"The features {tied} are redundant: they are linearly dependent"
    if len(outcome.tied) == 1:
        found = (
            f"The feature {tied} is redundant: it is {'constant' if design.intercept else 'zero'}"
        )
    if outcome.count < n + design.intercept:
        found += f", with only {outcome.count:,} rows for {n + design.intercept:,} parameters"
    if options.collinear == "raise":
        raise CollinearityError(f'{found}. Remove some, add l2=, or pass collinear="min_norm".')
    done = 'The slopes are the smallest that fit. Remove some, add l2=, or pass collinear="drop".'
    if options.collinear == "drop":
        done = f"Dropped, with slope 0: {listing([names[j] for j in outcome.dropped])}."
    warn(f"{found}. {done}", CollinearityWarning)


def conclude(design: Design, options: Options, outcome: Outcome, cure: str = "") -> Fit:
    """Turn a verdict into messages. ``cure`` says how to gain precision, if more is to be had."""
    if outcome.verdict & REDUNDANT:
        _tell_redundancy(design, options, outcome)
    if outcome.verdict & INEXACT:
        cure = cure or "Centre or remove the nearly redundant features, or add l2=."
        problem = "The features are so nearly redundant that the slopes may have under ten digits."
        warn(f"{problem} {cure}", AccuracyWarning)
    elif cure and outcome.verdict & UNCONFIRMED:
        warn(f"Float64 sums cannot tell redundant from nearly redundant. {cure}", AccuracyWarning)
    elif cure and outcome.verdict & CANCELLED:
        warn(f"The fit is so close that sigma and stderr have lost digits. {cure}", AccuracyWarning)
    return Fit(design, "normal_equation", outcome.count, outcome.details)
