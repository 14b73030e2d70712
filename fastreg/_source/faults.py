"""Find and name the value that spoiled a pass. Clean data never comes here."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._data.encoding import Categories
from .._data.labels import plain_labels
from .._errors import listing
from .._types import Array
from .program import Term
from .source import Source, load

UNSEEN_CURE = (
    'Remove such rows, or fit with them. predict also takes unseen="nan" and, for a single fit, '
    'unseen="average".'
)


def _where(source: Source, j: int) -> str:
    """Name one of the raw columns, which are X's and then y's."""
    X, places, y = source.origin
    if y is not None and j >= source.layout.width:
        return y.where(j - source.layout.width + source.first_target)
    return X.where(j if places is None else places[j])


def empty_columns(source: Source) -> list[str]:
    """Name the columns in which every value is missing."""
    first = 0
    parts = source.inputs + source.outputs
    if source.sparse is not None:  # its zeros are values
        first = source.layout.width
        parts = source.outputs
    if not source.rows or not parts:
        return []
    empty = np.ones(sum(part.shape[1] for part in parts), bool)
    for start, stop in source.chunks():
        empty &= np.isnan(np.hstack([part[start:stop] for part in parts])).all(axis=0)
        if not empty.any():
            break
    names = [_where(source, first + j) for j in np.flatnonzero(empty).tolist()]
    if source.weights is not None and np.isnan(source.weight_values()).all():
        names.append("weights")
    return names


def no_rows_because(empty: Sequence[str]) -> ValueError:
    """The error for a fit without rows, given the columns that have no values."""
    if not empty:
        return ValueError(
            "There are no rows to fit: all have zero weight or were dropped as missing."
        )
    others = f" (as for {len(empty) - 1:,} more)" if len(empty) > 1 else ""
    return ValueError(
        f"There are no rows to fit: every value of {empty[0]} is missing{others}. Fill it in or "
        "leave it out."
    )


def no_rows(source: Source | None = None) -> ValueError:
    return no_rows_because([] if source is None else empty_columns(source))


def heavy_weights() -> ValueError:
    return ValueError("The sum of the weights overflows float64. Divide them by a common factor.")


def _suspect_chunks(source: Source) -> Iterator[tuple[int, int]]:
    """The ranges worth loading. Loading all of a large sparse matrix would take too long."""
    if source.sparse is None:
        yield from source.chunks()
        return
    weights = source.weight_values()
    suspect = ~np.isfinite(weights) | (weights < 0)
    if source.targets:
        suspect |= ~np.isfinite(source.target_values()).all(axis=1)
    entries = source.sparse.tocoo()
    suspect[entries.row[~np.isfinite(entries.data)]] = True
    for row in np.flatnonzero(suspect & (weights != 0)).tolist():
        yield row, row + 1


def _unseen_level(source: Source, j: int, position: int) -> str:
    X, places, _ = source.origin
    layout = source.layout
    levels, codes = layout.factorised(X, j, places or range(layout.width), Categories(X))
    label = plain_labels(levels)[codes[position]]
    row = source.name_row(position)
    where = _where(source, j)
    if j in layout.computed:
        where = f"The category that is computed from {where}"
    if j in layout.computed and label == "inf":
        return f"{where} is not a finite real number in row {row}. Remove such rows, or change it."
    return (
        f"{where} has the unseen level {label!r} in row {row}. "
        f"The model knows {listing(layout.levels[j])}. {UNSEEN_CURE}"
    )


def _describe_expression(source: Source, term: Term, raw: Array, number: str) -> str:
    numbers = [j for j, _ in term.factors if not source.layout.is_coded(j)]
    values = " and ".join(f"{_where(source, j)} is {raw[j]:g}" for j in numbers)
    cure = "Remove such rows, or change the term, as from log(x) to log1p(x)."
    if "bs(" in (term.name or ""):
        cure = (
            "If that is beyond the spline's bounds, widen them, or fit with "
            'bs(..., extrapolation="clip") or "extend".'
        )
    problem = f"The term {term.name!r} is not a finite real number in row {number}"
    return f"{problem}, where {values}. {cure}"


def _describe(source: Source, row: int, loaded: Array, droppable: bool) -> str:
    position = row if source.positions is None else source.positions[row]
    number = source.name_row(position)
    if source.weights is not None:
        weight = float(source.weights[row : row + 1][0, 0])
        if not 0 <= weight < np.inf:
            return f"weights has {weight} in row {number}, but must be finite and not negative."
    raw = np.concatenate([part[row : row + 1][0] for part in source.inputs + source.outputs])
    if np.isfinite(raw).all():
        feature = int(np.isfinite(loaded).argmin())
        term = (source.layout.terms or ())[feature]
        if term.expression is not None:
            return _describe_expression(source, term, raw, number)
        column, _ = term.factors[0]
        return (
            f"The term {source.layout.names[feature]!r} is not a finite real number in row "
            f"{number}, where {_where(source, column)} is {raw[column]:g}. Shift or rescale the "
            "column, or leave it out of the expansion with columns=."
        )
    j = int(np.isfinite(raw).argmin())
    where = _where(source, j)
    if np.isnan(raw[j]):
        cure = (
            'Fill it in, or pass missing="drop".' if droppable else "Fill it in or remove the row."
        )
        return f"{where} has a missing value (NaN or null) in row {number}. {cure}"
    if j in source.layout.levels:
        return _unseen_level(source, j, position)
    _, _, y = source.origin
    found = y.infinite if y is not None and j >= source.layout.width else "an infinite value"
    return f"{where} has {found} in row {number}. Replace it or remove the row."


def raise_on_non_finite(source: Source, droppable: bool = True) -> None:
    """Raise for the first kept row that has NaN, infinity or a negative weight, if any has."""
    for start, stop in _suspect_chunks(source):
        loaded = load(source, start, stop)
        finite = np.isfinite(loaded.values).all(axis=0) & np.isfinite(loaded.weights)
        if not finite.all():
            row = int(finite.argmin())
            raise ValueError(_describe(source, start + row, loaded.values[:, row], droppable))
