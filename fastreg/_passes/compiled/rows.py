"""Load rows through the kernels, and hand them to Python or to other kernels."""

import math
from typing import NamedTuple

import numpy as np

from ..._kernels.copies import copy_rows
from ..._kernels.simd.numbers import padded
from ..._source.source import Coordinates, Loaded, Source
from ..._types import Array
from .slabs import Slabs

_AT_A_TIME = 2**24  # numbers, so that Ctrl-C is answered


class Panel(NamedTuple):
    """Rows of ``[features, targets, weight]``, padded both ways to whole vectors."""

    rows: Array  # with a first axis over the high and low parts, if it is extended
    finite: bool


def _on_a_line(memory: Array, shape: tuple[int, ...]) -> Array:
    skip = -memory.ctypes.data // 8 % 8
    return memory[skip : skip + len(memory) - 8].reshape(shape)


def aligned_empty(*shape: int) -> Array:
    """A float64 array that starts on a cache line."""
    return _on_a_line(np.empty(math.prod(shape) + 8), shape)


def aligned_zeros(*shape: int) -> Array:
    return _on_a_line(np.zeros(math.prod(shape) + 8), shape)


def load_panel(
    source: Source, start: int, stop: int, coordinates: Coordinates, extended: bool = False
) -> Panel:
    parts = (2,) if extended else ()
    rows = aligned_empty(*parts, padded(stop - start), padded(source.columns + 1))
    finite = True
    size = padded(1 + _AT_A_TIME // source.columns)
    for slab in Slabs(source, coordinates, extended).between(start, stop):
        for first in range(slab.start, slab.stop, size):
            last = min(first + size, slab.stop)
            _, clean = copy_rows(slab.reader, first, last, rows, first - start, extended or None)
            finite = finite and clean
    return Panel(rows, finite)


def load(source: Source, start: int, stop: int, coordinates: Coordinates | None = None) -> Loaded:
    panel = load_panel(source, start, stop, coordinates or source.identity())
    columns = panel.rows[: stop - start].T
    return Loaded(columns[: source.columns], columns[source.columns])
