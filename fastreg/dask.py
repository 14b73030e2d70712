"""Fit Dask arrays and data frames. It needs the ``dask`` extra."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import NamedTuple, TypeAlias, TypeVar

import dask
import numpy as np

from ._api.docs import documented
from ._batches.base_levels import spanned_bases, without_bases
from ._batches.likelihood import fit_likelihood
from ._batches.panel_totals import (
    AnyTotal,
    KeyedReading,
    add_totals,
    read_keyed,
    reduce_keyed,
    too_many_sets,
)
from ._batches.partitions import Delayed, UnequalBlocksError, pair_rows
from ._batches.solve import solve_total
from ._batches.totals import Total, reduce_batch
from ._data.containers import as_columns
from ._data.counts import Counts
from ._data.slopes import refuse_slopes
from ._problem.losses import Likelihood, Loss, LossChoice, Squared, read_loss
from ._problem.offsets import (
    base_of,
    posed,
    read_offset,
    without_offset_column,
    without_offsetless_rows,
)
from ._problem.options import Options, read_options
from ._problem.problem import Problem, Reading, read_first, read_more, warn_of_lost_row
from ._problem.supported import check_not_text, check_supported
from ._results.fit import Fit
from ._source.design import Design
from ._source.faults import empty_columns, no_rows_because
from ._source.source import Source, kept_rows
from ._terms.expansions import Expand
from ._terms.training import Learned, PendingStatistics, UnlearnedError, merge_pending
from ._threads import one_thread
from ._types import Collinear, Data, Missing, Precision

__all__ = ["fit"]

_FAN_IN = 8

Block: TypeAlias = tuple[Data, ...]  # a partition's X, y and any weights and keys
Result = TypeVar("Result")


class _Job(NamedTuple):
    """What a task needs besides its block."""

    options: Options
    arguments: tuple[str, ...]  # the names of a block's parts
    key_column: str | None  # of X, if absorb= names one
    learned: Learned  # by the expansions, from all the partitions
    has_counts: bool  # whether the weights came as `Counts`
    loss: Loss
    offset: str | float | None  # a column of X or one number, and so no part of a block
    design: Design | None = None  # once all the partitions have settled it
    base: float = 0.0  # of the intercept, which cancels a large offset


class _Report(NamedTuple):
    """Some partitions' moments, and what the user must hear: a worker's warnings stay there."""

    total: AnyTotal
    lost_row: str | None
    empty_columns: list[str] | None  # None if there were no rows at all
    pending: PendingStatistics  # what the expansions must learn before there can be moments
    base: float = 0.0  # that the first of them would choose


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
        others += " and offset" * ("offset" in job.arguments)
        raise UnequalBlocksError(f"X, y and any {others} have {sizes} rows. They need as many.")
    if not sizes[0]:
        return None
    given = dict(zip(job.arguments, block, strict=True))
    if job.has_counts:
        given["weights"] = Counts(given["weights"])
    options = job.options

    check_not_text(given["y"], job.loss)
    offset = given.get("offset", job.offset)
    if offset is not None:
        X = as_columns(given["X"], "X")
        offset = read_offset(X, offset)
        if options.missing == "drop":
            given["weights"] = without_offsetless_rows(offset, given.get("weights"), X)
        given["X"] = without_offset_column(X, offset)

    def read(features: Data, weights: Data) -> Reading:
        if job.design is None:
            reading = read_first(features, given["y"], weights, options, learned=job.learned)
        else:
            reading = read_more(job.design, features, given["y"], weights, job.design.drop)
        problem = Problem(reading.design, reading.source, options)
        problem = posed(problem, job.loss, offset, job.base)
        if job.design is None and isinstance(job.loss, Likelihood):
            check_supported(problem)
        return Reading(problem.design, problem.source, reading.lost_row)

    absorb = given.get("absorb", job.key_column)
    if absorb is None:
        return KeyedReading(read(given["X"], given.get("weights")), None)
    return read_keyed(given["X"], given["y"], given.get("weights"), absorb, options, read)


def _empty_in_all(parts: list[list[str] | None]) -> list[str] | None:
    found = [names for names in parts if names is not None]
    if not found:
        return None
    return [name for name in found[0] if all(name in names for names in found)]


def _reduce(job: _Job, number: int, block: Block) -> _Report:
    with _partition(number):
        try:
            found = _read(job, block)
        except UnlearnedError as error:
            return _Report(Total(), None, error.empty_columns, merge_pending([error.pending]))
        if found is None:
            return _Report(Total(), None, None, {})
        reading = found.reading
        total: AnyTotal
        if "absorb" in job.arguments or job.key_column is not None:
            total = reduce_keyed(found.data, job.options)
        else:
            total = reduce_batch(reading.design, reading.source, job.options)
        empty = [] if total.rows else empty_columns(reading.source)
    lost_row = reading.lost_row and f"{reading.lost_row} of partition {number}"
    return _Report(total, lost_row, empty, {}, base_of(reading.design, reading.source))


def _merge(*reports: _Report) -> _Report:
    total = add_totals(*(report.total for report in reports))
    lost_row = next((report.lost_row for report in reports if report.lost_row), None)
    empty = _empty_in_all([report.empty_columns for report in reports])
    pending = merge_pending([report.pending for report in reports])
    base = next((report.base for report in reports if report.base), 0.0)
    return _Report(total, lost_row, empty, pending, base)


def _map_and_merge(
    task: Callable[[int, Block], Result], merge: Callable[..., Result], blocks: list[Delayed]
) -> Result:
    parts = [dask.delayed(task)(number, block) for number, block in enumerate(blocks)]
    while len(parts) > 1:
        starts = range(0, len(parts), _FAN_IN)
        parts = [dask.delayed(merge)(*parts[start : start + _FAN_IN]) for start in starts]
    return parts[0].compute()


def _reduce_all(job: _Job, blocks: list[Delayed]) -> tuple[_Job, _Report]:
    """A pass that finds terms with something to learn reports that, and is then repeated."""
    while True:
        report = _map_and_merge(partial(_reduce, job), _merge, blocks)
        if not report.pending:
            return job, report
        if report.empty_columns:
            raise no_rows_because(report.empty_columns)
        found = {key: each.conclude(each.observation) for key, each in report.pending.items()}
        job = job._replace(learned={**job.learned, **found})


def _on_rows(
    job: _Job, task: Callable[[Source], Result], number: int, block: Block
) -> Result | None:
    """None for a partition in which no row counts."""
    with _partition(number), np.errstate(all="ignore"):
        found = _read(job, block)
        if found is None:
            return None
        source = found.reading.source
        return None if source.screened and not kept_rows(source).any() else task(source)


def _merge_found(merge: Callable[[Result, Result], Result], *parts: Result | None) -> Result | None:
    found = [part for part in parts if part is not None]
    with one_thread():
        return reduce(merge, found) if found else None


def _scan(
    job: _Job,
    blocks: list[Delayed],
    task: Callable[[Source], Result],
    merge: Callable[[Result, Result], Result],
) -> Result:
    found = _map_and_merge(partial(_on_rows, job, task), partial(_merge_found, merge), blocks)
    assert found is not None
    return found


def _fit_blocks(job: _Job, blocks: list[Delayed]) -> Fit:
    job, (total, lost_row, empty, _, base) = _reduce_all(job, blocks)
    if base and not job.base:
        model = _fit_blocks(job._replace(base=base), blocks)._model.raised_by(base)
        return Fit(model.design, model, job.loss)
    spanned = spanned_bases(total)
    total = without_bases(total, spanned)
    if total.design is None:
        raise no_rows_because(empty or ())
    design = total.design
    if isinstance(job.loss, Likelihood):
        assert isinstance(total, Total)
        scan = partial(_scan, job._replace(design=design), blocks)
        options = job.options.for_design(design)
        return Fit(design, fit_likelihood(scan, design, job.loss, options, *total.chunks), job.loss)

    def levels() -> Iterator[AnyTotal]:
        yield total
        # Partitions of very unlike sizes can each pass in float64, and their total still not.
        if job.options.precision == "auto":
            extended = job._replace(options=job.options._replace(precision="extended"))
            again = _map_and_merge(partial(_reduce, extended), _merge, blocks).total
            yield without_bases(again, spanned)

    warn_of_lost_row(lost_row)
    return Fit(*solve_total(levels(), job.options.for_design(design)))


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


def _check_loss(loss: Loss, absorb: Data, offset: Data) -> None:
    if not isinstance(loss, Squared | Likelihood):
        raise ValueError(
            f"fastreg.dask.fit does not take the {loss.name} loss, but only 'squared', 'logistic' "
            "and 'poisson'. Compute the rows, and use fr.fit."
        )
    if absorb is not None and isinstance(loss, Likelihood):
        raise ValueError(
            f'fastreg.dask.fit does not take absorb= with loss="{loss.name}". For effects with few '
            "levels, use expand=fr.OneHot(...). Or compute the rows, and use fr.fit."
        )
    if absorb is not None and offset is not None:
        raise ValueError("fastreg.dask.fit does not take offset= with absorb=. Subtract it from y.")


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
    loss: LossChoice = "squared",
    offset: Data = None,
) -> Fit:
    """Fit Dask collections, reducing each partition where it lies.

    Only moments travel, with the means of any absorbed levels. It runs on the current Dask
    scheduler or ``distributed.Client``. It sums hard partitions in double-double. It takes
    a first pass for what a `OneHot` or `Terms` must learn, and one to
    count rows if the partitions of X and y differ.

    Parameters
    ----------
    X : Dask array, data frame or Dask-backed DataArray of shape (m, n)
    y : Dask array, series or data frame of shape (m,) or (m, k)
        After a merge, sort or shuffle, or a frame's ``persist``, it and ``weights`` must be
        columns of the same frame as X, or slices of the same array.
    $intercept
    $weights
    $l2
    $terms
    $direct
    $constraints
    absorb : str, or Dask array or series of shape (m,), optional
        One set of keys, with an effect for each level. A column of X that it names is not a
        feature. Other keys are paired with the rows as ``weights`` are.
    loss : {"squared", "logistic", "poisson"}
        The last two take a pass for each step of Newton's method, and no ``absorb``.
    offset : str, number, or Dask array or series of shape (m,), optional
        Added to the hypothesis. A column of X that it names is not a feature.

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
    options = read_options(
        intercept=intercept,
        l2=l2,
        standardize=standardize,
        expand=expand,
        missing=missing,
        collinear=collinear,
        precision=precision,
        l1=l1,
        bounds=bounds,
        sum_to=sum_to,
    )
    chosen = read_loss(loss)
    _check_loss(chosen, absorb, offset)
    refuse_slopes(absorb)
    absorb = _one_set(X, absorb)
    key_column = absorb if isinstance(absorb, str) else None
    arguments = {"X": X, "y": y}
    if weights is not None:
        arguments["weights"] = weights.n if isinstance(weights, Counts) else weights
    if isinstance(name := arguments.get("weights"), str):
        if name not in getattr(X, "columns", ()):
            raise ValueError(f"weights names the column {name!r}, which X lacks.")
        arguments |= {"X": X.drop(columns=name), "weights": X[name]}
    if absorb is not None and key_column is None:
        arguments["absorb"] = absorb
    if offset is not None and not np.isscalar(offset):
        arguments["offset"], offset = offset, None
    job = _Job(
        options, tuple(arguments), key_column, {}, isinstance(weights, Counts), chosen, offset
    )
    try:
        return _fit_blocks(job, pair_rows(arguments))
    except UnequalBlocksError:
        return _fit_blocks(job, pair_rows(arguments, count_rows=True))
