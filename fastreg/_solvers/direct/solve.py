"""A direct fit of any shape: reduce the rows to moments, and solve those accurately."""

from ..._problem.options import Options
from ..._source.source import Source
from ..._source.subsets import split_targets
from ..penalised.working_set import WorkingSet, wants_working_set
from .outcome import Outcome, join, outcome_of
from .precision import moments_of, solve_rows
from .row_space.solve import solve_in_row_space

__all__ = ["moments_of"]

_NARROW = 128  # features whose moments cost little even with fewer rows than that


def in_row_space(source: Source) -> bool:
    return source.features > max(source.rows, _NARROW)


def solve_directly(source: Source, options: Options) -> Outcome:
    if options.constraints and wants_working_set(source, options):
        chunks = split_targets(source)
        return join([WorkingSet(chunk, options, solve_rows).solve(options) for chunk in chunks])
    if in_row_space(source) and not options.constraints:
        return solve_in_row_space(source, options, solve_directly)
    if source.targets == 1:
        return outcome_of([solve_rows(source, options)])
    return outcome_of([solve_rows(chunk, options) for chunk in split_targets(source)])
