"""Fit many ranges of rows: in batches where that pays, and otherwise singly."""

from .._moments.promise import Verdict
from .._problem.options import Options
from .._source.source import Source
from .._source.subsets import split_targets
from .estimates import SINGLY, Estimates, copy_null_vectors, has_any, having, new_estimates
from .ranges import Ranges
from .singly import SMALL_TABLE, fit_singly, suits_numpy, unconstrained, unused_slopes

WIDEST = 160  # columns past which single fits are faster
_WIDEST_WINDOWS = 400  # since they share their sums, which single fits cannot
_LARGE = 2**20  # cells in a group past which a single fit is as fast
_LONGEST_IN_PLACE = 2**18  # rows past which a batch's float64 roundings add up to too much


def _worth_batching(source: Source, options: Options, ranges: Ranges) -> Ranges:
    if ranges.size <= SMALL_TABLE:
        numbers = ranges.total_rows * source.columns
        if suits_numpy(source.route, options, ranges.size, numbers):
            return ranges.pick(slice(0))
    if ranges.rate or ranges.overlap:
        is_tall = ranges.size and ranges.longest > source.columns
        # A single fit solves in the space of its few rows, but not under constraints.
        widest = _WIDEST_WINDOWS if is_tall or options.constraints else WIDEST
        return ranges if source.columns <= widest else ranges.pick(slice(0))
    if source.columns > WIDEST:
        return ranges.pick(slice(0))
    large = ranges.stops - ranges.starts > min(_LARGE // source.columns, _LONGEST_IN_PLACE)
    return ranges.pick(~large) if large.any() else ranges


def _fit_into(source: Source, options: Options, ranges: Ranges, out: Estimates) -> None:
    batched = _worth_batching(source, options, ranges)
    if batched.size < ranges.size:
        out.status[ranges.slots] = SINGLY
    if batched.size:
        from .precision import fit_batched  # which imports Numba

        fit_batched(source, options, batched, out)
    if out.status.max() > 0:
        fit_singly(source, options, having(SINGLY | int(Verdict.AMBIGUOUS), ranges, out), out)


def _fit_by_targets(source: Source, options: Options, ranges: Ranges, count: int) -> Estimates:
    parameters = source.features + options.intercept
    out = new_estimates(count, parameters, source.targets)
    chunks = split_targets(source)
    if len(chunks) == 1:
        _fit_into(source, options, ranges, out)
        return out

    out.status[ranges.slots] = Verdict.ACCEPTED
    first = 0
    for chunk in chunks:
        part = new_estimates(count, parameters, chunk.targets)
        _fit_into(chunk, options, ranges, part)
        for name in ("theta", "stderr", "r2", "sigma", "remainder"):
            getattr(out, name)[..., first : first + chunk.targets] = getattr(part, name)
        out.status[:] |= part.status
        out.deficiency[:] = part.deficiency
        out.freedom[:] = part.freedom
        redundant = has_any(part.status, Verdict.REDUNDANT)
        out.null_vectors[redundant] = part.null_vectors[redundant]
        first += chunk.targets
    if options.constraints:
        out.deficiency[:] = unused_slopes(out.theta, options.intercept)
    return out


def fit_ranges(source: Source, options: Options, ranges: Ranges, count: int) -> Estimates:
    """A table of ``count`` fits, with verdicts for statuses. Slots of no range stay unfitted."""
    options.penalties(source.features)  # checks l2, even if nothing is fitted
    out = _fit_by_targets(source, options, ranges, count)
    if options.constraints and (redundant := having(Verdict.REDUNDANT, ranges, out)).size:
        ridge = unconstrained(options, source.features)
        copy_null_vectors(_fit_by_targets(split_targets(source)[0], ridge, redundant, count), out)
    return out
