"""Cut the rows into blocks that each fold takes whole, so that overlapping folds share one pass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._data.columns import Rows
from .._source.source import Source, kept_rows
from .._types import Array
from .folds import Fold, compact

_BLOCKS_A_FOLD = 3  # enough for a time series with gaps
_MOST_EXTRA_BLOCKS = 64
_ROWS_A_BLOCK = 2000  # which cost more to read again than their moments do to merge


class Blocks(NamedTuple):
    """Sets of rows, and which of them add up to each side of each fold, and to the whole."""

    rows: list[Rows]
    tests: list[list[int]]
    trains: list[list[int]]
    whole: list[int]


def _shared(kept: Array, folds: Sequence[Fold]) -> Blocks | None:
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
        rows=[compact(some) for some in members],
        tests=[np.flatnonzero(fold.times_tested(rows)[firsts]).tolist() for fold in folds],
        trains=[np.flatnonzero(fold.times_trained(rows)[firsts]).tolist() for fold in folds],
        whole=list(range(len(members))),
    )


def _apart(rows: int, folds: Sequence[Fold]) -> Blocks:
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
    return _shared(kept_rows(source), folds) or _apart(source.rows, folds)
