"""A direct fit of any shape: reduce the rows to moments, and solve those accurately."""

from ..._moments.moments import Moments
from ..._moments.solution import Solution
from ..._passes.reduce import is_small, reduce
from ..._problem.options import Options
from ..._source.faults import no_rows
from ..._source.source import Source
from ..._source.subsets import split_targets
from ..._types import Array
from ..penalised.working_set import WorkingSet, wants_working_set
from .outcome import Outcome, join, outcome_of
from .precision import solve_accurately
from .row_space.solve import solve_in_row_space

_NARROW = 128  # features whose moments cost little even with fewer rows than that


def in_row_space(source: Source) -> bool:
    return source.features > max(source.rows, _NARROW)


def moments_of(source: Source, extended: bool, mix: bool = False) -> Moments:
    moments = reduce(source, extended, mix)
    if moments is None:
        raise no_rows(source)
    return moments


def solve_rows(
    source: Source, options: Options, start: Array | None = None, moments: Moments | None = None
) -> Solution:
    """Solve with the rows at hand, from their moments if those are known."""
    if moments is None:
        extended = options.precision == "extended" or is_small(source)
        moments = moments_of(source, extended, mix=not options.constraints)
    return solve_accurately(
        moments, options, lambda: moments_of(source, extended=True), source, start
    )


def solve_directly(source: Source, options: Options) -> Outcome:
    if options.constraints and wants_working_set(source, options):
        chunks = split_targets(source)
        return join([WorkingSet(chunk, options, solve_rows).solve(options) for chunk in chunks])
    if in_row_space(source) and not options.constraints:
        return solve_in_row_space(source, options, solve_directly)
    if source.targets == 1:
        return outcome_of([solve_rows(source, options)])
    return outcome_of([solve_rows(chunk, options) for chunk in split_targets(source)])
