"""A source of some of another's features, or of its targets.

Many targets are taken a few at a time: their products with one another would dominate the work.
"""

from collections.abc import Iterator

import numpy as np

from .._data.columns import Deferred, Gathered, Part
from .._threads import run_blocks, split
from .._types import Array
from .design import Layout
from .program import Term
from .source import Source, kept_rows


def _columns_of(part: Part, columns: Array) -> Part:
    if isinstance(part, Deferred):
        return Deferred(lambda rows: part[rows][:, columns], (part.shape[0], len(columns)))
    if len(columns) == part.shape[1]:
        return part
    if part.strides[0] < part.strides[1]:
        return part[:, columns]
    out = np.empty((part.shape[0], len(columns)), part.dtype)

    def copy(start: int, stop: int) -> None:
        part[start:stop].take(columns, axis=1, out=out[start:stop], mode="clip")  # unbuffered

    run_blocks(copy, split(part.shape[0], 3 * len(columns)))
    return out


def _weights_of_kept(source: Source) -> Part | None:
    """Those that keep the same rows, since a row may lack only columns that are left out."""
    if not source.drop:
        return source.weights
    return np.where(kept_rows(source), source.weight_values(), 0.0)[:, None]


def _plain_parts(whole: list[Part], chosen: Array) -> list[Part]:
    parts = []
    first = 0
    for part in whole:
        start, stop = np.searchsorted(chosen, [first, first + part.shape[1]])
        if stop > start:
            parts.append(_columns_of(part, chosen[start:stop] - first))
        first += part.shape[1]
    return parts


def some_features(source: Source, chosen: Array, extra: Array | None = None) -> Source:
    """The ``chosen`` features, which are sorted, then any ``extra`` column. The same rows count."""
    extras: list[Part] = [] if extra is None else [extra]
    weights = _weights_of_kept(source)
    layout = Layout(len(chosen) + len(extras))
    matrix = None
    if source.sparse is not None:
        from scipy.sparse import hstack

        from .._data.readers.sparse import SparseColumns

        pieces = [source.sparse[:, chosen], *extras]
        columns = SparseColumns(hstack(pieces, "csr") if extras else pieces[0], "X")
        parts = columns.parts()
        matrix = columns.matrix
    elif source.layout.terms is None:
        parts = _plain_parts(source.inputs, chosen) + extras
    else:
        whole = source.layout
        terms = [source.layout.terms[j] for j in chosen] + [Term(((whole.width, 1),))] * len(extras)
        used = {column for term in terms for column, _ in term.factors}
        levels = {column: known for column, known in whole.levels.items() if column in used}
        layout = Layout(whole.width + len(extras), None, tuple(terms), levels)
        parts = source.inputs + extras
    subset = Source(layout, parts, source.outputs, weights, False, source.origin, source.route)
    subset.has_counts = source.has_counts
    subset.sparse = matrix
    return subset


def some_targets(source: Source, chosen: Array) -> Source:
    """The ``chosen`` targets, which are sorted. The same rows count."""
    outputs = _plain_parts(source.outputs, chosen)
    return source.replace(source.inputs, outputs, _weights_of_kept(source))


def chunk_ranges(features: int, targets: int) -> list[range]:
    size = max(48, features)
    if targets <= 2 * size:
        return [range(targets)]
    return [range(first, min(first + size, targets)) for first in range(0, targets, size)]


def _some_columns(part: Part, start: int, stop: int) -> Part:
    if isinstance(part, Gathered):
        return Gathered.of(part.array[:, start:stop], part.rows)
    return part if isinstance(part, Deferred) else part[:, start:stop]


def _pieces(parts: list[Part], size: int) -> Iterator[list[Part]]:
    piece: list[Part] = []
    room = size
    for part in parts:
        if type(part) is Deferred and part.shape[1] > 1:  # it can only be read across its width
            part = part[0 : part.shape[0]]
        start = 0
        while start < part.shape[1]:
            stop = min(start + room, part.shape[1])
            piece.append(_some_columns(part, start, stop))
            room -= stop - start
            start = stop
            if not room:
                yield piece
                piece = []
                room = size
    if piece:
        yield piece


def targets_in_chunks(source: Source, size: int) -> list[Source]:
    """A source for each ``size`` targets, all with the same kept rows."""
    weights = _weights_of_kept(source)
    chunks = []
    for place, outputs in enumerate(_pieces(source.outputs, size)):
        chunks.append(source.replace(source.inputs, outputs, weights))
        chunks[-1].first_target = source.first_target + place * size
    return chunks


def split_targets(source: Source) -> list[Source]:
    """A source for each chunk of the targets, all with the same kept rows."""
    if source.targets <= 96:
        return [source]
    ranges = chunk_ranges(source.features, source.targets)
    if len(ranges) == 1:
        return [source]
    return targets_in_chunks(source, len(ranges[0]))


def each_target(source: Source) -> list[Source]:
    return [source] if source.targets == 1 else targets_in_chunks(source, 1)
