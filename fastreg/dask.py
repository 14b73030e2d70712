"""Fit Dask arrays and data frames. It needs the ``dask`` extra."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar, cast

import dask

from ._api.docs import documented
from ._inputs.batch_keys import too_many_sets
from ._inputs.expansions import Expand, OneHot, found_levels, learns_levels, place_of
from ._inputs.faults import empty_columns, no_rows_because
from ._inputs.labels import unite_levels
from ._inputs.options import Options, check_options
from ._inputs.partitions import Delayed, UnequalBlocksError, pair_rows
from ._inputs.prepare import Reading, read_first
from ._inputs.rows import kept_rows
from ._inputs.traps import warn_of_lost_row
from ._results.fit import Fit
from ._solvers.direct.messages import tell_and_fit
from ._solvers.direct.stream import Total, check_constant, reduce_batch, solve_total
from ._solvers.effects.batches import KeyedReading, read_keyed, reduce_keyed
from ._solvers.effects.stream import AnyTotal, PanelTotal, add_totals, fit_total
from ._threads import one_thread
from ._types import Array, Collinear, Data, Missing, Precision

__all__ = ["fit"]

_FAN_IN = 8

Block: TypeAlias = tuple[Data, ...]  # a partition's X, y and any weights and keys
Result = TypeVar("Result")


class _Job(NamedTuple):
    """What a task needs besides its block."""

    options: Options
    arguments: tuple[str, ...]  # the names of a block's parts
    key_column: str | None  # of X, if absorb= names one

    def with_options(self, **changes: Data) -> "_Job":
        return self._replace(options=self.options._replace(**changes))


class _Levels(NamedTuple):
    """What some partitions found of the categories that have no levels yet."""

    values: dict[str | int, Array]  # by column
    empty_columns: list[str] | None  # None if there were no rows at all


class _Report(NamedTuple):
    """Some partitions' moments, and what the user must hear: a worker's warnings stay there."""

    total: AnyTotal
    lost_row: str | None
    empty_columns: list[str] | None


@contextmanager
def _partition(number: int) -> Iterator[None]:
    try:
        with one_thread():
            yield
    except (TypeError, ValueError) as error:
        raise type(error)(f"In partition {number}: {error}") from None


def _read(job: _Job, block: Block) -> KeyedReading | None:
    """Read a partition, unless it has no rows."""
    sizes = [data.shape[0] for data in block]
    if len(set(sizes)) > 1:
        others = "weights and keys" if "absorb" in job.arguments else "weights"
        raise UnequalBlocksError(f"X, y and any {others} have {sizes} rows. They need as many.")
    if not sizes[0]:
        return None
    given = dict(zip(job.arguments, block, strict=True))
    options = job.options
    learning = any(map(learns_levels, options.expand))

    def read(features: Data, weights: Data) -> Reading:
        return read_first(features, given["y"], weights, options, allow_empty=learning)

    absorb = given.get("absorb", job.key_column)
    if absorb is None:
        return KeyedReading(read(given["X"], given.get("weights")), None)
    return read_keyed(given["X"], given["y"], given.get("weights"), absorb, options, read)


def _empty_in_all(parts: list[list[str] | None]) -> list[str] | None:
    found = [names for names in parts if names is not None]
    if not found:
        return None
    return [name for name in found[0] if all(name in names for names in found)]


def _learn(job: _Job, number: int, block: Block) -> _Levels:
    categories = [item for item in job.options.expand if isinstance(item, OneHot)]
    with _partition(number):
        found = _read(job.with_options(expand=tuple(categories)), block)
        if found is None:
            return _Levels({}, None)
        source = found.reading.source
        kept = kept_rows(source)
        if not kept.any():
            return _Levels({}, empty_columns(source))
        X = source.origin.X
        columns = [item.column for item in categories if item.levels is None]
        return _Levels({name: found_levels(X, place_of(X, name), kept) for name in columns}, [])


def _unite(*parts: _Levels) -> _Levels:
    found = [part.values for part in parts if part.values]
    values = {
        column: unite_levels((levels[column] for levels in found), f"X column {column!r}")
        for column in (found[0] if found else ())
    }
    return _Levels(values, _empty_in_all([part.empty_columns for part in parts]))


def _reduce(job: _Job, number: int, block: Block) -> _Report:
    with _partition(number):
        found = _read(job, block)
        if found is None:
            return _Report(Total(), None, None)
        reading = found.reading
        total: AnyTotal
        if "absorb" in job.arguments or job.key_column is not None:
            total = reduce_keyed(found.data, job.options)
        else:
            total = reduce_batch(reading.design, reading.source, job.options)
        empty = [] if total.rows else empty_columns(reading.source)
    lost_row = reading.lost_row and f"{reading.lost_row} of partition {number}"
    return _Report(total, lost_row, empty)


def _merge(*reports: _Report) -> _Report:
    total = add_totals(*(report.total for report in reports))
    lost_row = next((report.lost_row for report in reports if report.lost_row), None)
    return _Report(total, lost_row, _empty_in_all([report.empty_columns for report in reports]))


def _map_and_merge(
    task: Callable[[int, Block], Result], merge: Callable[..., Result], blocks: list[Delayed]
) -> Result:
    parts = [dask.delayed(task)(number, block) for number, block in enumerate(blocks)]
    while len(parts) > 1:
        starts = range(0, len(parts), _FAN_IN)
        parts = [dask.delayed(merge)(*parts[start : start + _FAN_IN]) for start in starts]
    return parts[0].compute()


def _with_levels(job: _Job, blocks: list[Delayed]) -> _Job:
    """The job with the levels of all partitions, so that each makes the same features."""
    levels = _map_and_merge(partial(_learn, job), _unite, blocks)
    if not levels.values:
        raise no_rows_because(levels.empty_columns or ())
    expand = [
        OneHot(item.column, levels=levels.values[item.column], base=item.base)
        if isinstance(item, OneHot) and item.levels is None
        else item
        for item in job.options.expand
    ]
    return job.with_options(expand=tuple(expand))


def _fit_blocks(job: _Job, blocks: list[Delayed]) -> Fit:
    if any(map(learns_levels, job.options.expand)):
        job = _with_levels(job, blocks)
    total, lost_row, empty = _map_and_merge(partial(_reduce, job), _merge, blocks)
    if total.design is None:
        raise no_rows_because(empty or ())

    def reduce_precisely() -> AnyTotal:
        extended = job.with_options(precision="extended")
        return _map_and_merge(partial(_reduce, extended), _merge, blocks).total

    options = job.options.for_design(total.design)
    if isinstance(total, PanelTotal):
        warn_of_lost_row(lost_row)
        return fit_total(total, options, reduce_precisely=reduce_precisely)
    outcome = solve_total(total, options, cast(Callable[[], Total], reduce_precisely))
    warn_of_lost_row(lost_row)
    check_constant(total)
    return tell_and_fit(total.design, options, outcome)


def _one_set(X: Data, absorb: Data) -> Data:
    """A column's name or the keys, out of any list of sets."""
    if isinstance(absorb, (list, tuple)) and absorb:
        names = list(getattr(X, "columns", ()))

        def is_a_set(piece: Data) -> bool:
            return piece in names if isinstance(piece, str) else bool(getattr(piece, "ndim", 0))

        if is_a_set(absorb[0]) and all(map(is_a_set, absorb)):
            if len(absorb) > 1:
                raise too_many_sets(len(absorb))
            absorb = absorb[0]
    if getattr(absorb, "ndim", 1) == 2 and absorb.shape[1] > 1:
        raise too_many_sets(absorb.shape[1])
    return absorb


@documented
def fit(
    X: Data,
    y: Data,
    *,
    intercept: bool = True,
    weights: Data = None,
    l2: Data = 0.0,
    standardize: bool = False,
    expand: Expand = None,
    missing: Missing = "raise",
    collinear: Collinear = "min_norm",
    precision: Precision = "auto",
    l1: Data = 0.0,
    bounds: Data = None,
    sum_to: float | None = None,
    absorb: Data = None,
) -> Fit:
    """Fit by the normal equation, reducing each partition where it lies.

    Only moments travel, with the means of any absorbed levels. It runs on the current Dask
    scheduler or ``distributed.Client``. It repeats the pass in extended precision if float64 was
    not enough, and takes a first pass for the levels of any `OneHot` that has none, and one to
    count rows if the partitions of X and y differ.

    Parameters
    ----------
    X : Dask array, data frame or Dask-backed DataArray of shape (m, n)
    y : Dask array, series or data frame of shape (m,) or (m, k)
        After a merge, sort or shuffle, it and ``weights`` must be columns of the same frame
        as X, or slices of the same array.
    $intercept
    $weights
    $l2
    $terms
    $direct
    $limits
    absorb : str, or Dask array or series of shape (m,), optional
        One set of keys, with an effect for each level. A column of X that it names is not a
        feature. Other keys are paired with the rows as ``weights`` are.

    Returns
    -------
    Fit

    Examples
    --------
    >>> import dask.array as da, fastreg.dask
    >>> x = da.arange(100, chunks=30)
    >>> fastreg.dask.fit(x, 1 + 2 * x).theta
    array([1., 2.])
    """
    options = check_options(locals())
    absorb = _one_set(X, absorb)
    key_column = absorb if isinstance(absorb, str) else None
    arguments = {"X": X, "y": y}
    if weights is not None:
        arguments["weights"] = weights
    if absorb is not None and key_column is None:
        arguments["absorb"] = absorb
    job = _Job(options, tuple(arguments), key_column)
    try:
        return _fit_blocks(job, pair_rows(arguments))
    except UnequalBlocksError:
        return _fit_blocks(job, pair_rows(arguments, count_rows=True))
