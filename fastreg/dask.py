"""Fit Dask arrays and data frames. It needs the ``dask`` extra."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar

import dask

from ._api.docs import documented
from ._inputs.expansions import (
    Expand,
    Expansion,
    OneHot,
    check_expand,
    found_levels,
    learns_levels,
    place_of,
)
from ._inputs.faults import empty_columns, kept_rows, no_rows_because
from ._inputs.labels import unite_levels
from ._inputs.options import Options, check_choice, check_options
from ._inputs.partitions import Delayed, UnequalBlocksError, pair_rows
from ._inputs.prepare import Reading, read_first
from ._inputs.traps import warn_of_lost_row
from ._kernels.solve import CANCELLED
from ._results.fit import Fit
from ._solvers.direct import conclude
from ._solvers.ladder import DOUBTS
from ._solvers.stream import Total, check_constant, combine, reduce_batch, solve_total
from ._threads import one_thread
from ._types import Array, Collinear, Data, Missing, Precision

__all__ = ["fit"]

_FAN_IN = 8

Block: TypeAlias = tuple[Data, ...]  # a partition's X, y and any weights
Result = TypeVar("Result")


class _Model(NamedTuple):
    """What every partition is read and reduced with."""

    options: Options
    expand: list[Expansion]
    missing: str


class _Levels(NamedTuple):
    """What some partitions found of the categories that have no levels yet."""

    values: dict[str | int, Array]  # by column
    empty_columns: list[str] | None  # None if there were no rows at all


class _Report(NamedTuple):
    """Some partitions' moments, and what the user must hear: a worker's warnings stay there."""

    total: Total
    lost_row: str | None
    empty_columns: list[str] | None


@contextmanager
def _partition(number: int) -> Iterator[None]:
    try:
        with one_thread():
            yield
    except (TypeError, ValueError) as error:
        raise type(error)(f"In partition {number}: {error}") from None


def _read(model: _Model, block: Block) -> Reading | None:
    """Read a partition, unless it has no rows."""
    sizes = [data.shape[0] for data in block]
    if len(set(sizes)) > 1:
        raise UnequalBlocksError(f"X, y and any weights have {sizes} rows. They need as many.")
    if not sizes[0]:
        return None
    X, y, weights = block if len(block) == 3 else (*block, None)
    terms = model.options.intercept, model.expand, model.missing
    return read_first(X, y, weights, *terms, allow_empty=any(map(learns_levels, model.expand)))


def _empty_in_all(parts: list[list[str] | None]) -> list[str] | None:
    found = [names for names in parts if names is not None]
    if not found:
        return None
    return [name for name in found[0] if all(name in names for names in found)]


def _learn(model: _Model, number: int, block: Block) -> _Levels:
    categories = [item for item in model.expand if isinstance(item, OneHot)]
    with _partition(number):
        reading = _read(model._replace(expand=list(categories)), block)
        if reading is None:
            return _Levels({}, None)
        source = reading.source
        kept = kept_rows(source)
        if not kept.any():
            return _Levels({}, empty_columns(source))
        X = source.origin[0]
        columns = [item.column for item in categories if item.levels is None]
        return _Levels({name: found_levels(X, place_of(X, name), kept) for name in columns}, [])


def _unite(*parts: _Levels) -> _Levels:
    found = [part.values for part in parts if part.values]
    values = {
        column: unite_levels((levels[column] for levels in found), f"X column {column!r}")
        for column in (found[0] if found else ())
    }
    return _Levels(values, _empty_in_all([part.empty_columns for part in parts]))


def _reduce(model: _Model, number: int, block: Block) -> _Report:
    with _partition(number):
        reading = _read(model, block)
        if reading is None:
            return _Report(Total(), None, None)
        moments = reduce_batch(reading.source, model.options)
        empty = empty_columns(reading.source) if moments is None else []
    lost_row = reading.lost_row and f"{reading.lost_row} of partition {number}"
    return _Report(Total(reading.design, moments), lost_row, empty)


def _merge(*reports: _Report) -> _Report:
    total = combine(*(report.total for report in reports))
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


def _with_levels(model: _Model, blocks: list[Delayed]) -> _Model:
    """The model with the levels of all partitions, so that each makes the same features."""
    levels = _map_and_merge(partial(_learn, model), _unite, blocks)
    if not levels.values:
        raise no_rows_because(levels.empty_columns or ())
    expand = [
        OneHot(item.column, levels=levels.values[item.column], base=item.base)
        if isinstance(item, OneHot) and item.levels is None
        else item
        for item in model.expand
    ]
    return model._replace(expand=expand)


def _fit_blocks(model: _Model, blocks: list[Delayed]) -> Fit:
    if any(map(learns_levels, model.expand)):
        model = _with_levels(model, blocks)
    report = _map_and_merge(partial(_reduce, model), _merge, blocks)
    if report.total.moments is None:
        raise no_rows_because(report.empty_columns or ())
    design, outcome, extended = solve_total(report.total, model.options)
    if outcome.verdict & (DOUBTS | CANCELLED) and not extended:
        options = model.options._replace(precision="extended")
        return _fit_blocks(model._replace(options=options), blocks)
    warn_of_lost_row(report.lost_row)
    check_constant(report.total)
    return conclude(design, model.options, outcome)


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
) -> Fit:
    """Fit by the normal equation, reducing each partition where it lies.

    Only moments travel. It runs on the current Dask scheduler or ``distributed.Client``. It
    repeats the pass in extended precision if float64 was not enough, and takes a first pass
    for the levels of any `OneHot` that has none, and one to count rows if the partitions of
    X and y differ.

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
    options = check_options(intercept, l2, standardize, collinear, precision)
    check_choice("missing", missing, ("raise", "drop"))
    model = _Model(options, check_expand(expand), missing)
    try:
        return _fit_blocks(model, pair_rows(X, y, weights))
    except UnequalBlocksError:
        return _fit_blocks(model, pair_rows(X, y, weights, count_rows=True))
