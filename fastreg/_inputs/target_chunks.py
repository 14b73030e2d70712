"""Take many targets a few at a time: their products with one another would dominate the work."""

from collections.abc import Iterator

import numpy as np

from .columns import Deferred, Gathered, Part
from .rows import kept_rows
from .source import Source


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


def _in_chunks(source: Source, size: int) -> list[Source]:
    weights = source.weights
    if source.drop:
        weights = np.where(kept_rows(source), source.weight_values(), 0.0)[:, None]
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
    return _in_chunks(source, len(ranges[0]))


def each_target(source: Source) -> list[Source]:
    return [source] if source.targets == 1 else _in_chunks(source, 1)
