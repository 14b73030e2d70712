"""Warn of options that do what they say, but on this data hardly what the user meant."""

import numpy as np

from .._errors import FastregWarning, warn
from .._types import Array
from .arrays import ArrayColumns
from .design import Design
from .rows import kept_rows, load
from .source import Source

_RIDGE = 1e-13  # lets redundant features be solved for
_SPANNED = 1e-10  # the share of a constant's sum of squares that rounding may leave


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


def warn_of_lost_row(description: str | None) -> None:
    if description is not None:
        warn(
            f'{description}, so missing="drop" drops that row for the other targets too. Use '
            "fr.fit_each, or a call for each target, to let each keep its own rows. To fit "
            "only complete rows, remove the others first.",
            FastregWarning,
        )


def may_lack_constant(design: Design) -> bool:
    """Whether there is no intercept, and there are categories that each leave out a base."""
    layout = design.layout
    if design.intercept or not layout.levels:
        return False
    # A formula codes its categories to suit the intercept.
    return not any(term.level == 0 or term.name for term in layout.terms or ())


def spans_constant(products: Array) -> bool:
    """Whether the features combine to a constant, given the cross-products of [features, 1]."""
    if not np.isfinite(products).all() or products[-1, -1] <= 0:
        return True  # there is no telling, and the fit will say what is wrong with the rows
    norms = np.sqrt(products.diagonal().clip(0))
    norms[norms == 0] = 1.0
    cosines = products / norms / norms[:, None]
    features = cosines[:-1, :-1] + _RIDGE * np.eye(len(cosines) - 1)
    with_constant = cosines[:-1, -1]
    explained = with_constant @ np.linalg.solve(features, with_constant)
    return bool(1 - explained < _SPANNED)


def _products_with_constant(source: Source) -> Array:
    """The unweighted cross-products of [features, 1], over the rows that count."""
    products = np.zeros((source.features + 1, source.features + 1))
    for start, stop in source.chunks(2**20):
        loaded = load(source, start, stop)
        kept = loaded.values[: source.features, loaded.weights != 0].T
        rows = np.column_stack([kept, np.ones(len(kept))])
        with np.errstate(all="ignore"):
            products += rows.T @ rows
    return products


def rows_span_constant(source: Source) -> bool:
    # If a sample's features make no constant then nor do all, which usually saves a pass.
    step = source.rows // (4 * source.features + 256)
    if step > 1:
        sample = source.take(np.arange(0, source.rows, step))
        if not spans_constant(_products_with_constant(sample)):
            return False
    return spans_constant(_products_with_constant(source))


def warn_of_missing_constant(design: Design) -> None:
    layout = design.layout
    column, levels = next(iter(layout.levels.items()))
    warn(
        f"With intercept=False and no constant column, the base level {levels[0]!r} of "
        f"{layout.column_name(column)!r} has no coefficient, so its effect is fixed at 0. Pass "
        "OneHot(..., base=False) to give every level one, or keep the intercept.",
        FastregWarning,
    )


def _same_values(source: Source, j: int, t: int) -> bool:
    X, _, y = source.origin
    assert y is not None
    (feature,) = X.parts([j])
    (target,) = y.parts([t])
    rows = slice(0, source.rows)
    return np.array_equal(feature[rows], target[rows], equal_nan=True)


def _copy_of_target(source: Source) -> int | None:
    """A column of X that is a target: under the same name or, in arrays, in the same memory."""
    X, _, y = source.origin
    if y is None or X.shape[1] < 2:
        return None
    if X.by_name and X.labels and y.labels:
        for name in set(y.labels).intersection(X.labels):
            j = X.labels.index(name)
            if j not in source.layout.levels and _same_values(source, j, y.labels.index(name)):
                return j
    if not (isinstance(X, ArrayColumns) and isinstance(y, ArrayColumns)):
        return None
    row_step, column_step = X.array.strides
    if not (np.may_share_memory(X.array, y.array) and column_step):
        return None
    j, rest = divmod(y.array.ctypes.data - X.array.ctypes.data, column_step)
    return j if not rest and 0 <= j < X.shape[1] and row_step == y.array.strides[0] else None


def warn_if_X_holds_y(source: Source) -> None:
    j = _copy_of_target(source)
    if j is not None:
        warn(
            f"{source.origin.X.where(j)} is the target itself, so the fit will only copy it. "
            "Leave that column out of X.",
            FastregWarning,
        )
