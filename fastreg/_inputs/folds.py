"""Read ``folds=`` as the rows that each fold holds out."""

from itertools import pairwise

import numpy as np

from .._types import Data
from .checks import check_count
from .columns import Rows
from .faults import no_rows
from .keys import read_keys
from .rows import kept_rows
from .source import Source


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


def _in_blocks(source: Source, count: int) -> list[Rows]:
    kept = np.flatnonzero(kept_rows(source)) if source.screened else range(source.rows)
    if not len(kept):
        raise no_rows(source)
    if count > len(kept):
        raise ValueError(f"folds must be at most the {len(kept)} kept rows; got {count}.")
    size, longer = divmod(len(kept), count)
    starts = [int(kept[i * size + min(i, longer)]) for i in range(1, count)]
    return [slice(start, stop) for start, stop in pairwise([0, *starts, source.rows])]


def read_folds(source: Source, folds: Data) -> list[Rows]:
    """Each fold has a row that counts."""
    if np.isscalar(folds):
        return _in_blocks(source, check_count("folds", folds, 2))
    return _by_label(source, folds)
