"""Cut Dask collections into blocks that hold the same rows of X, y, the weights and the keys.

Dask optimises each collection apart. It may then read each in different partitions, which costs
a pass to count their rows, or shuffle each into a different order, which cannot be undone.
``persist`` discards the graph, and with it the evidence of any shuffle.
"""

import math
import sys
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeAlias

import dask
import dask.array
import numpy as np

from .._data.readers.arrays import as_array
from .._types import Data

Delayed: TypeAlias = Data  # a task that gives a block of rows, or a tuple of them

# The steps of a data frame whose order of rows depends on timing or on the partitions.
_REORDERING = (
    "diskshuffle",
    "taskshuffle",
    "simpleshuffle",
    "p2pshuffle",
    "hashjoin",
    "broadcastjoin",
)


class UnequalBlocksError(ValueError):
    """Blocks that were paired on trust have different numbers of rows."""


class _Blocks(NamedTuple):
    """One argument, in blocks of whole rows."""

    tasks: list[Delayed]
    sizes: tuple[int, ...] | None
    shuffles: frozenset[str] = frozenset()
    persisted: frozenset[str] = frozenset()  # the frames that it was persisted as, or from


def _made_apart(argument: str) -> ValueError:
    return ValueError(
        f"X and {argument} were persisted apart, or come from a merge, sort or shuffle that Dask "
        "runs apart for each, so their rows may not pair up. Pass columns of one Dask data frame, "
        'as in fit(frame[features], frame["y"]), or convert that frame to one array and slice it. '
        "To keep it in memory, persist that whole frame or array."
    )


def _is_frame(data: Data) -> bool:
    return dask.is_dask_collection(data) and hasattr(data, "divisions")


def _is_xarray(data: Data) -> bool:
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(data, (xarray.DataArray, xarray.Variable))


def _without_xarray(arguments: dict[str, Data]) -> dict[str, Data]:
    """The arrays inside any of xarray's, whose rows must have the same coordinates."""
    first_index = None
    for argument, data in arguments.items():
        index = None
        if _is_xarray(data) and data.ndim:
            index = getattr(data, "indexes", {}).get(data.dims[0])
        if first_index is None:
            first_index = index
        elif index is not None and not index.equals(first_index):
            raise ValueError(
                f"The rows of {argument} have other coordinates than those of X. Put the samples "
                "on the first axis, and use xarray.align."
            )
    return {name: data.data if _is_xarray(data) else data for name, data in arguments.items()}


def _step(key: object) -> str:
    return str(key[0] if isinstance(key, tuple) else key)


def _shuffles(keys: Iterable[object]) -> frozenset[str]:
    steps = set(map(_step, keys))
    return frozenset(step for step in steps if step.replace("-", "").startswith(_REORDERING))


def _persisted(tasks: list[Delayed]) -> frozenset[str]:
    """The steps that hold data, or a cluster's futures, in place of the tasks that made it."""
    blocks = Counter(
        _step(key)
        for key, value in tasks[0].dask.items()
        if hasattr(value, "shape") or hasattr(value, "result")
    )
    least = min(len(tasks), 2)  # one block beside many is a lookup table, which orders no rows
    return frozenset(
        step for step, count in blocks.items() if count >= least and not step.startswith("array-")
    )


def _has_frames_chunks(sizes: tuple[float, ...]) -> bool:
    """Whether the sizes are unknown, or uneven as a shuffle leaves them. The last may be short."""
    return math.isnan(sum(sizes)) or max(sizes) - min(sizes[:-1] or sizes) > 1


def _blocks(data: Data, argument: str) -> _Blocks:
    if _is_frame(data):
        tasks = list(data.to_delayed())
        return _Blocks(tasks, None, _shuffles(tasks[0].dask), _persisted(tasks))
    if not dask.is_dask_collection(data):
        return _in_memory(data, argument)
    if not isinstance(data, dask.array.Array):
        raise TypeError(
            f"{argument} must be a Dask array, series or data frame; got {type(data).__name__}. "
            "Convert it, as with .to_dask_dataframe()."
        )
    if data.ndim not in (1, 2):
        raise ValueError(f"{argument} must be 1-D or 2-D; got shape {data.shape}.")
    name = data.name
    has_frames_chunks = _has_frames_chunks(data.chunks[0])
    if data.ndim == 2:
        data = data.rechunk({1: -1})
    # Unoptimised, so that the work that X and y share is done once.
    tasks = list(data.to_delayed(optimize_graph=False).ravel())
    sizes = None if math.isnan(data.shape[0]) else data.chunks[0]
    persisted = _persisted(tasks)
    # An array's order is certain unless it came from a frame, which its name or its chunks show.
    from_frame = any("values-" in step for step in set(map(_step, data.dask)))
    if not (from_frame or (has_frames_chunks and name in persisted)):
        persisted = frozenset()
    return _Blocks(tasks, sizes, _shuffles(data.dask), persisted)


def _in_memory(data: Data, argument: str) -> _Blocks:
    if not hasattr(data, "iloc"):  # pandas' index is kept, to be checked against X's
        data = as_array(data, argument)
    return _Blocks([dask.delayed(data, traverse=False)], (len(data),))


def _together(*blocks: Data) -> tuple[Data, ...]:
    return blocks


def _origins(frame: Data) -> frozenset[str]:
    """Where a frame's rows are read and reordered, before any optimiser has its say."""
    steps = list(frame.expr.lower_completely().walk())
    sources = {str(step._name) for step in steps if not step.dependencies()}
    return _shuffles(step._name for step in steps) | sources


def _joined_frames(arguments: dict[str, Data]) -> list[Delayed] | None:
    """Columns of one frame as one collection, so that they share its reading and shuffling."""
    if not all(map(_is_frame, arguments.values())):
        return None
    from dask.dataframe import map_partitions

    frames = list(arguments.values())
    if len({frame.npartitions for frame in frames}) > 1:
        return None
    if len(set(map(_origins, frames))) > 1:
        return None
    joined = map_partitions(
        _together,
        *frames,
        meta=(None, object),
        align_dataframes=False,
        enforce_metadata=False,
        transform_divisions=False,
    )
    # The optimiser is free to give the branches a shuffle each, so see that it did not.
    branches = joined.optimize(fuse=False).expr.dependencies()
    shuffles = [_shuffles(step._name for step in branch.walk()) for branch in branches]
    if any(not (other <= shuffles[0] or shuffles[0] <= other) for other in shuffles):
        return None
    return list(joined.to_delayed())


class _Piece(NamedTuple):
    """Some rows of a block."""

    start: int
    stop: int
    block_size: int


def _join(pieces: list[_Piece], *blocks: Data) -> Data:
    parts = []
    for (start, stop, block_size), block in zip(pieces, blocks, strict=True):
        if block.shape[0] != block_size:
            raise UnequalBlocksError(f"A block has {block.shape[0]} rows, not {block_size}.")
        parts.append(getattr(block, "iloc", block)[start:stop])
    if len(parts) == 1:
        return parts[0]
    if hasattr(parts[0], "iloc"):
        return sys.modules["pandas"].concat(parts)
    masked = any(map(np.ma.isMaskedArray, parts))
    return np.ma.concatenate(parts) if masked else np.concatenate(parts)


def _recut(blocks: _Blocks, sizes: tuple[int, ...], wanted: tuple[int, ...]) -> list[Delayed]:
    """The same rows in blocks of the wanted sizes."""
    if sizes == wanted:
        return blocks.tasks
    edges = [0, *accumulate(sizes)]
    tasks = []
    for start, stop in pairwise([0, *accumulate(wanted)]):
        first = min(bisect_right(edges, start), len(sizes)) - 1
        last = max(bisect_left(edges, stop), first + 1)
        pieces = [
            _Piece(max(start - edges[i], 0), stop - edges[i], sizes[i]) for i in range(first, last)
        ]
        tasks.append(dask.delayed(partial(_join, pieces))(*blocks.tasks[first:last]))
    return tasks


def _count_rows(block: Data) -> int:
    return int(block.shape[0])


def _check_unique_index(argument: str, *blocks: Data) -> tuple[Data, ...]:
    """Frames that were made apart pair up if their indexes are sorted, equal and have no ties."""
    if not all(block.index.is_unique for block in blocks if hasattr(block, "iloc")):
        raise _made_apart(argument)
    return blocks


def _in_doubt(blocks: dict[str, _Blocks], argument: str) -> list[str]:
    """The arguments whose order only a sorted index can vouch for, if X is to pair with this."""
    X = blocks["X"]
    other = blocks[argument]
    if X.shuffles != other.shuffles:
        return list(blocks)
    if X.persisted & other.persisted:
        return []
    return [name for name in ("X", argument) if blocks[name].persisted]


def pair_rows(arguments: dict[str, Data], *, count_rows: bool = False) -> list[Delayed]:
    """A task for each block of X, which gives it and the same rows of the other arguments.

    Blocks of unknown size are paired in order if they are equally many, unless ``count_rows``.
    """
    arguments = _without_xarray(arguments)
    if not dask.is_dask_collection(arguments["X"]):
        raise TypeError("X must be a Dask array or data frame. For data in memory, use fr.fit.")
    joined = None if count_rows else _joined_frames(arguments)
    if joined is not None:
        return joined
    blocks = {name: _blocks(data, name) for name, data in arguments.items()}
    gather: Callable[..., tuple[Data, ...]] = _together
    for name in blocks:
        doubtful = [arguments[each] for each in _in_doubt(blocks, name)]
        if not all(_is_frame(data) and data.known_divisions for data in doubtful):
            raise _made_apart(name)
        if doubtful:
            gather = partial(_check_unique_index, name)
    columns = _cut_alike(blocks, count_rows)
    return [dask.delayed(gather)(*row) for row in zip(*columns, strict=True)]


def _cut_alike(blocks: dict[str, _Blocks], count_rows: bool) -> list[list[Delayed]]:
    sizes = {name: item.sizes for name, item in blocks.items() if item.sizes and not count_rows}
    unknown = [name for name in blocks if name not in sizes]
    equally_many = len({len(item.tasks) for item in blocks.values()}) == 1
    if unknown and equally_many and not count_rows:
        return [item.tasks for item in blocks.values()]
    counts = {name: list(map(dask.delayed(_count_rows), blocks[name].tasks)) for name in unknown}
    for name, found in dask.compute(counts)[0].items():
        sizes[name] = tuple(found)
    for name in blocks:
        if sum(sizes[name]) != sum(sizes["X"]):
            raise ValueError(f"X has {sum(sizes['X'])} rows but {name} has {sum(sizes[name])}.")
    return [_recut(item, sizes[name], sizes["X"]) for name, item in blocks.items()]
