"""Calls that would do what they say, but on this data hardly what the user meant."""

from collections.abc import Iterator

import numpy as np

from .._errors import FastregWarning, warn
from .._types import Array, Data
from .arrays import ArrayColumns
from .program import Term
from .rows import kept_rows
from .source import Source


def find_lost_row(source: Source) -> str | None:
    """Describe the first row that is dropped only because some targets, but not all, lack it."""
    if source.targets < 2 or not source.drop:
        return None
    for start, stop in source.chunks():
        absent = np.isnan(source.target_values(start, stop))
        if not absent.any():
            continue
        partial = absent.any(axis=1) & ~absent.all(axis=1)
        if not partial.any():
            continue
        rows = source.take(slice(start, stop))
        lost = partial & kept_rows(rows.replace(rows.inputs, [], rows.weights))
        if lost.any():
            row = int(lost.argmax())
            y = source.origin.y
            assert y is not None
            return f"{y.where(int(absent[row].argmax()))} is missing in row {start + row}"
    return None


def warn_of_lost_row(description: str | None, fit_each_serves: bool = False) -> None:
    """``fit_each_serves`` if that function takes the same data and options as the call in hand."""
    if description is not None:
        each = ", or use fr.fit_each" if fit_each_serves else ""
        warn(
            f'{description}, so missing="drop" drops that row for the other targets too. To let '
            f"each keep its own rows, repeat this call for each target{each}. To fit only the "
            "complete rows, give the others the weight 0.",
            FastregWarning,
        )


def _same_values(source: Source, j: int, t: int) -> bool:
    """Whether a column of X has a target's values, which vary: a few rows may match by chance."""
    X, _, y = source.origin
    assert y is not None
    rows = slice(0, source.rows)
    target = y.parts([t])[0][rows]
    same = np.array_equal(X.parts([j])[0][rows], target, equal_nan=True)
    return same and bool((target != target[:1]).any())


def _place_in_memory(X: Array, y: Array) -> int | None:
    """The column of X that starts where y does, and has its stride."""
    row_step, column_step = X.strides
    if not (np.may_share_memory(X, y) and column_step):
        return None
    j, rest = divmod(y.ctypes.data - X.ctypes.data, column_step)
    return j if not rest and 0 <= j < X.shape[1] and row_step == y.strides[0] else None


def is_column_of(X: Data, y: Data) -> bool:
    """Whether both are arrays, and y is a view of one of several columns of X."""
    if not (type(X) is type(y) is np.ndarray and X.ndim == 2 and X.shape[1] > 1):
        return False
    return _place_in_memory(X, y) is not None


def _copies_of_targets(source: Source) -> Iterator[int]:
    """The columns of X that are targets: under the same name or, in arrays, in the same memory."""
    X, _, y = source.origin
    if y is None or X.shape[1] < 2:
        return
    if X.by_name and X.labels and y.labels:
        shared = set(y.labels).intersection(X.labels)
        for t, name in enumerate(y.labels if shared else ()):
            j = X.labels.index(name) if name in shared else None
            if j is not None and not source.layout.is_coded(j) and _same_values(source, j, t):
                yield j
    if isinstance(X, ArrayColumns) and isinstance(y, ArrayColumns):
        j = _place_in_memory(X.array, y.array)
        if j is not None:
            yield j


def check_X_lacks_y(source: Source) -> None:
    """Refuse a target that is a feature as it stands. Terms that transform it are deliberate."""
    terms = source.layout.terms
    for j in _copies_of_targets(source):
        if terms is None or Term(((j, 1),)) in (Term(*term[:3]) for term in terms):
            raise ValueError(
                f"{source.origin.X.where(j)} is the target itself, so the fit would only copy it. "
                "Leave that column out of the features. If it is meant, pass np.array(y) to fr.fit "
                "or the like: a copy, without names."
            )
