"""Choose a solver: which direct one, or conjugate gradients.

``fit`` takes those where the direct solver is too large, or much dearer.
"""

import numpy as np

from .._errors import MEMORY_LIMIT, AccuracyWarning, CollinearityWarning, gibibytes, warn
from .._passes.extents import Extents
from .._problem.options import Options
from .._source.design import Design
from .._source.source import Source
from .._source.subsets import split_targets
from .._types import Array
from .costs import EXPECTED_EPOCHS, direct_cost, direct_size, sweep_cost
from .descent.conjugate import iterate_to_promise
from .descent.descended import Descended, Schedule
from .descent.objective import Objective, summarise_rows
from .direct.outcome import Outcome, describe_redundancy, join, outcome_of
from .direct.precision import solve_rows, solve_targets
from .direct.row_space.solve import solve_in_row_space
from .foresight import foresee
from .penalised.working_set import WorkingSet, wants_working_set

_RESOLVABLE = 3000  # features past which resolving a redundancy would take minutes
_MOST_EPOCHS = 10_000
# How many times dearer the direct solver may be. Without ridge it has more to offer: standard
# errors, and a verdict on redundancy.
_WITH_RIDGE = 3
_WITHOUT_RIDGE = 8
_MARGIN = 1.5  # the same, over epochs that are foreseen from the data
_WORTH_FORESEEING = 30  # sweeps, half of which a float32 factor saves, less the few that it adds


def schedule_if_better(source: Source, options: Options) -> Schedule | None:
    """The epochs that conjugate gradients get, or None if the direct solver is the one to try."""
    if direct_size(source) > MEMORY_LIMIT:
        return Schedule(epochs=max(_MOST_EPOCHS, source.features))
    if source.features >= source.rows and not options.ridge:
        return None  # only that one finds the smallest slopes
    sweeps = direct_cost(source) / sweep_cost(source)
    # Giving up at the direct solver's cost wastes at most that much.
    schedule = Schedule(epochs=int(min(sweeps, _MOST_EPOCHS)), may_give_up=True)
    is_dense = source.sparse is None and not source.layout.levels  # which are summed by level
    if is_dense and sweeps > _WORTH_FORESEEING and np.all(options.l2):
        epochs, bounded = foresee(source, options)
        if sweeps > _MARGIN * epochs:
            return schedule
        if bounded and source.rows > source.features:
            return schedule._replace(whitened=True)
    dearer = _WITH_RIDGE if options.ridge else _WITHOUT_RIDGE
    return schedule if sweeps > EXPECTED_EPOCHS * dearer else None


def iterate_if_better(
    design: Design,
    source: Source,
    options: Options,
    start: Array | None = None,
    extents: Extents | None = None,
) -> Descended | None:
    """None if the direct solver should do it after all. ``extents`` spare it a pass."""
    schedule = schedule_if_better(source, options)
    if schedule is None:
        return None
    resolve = not schedule.may_give_up or source.features > _RESOLVABLE
    objective = Objective(source, options, summarise_rows(source, options, extents))
    found = iterate_to_promise(objective, schedule._replace(start=start), resolve)
    if found is None:
        return None
    descended, error, tied = found
    if len(tied):
        done = " The slopes are the smallest that fit." if descended.converged else ""
        problem = describe_redundancy(design, tied)
        warn(f"{problem}.{done} Remove some, or add l2=.", CollinearityWarning)
    if not descended.converged:
        bound = f" Their relative error is under {error:.0e}." if error < 0.1 else ""
        warn(
            "The features are so nearly redundant that the slopes may have under ten digits after "
            f"{descended.epochs:,} epochs, and the direct solver would need "
            f"{gibibytes(direct_size(source))} of memory.{bound} Centre or remove the nearly "
            "redundant features, or pass a larger l2=.",
            AccuracyWarning,
        )
    return descended


def solve_directly(source: Source, options: Options) -> Outcome:
    """By a working set of the features, in the row space, or as usual from the moments."""
    if options.constraints and wants_working_set(source, options):
        chunks = split_targets(source)
        return join([WorkingSet(chunk, options, solve_rows).solve(options) for chunk in chunks])
    if source.is_wide and not options.constraints:
        return solve_in_row_space(source, options, solve_directly)
    if source.targets == 1:
        return outcome_of([solve_rows(source, options)])
    return outcome_of(solve_targets(source, options))
