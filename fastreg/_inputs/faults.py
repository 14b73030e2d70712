"""Find and name the value that spoiled a pass. Clean data never comes here."""

from collections.abc import Iterator

import numpy as np

from .._errors import listing
from .._types import Array
from .labels import factorise, plain_labels
from .source import Source


def chunks(source: Source, cells: int = 2**18) -> Iterator[tuple[int, int]]:
    size = max(1, cells // source.width)
    return ((start, min(start + size, source.rows)) for start in range(0, source.rows, size))


def no_rows() -> ValueError:
    return ValueError("There are no rows to fit: all have zero weight or were dropped as missing.")


def heavy_weights() -> ValueError:
    return ValueError("The sum of the weights overflows float64. Divide them by a common factor.")


def _suspect_chunks(source: Source) -> Iterator[tuple[int, int]]:
    """The ranges worth loading. Loading all of a large sparse matrix would take too long."""
    if source.sparse is None:
        yield from chunks(source)
        return
    entries, weights = source.sparse.tocoo(), source.weight_values()
    bad = ~np.isfinite(source.target_values().sum(1) if source.targets else weights) | ~(
        weights >= 0
    )
    bad[entries.row[~np.isfinite(entries.data)]] = True
    yield from ((row, row + 1) for row in np.flatnonzero(bad | np.isinf(weights)).tolist())


def _describe(source: Source, row: int, loaded: Array, droppable: bool) -> str:
    X, places, y = source.origin
    position = row if source.positions is None else source.positions[row]
    number = source.name_row(position)
    raw = np.concatenate([part[row : row + 1][0] for part in source.inputs + source.outputs])
    cure = 'Fill it in, or pass missing="drop".' if droppable else "Fill it in or remove the row."
    if not np.isfinite(loaded[source.ones]) and source.weights is not None:
        weight = source.weights[row : row + 1][0, 0]
        if not 0 <= weight < np.inf:
            return f"weights has {weight} in row {number}, but must be finite and not negative."
    for j in np.flatnonzero(~np.isfinite(raw)).tolist():
        if y is not None and j >= source.layout.width:
            where = y.where(j - source.layout.width + source.first_target)
        else:
            where = X.where(j if places is None else places[j])
        if np.isinf(raw[j]) and j in source.layout.levels:
            levels, codes = factorise(X, j if places is None else places[j])
            label = plain_labels(levels)[codes[position]]
            return (
                f"{where} has the unseen level {label!r} in row {number}. The model knows "
                f"{listing(source.layout.levels[j])}. Remove such rows, or fit with them."
            )
        if np.isnan(raw[j]):
            return f"{where} has a missing value (NaN or null) in row {number}. {cure}"
        return f"{where} has an infinite value in row {number}. Replace it or remove the row."
    j = int(np.flatnonzero(~np.isfinite(loaded))[0])
    column = (source.layout.terms or ())[j].factors[0][0]
    return (
        f"The term {source.layout.names[j]!r} is not a finite real number in row {number}, where "
        f"{X.where(column if places is None else places[column])} is {raw[column]:g}. Shift or "
        "rescale the column, or leave it out of the expansion with columns=."
    )


def raise_on_non_finite(source: Source, droppable: bool = True) -> None:
    """Raise for the first kept row that has NaN, infinity or a negative weight, if any has."""
    for start, stop in _suspect_chunks(source):
        panel, _, finite = source.panel(start, stop)
        if not finite:
            row = int(np.flatnonzero(~np.isfinite(panel).all(axis=1))[0])
            raise ValueError(_describe(source, start + row, panel[row], droppable))


def kept_rows(source: Source) -> Array:
    """Mark the rows that count."""
    if not source.drop or not source.rows:
        return source.weight_values() != 0
    return np.concatenate([source.panel(*c)[0][:, source.ones] != 0 for c in chunks(source)])
