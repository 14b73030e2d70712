"""The rows that each fold holds out and trains on.

``folds=`` is read as `Splits`. Folds that overlap are then cut into `Blocks` of rows that each
takes whole, so that they share one pass.
"""

from collections.abc import Iterable, Sequence, Sized
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._data.checks import check_count
from .._data.columns import Rows
from .._data.keys import read_keys
from .._source.faults import no_rows
from .._source.source import Source, kept_rows
from .._types import Array, Data

_BLOCKS_A_FOLD = 3  # enough for a time series with gaps
_MOST_EXTRA_BLOCKS = 64
_ROWS_A_BLOCK = 2000  # which cost more to read again than their moments do to merge


class Fold(NamedTuple):
    """Each side has a row that counts. A row that is listed twice counts twice."""

    test: Rows
    train: Rows | None = None  # None for all the other rows

    def times_tested(self, rows: int) -> Array:
        return _times_listed(self.test, rows)

    def times_trained(self, rows: int) -> Array:
        if self.train is None:
            return 1 - self.times_tested(rows)
        return _times_listed(self.train, rows)


class Splits(NamedTuple):
    folds: list[Fold]
    partition: bool  # whether each row that counts is held out once, and trained on otherwise


NO_FOLDS = Splits([], partition=True)  # for a search that only fits all the rows


def _times_listed(listed: Rows, rows: int) -> Array:
    if not isinstance(listed, slice):
        return np.bincount(listed, minlength=rows)
    times = np.zeros(rows, np.int8)
    times[listed] = 1
    return times


def _compact(rows: Array) -> Rows:
    """Neighbouring rows as a slice, which is read in place."""
    if (np.diff(rows) == 1).all():
        return slice(int(rows[0]), int(rows[-1]) + 1)
    return rows


def _by_label(source: Source, labels: Data) -> list[Rows]:
    codes = read_keys(labels, source.origin.X, source.origin.y, "folds").codes()
    if codes.min() < 0:
        raise ValueError(f"folds has a missing label in row {codes.argmin()}.")
    edges = pairwise([0, *np.bincount(codes).cumsum().tolist()])
    folds: list[Rows] = [slice(start, stop) for start, stop in edges]
    if (codes[1:] < codes[:-1]).any():
        small_codes = codes.astype(np.min_scalar_type(len(folds)))  # which NumPy sorts by counting
        order = np.argsort(small_codes, kind="stable")
        folds = [order[rows] for rows in folds]
    kept = kept_rows(source)
    folds = [rows for rows in folds if kept[rows].any()]
    if len(folds) < 2:
        raise ValueError("folds must put the kept rows into at least two folds.")
    return folds


def _contiguous(source: Source, count: int) -> list[Rows]:
    kept = np.flatnonzero(kept_rows(source)) if source.screened else range(source.rows)
    if not len(kept):
        raise no_rows(source)
    if count > len(kept):
        raise ValueError(f"folds must be at most the {len(kept)} kept rows; got {count}.")
    size, longer = divmod(len(kept), count)
    starts = [int(kept[i * size + min(i, longer)]) for i in range(1, count)]
    return [slice(start, stop) for start, stop in pairwise([0, *starts, source.rows])]


def _positions(listed: Data, rows: int) -> Array:
    positions = np.arange(rows)[listed] if isinstance(listed, slice) else np.asarray(listed)
    if positions.dtype == bool and positions.shape == (rows,):
        return np.flatnonzero(positions)
    if positions.ndim != 1 or (positions.size and positions.dtype.kind not in "iu"):
        raise TypeError(
            f"Each side of a pair in folds must be row numbers, a slice, or a mask of all "
            f"{rows:,} rows; got {positions.dtype} values of shape {positions.shape}."
        )
    outside = positions[(positions < 0) | (positions >= rows)]
    if len(outside):
        raise ValueError(
            f"folds names row {outside[0]}, but the rows run from 0 to {rows - 1}. Pass "
            "positions, not an index's labels."
        )
    return positions.astype(np.intp, copy=False)


def _by_pairs(source: Source, pairs: Iterable[Data]) -> Splits:
    rows = source.rows
    kept = kept_rows(source)
    if not kept.any():
        raise no_rows(source)
    folds = []
    held_out = np.zeros(rows, int)
    for number, pair in enumerate(pairs):
        if not _is_pair(pair):
            raise TypeError(f"Item {number} of folds is not a (train, test) pair of row numbers.")
        train, test = (_positions(side, rows) for side in pair)
        if not kept[test].any():
            continue
        if not kept[train].any():
            raise ValueError(f"Pair {number} of folds has no kept row to train on.")
        fold = Fold(_compact(test), _compact(train))
        tested = fold.times_tested(rows)
        held_out += tested
        on_the_rest = (tested + fold.times_trained(rows) == 1).all()
        folds.append(Fold(fold.test) if on_the_rest else fold)
    if not folds:
        raise ValueError(
            "folds has no (train, test) pair that holds out a kept row. A generator serves only "
            "once: to use it again, make it a list."
        )
    partition = all(fold.train is None for fold in folds) and (held_out[kept] == 1).all()
    return Splits(folds, bool(partition))


def _is_pair(item: Data) -> bool:
    """Two labels of one row are no such pair."""
    if not isinstance(item, (tuple, list, np.ndarray)) or getattr(item, "ndim", 1) == 0:
        return False
    return len(item) == 2 and all(isinstance(side, slice) or np.ndim(side) for side in item)


def _holds_pairs(folds: Data) -> bool:
    if isinstance(folds, (list, tuple)):
        return bool(folds) and _is_pair(folds[0])
    return isinstance(folds, Iterable) and not isinstance(folds, Sized)


def read_folds(source: Source, folds: Data, X: Data, y: Data) -> Splits:
    """``X`` and ``y`` are the user's own, whose index or classes a splitter may look at."""
    if np.isscalar(folds):
        tests = _contiguous(source, check_count("folds", folds, 2))
    elif callable(getattr(folds, "split", None)):
        countable = X if hasattr(X, "shape") else np.empty((source.rows, 0))
        return _by_pairs(source, folds.split(countable, y))
    elif _holds_pairs(folds):
        return _by_pairs(source, folds)
    else:
        tests = _by_label(source, folds)
    return Splits([Fold(test) for test in tests], partition=True)


class Blocks(NamedTuple):
    """Sets of rows, and which of them add up to each side of each fold, and to the whole."""

    rows: list[Rows]
    tests: list[list[int]]
    trains: list[list[int]]
    whole: list[int]


def _shared_blocks(kept: Array, folds: Sequence[Fold]) -> Blocks | None:
    """Rows share a block if every fold treats them alike. None if that makes too many."""
    rows = len(kept)
    most = _BLOCKS_A_FOLD * len(folds) + min(_MOST_EXTRA_BLOCKS, rows // _ROWS_A_BLOCK)
    codes = np.zeros(rows, int)
    for fold in folds:
        tested = fold.times_tested(rows)
        trained = fold.times_trained(rows)
        if max(tested.max(), trained.max()) > 1:
            return None
        codes = 4 * codes + 2 * tested + trained
        used = np.bincount(codes) > 0
        if used.sum() > most:
            return None
        codes = (used.cumsum() - 1)[codes]
    small_codes = codes.astype(np.min_scalar_type(most))  # which NumPy sorts by counting
    order = np.argsort(small_codes, kind="stable")
    members = [some for some in np.split(order, np.bincount(codes).cumsum()) if kept[some].any()]
    members.sort(key=lambda some: some[0])
    firsts = [some[0] for some in members]
    return Blocks(
        rows=[_compact(some) for some in members],
        tests=[np.flatnonzero(fold.times_tested(rows)[firsts]).tolist() for fold in folds],
        trains=[np.flatnonzero(fold.times_trained(rows)[firsts]).tolist() for fold in folds],
        whole=list(range(len(members))),
    )


def _separate_blocks(rows: int, folds: Sequence[Fold]) -> Blocks:
    """Each side of each fold is a block of its own."""
    count = len(folds)
    trains = [
        np.flatnonzero(fold.times_trained(rows)) if fold.train is None else fold.train
        for fold in folds
    ]
    return Blocks(
        rows=[*(fold.test for fold in folds), *trains, slice(0, rows)],
        tests=[[i] for i in range(count)],
        trains=[[count + i] for i in range(count)],
        whole=[2 * count],
    )


def cut_into_blocks(source: Source, folds: Sequence[Fold]) -> Blocks:
    return _shared_blocks(kept_rows(source), folds) or _separate_blocks(source.rows, folds)
