"""Fit Dask arrays and data frames. It needs the ``dask`` extra."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import dask
import dask.array
import numpy as np

from ._api.docs import documented
from ._inputs.expansions import Expand, OneHot, check_expand, place_of
from ._inputs.faults import kept_rows
from ._inputs.options import Options, check_choice, check_options
from ._inputs.prepare import prepare
from ._kernels.solve import CANCELLED
from ._results.fit import Fit
from ._solvers.direct import conclude
from ._solvers.ladder import DOUBTS
from ._solvers.stream import Total, combine, reduce_batch, solve_total
from ._threads import one_thread
from ._types import Collinear, Data, Missing, Precision

__all__ = ["fit"]

_FAN_IN = 8


def _partitions(data: Data, X: Data, argument: str) -> list[Any]:
    """The delayed blocks of whole rows, cut like those of ``X`` where sizes are known."""
    rows = X.chunks[0] if isinstance(X, dask.array.Array) else (np.nan,)
    known = not np.isnan(sum(rows))
    if not dask.is_dask_collection(data):
        if not known:
            raise TypeError(
                f"{argument} must be a Dask collection, as X's chunk sizes are unknown."
            )
        data = dask.array.from_array(np.asanyarray(data), chunks=-1)
    if not isinstance(data, dask.array.Array):
        if (
            data.known_divisions
            and getattr(X, "known_divisions", False)
            and data.divisions != X.divisions
        ):
            data = data.repartition(divisions=X.divisions, force=True)
        return list(data.to_delayed())
    if data.ndim not in (1, 2):
        raise ValueError(f"{argument} must be 1-D or 2-D; got shape {data.shape}.")
    if known and not np.isnan(data.shape[0]):
        if data.shape[0] != sum(rows):
            raise ValueError(f"X has {sum(rows)} rows but {argument} has {data.shape[0]}.")
        data = data.rechunk({0: rows})
    data = data.rechunk({1: -1}) if data.ndim == 2 else data
    # Unoptimised, so that the work that X and y share is done once.
    return list(data.to_delayed(optimize_graph=False).ravel())


@contextmanager
def _partition(number: int) -> Iterator[None]:
    try:
        with one_thread():
            yield
    except (TypeError, ValueError) as error:
        raise type(error)(f"In partition {number}: {error}") from None


def _learn(expand: Any, missing: str, number: int, *data: Data) -> list[Any]:
    with _partition(number):
        X, y, weights = data
        categories = [e for e in expand if isinstance(e, OneHot)]
        design, source = prepare(X, y, weights, True, categories, missing, allow_empty=True)
        places = [place_of(source.origin[0], e.column) for e in categories if e.levels is None]
        any_kept = source.rows and kept_rows(source).any()
        return [design.layout.levels[j] if any_kept else [] for j in places]


def _unite(*levels: list[Any]) -> list[Any]:
    return [sorted(set().union(*same)) for same in zip(*levels, strict=True)]


def _reduce(options: Options, expand: Any, missing: str, number: int, *data: Data) -> Total:
    with _partition(number):
        if not data[0].shape[0] and not data[1].shape[0]:
            return Total()
        X, y, weights = data
        design, source = prepare(X, y, weights, options.intercept, expand, missing)
        return Total(design, reduce_batch(source, options))


def _map_and_merge(task: Callable[..., Any], merge: Callable[..., Any], blocks: list[Any]) -> Any:
    parts = [dask.delayed(task)(i, *block) for i, block in enumerate(blocks)]
    while len(parts) > 1:
        parts = [
            dask.delayed(merge)(*parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)
        ]
    return parts[0].compute()


@documented
def fit(
    X: Data,
    y: Data,
    *,
    intercept: bool = True,
    weights: Data = None,
    l2: Any = 0.0,
    standardize: bool = False,
    expand: Expand = None,
    missing: Missing = "raise",
    collinear: Collinear = "min_norm",
    precision: Precision = "auto",
) -> Fit:
    """Fit by the normal equation, reducing each partition where it lies.

    Only moments travel. It runs on the current Dask scheduler or ``distributed.Client``. It
    repeats the pass in extended precision if float64 was not enough, and takes a first pass
    for the levels of any `OneHot` that has none.

    Parameters
    ----------
    X : Dask array or data frame of shape (m, n)
    y : Dask array, series or data frame of shape (m,) or (m, k)
        Where chunk sizes are unknown, it and ``weights`` must be partitioned like X.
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
    options, expand = (
        check_options(intercept, l2, standardize, collinear, precision),
        check_expand(expand),
    )
    check_choice("missing", missing, ("raise", "drop"))
    if not dask.is_dask_collection(X):
        raise TypeError("X must be a Dask array or data frame. For data in memory, use fr.fit.")
    columns = {"X": _partitions(X, X, "X"), "y": _partitions(y, X, "y")}
    columns["weights"] = (
        [None] * len(columns["X"]) if weights is None else _partitions(weights, X, "weights")
    )
    for argument, parts in columns.items():
        if len(parts) != len(columns["X"]):
            raise ValueError(
                f"X has {len(columns['X'])} partitions but {argument} has {len(parts)}. Partition "
                "them alike, or call compute_chunk_sizes() on the arrays."
            )
    blocks = list(zip(*columns.values(), strict=True))
    if unknown := [e for e in expand if isinstance(e, OneHot) and e.levels is None]:
        levels = dict(
            zip(
                unknown,
                _map_and_merge(partial(_learn, expand, missing), _unite, blocks),
                strict=True,
            )
        )
        expand = [
            OneHot(e.column, levels=levels[e]) if isinstance(e, OneHot) and e in levels else e
            for e in expand
        ]
    while True:
        total = _map_and_merge(partial(_reduce, options, expand, missing), combine, blocks)
        design, outcome, extended = solve_total(total, options)
        if extended or not outcome.verdict & (DOUBTS | CANCELLED):
            return conclude(design, options, outcome)
        options = options._replace(precision="extended")
