"""Apply a table's fits to new rows."""

from collections.abc import Iterator

import numpy as np

from .._inputs.faults import chunks, raise_on_non_finite
from .._inputs.source import Source
from .._kernels.apply import apply_every_fit, apply_own_fits
from .._kernels.numbers import padded
from .._types import Array
from .columns import Columns


def _panels(source: Source, allow_nan: bool) -> Iterator[tuple[slice, Array]]:
    for start, stop in chunks(source, 2**16):
        panel, _, finite = source.panel(start, stop)
        if not finite:
            checked = source.replace(source.inputs, [], None, allow_nan)
            raise_on_non_finite(checked.take(slice(start, stop)), droppable=False)
        yield slice(start, stop), panel


def by_own_fit(columns: Columns, source: Source, fits: Array, allow_nan: bool) -> Array:
    """Apply fit ``fits[i]`` to row i, or give NaN where that is -1. The shape is (m, k)."""
    out = np.empty((source.rows, columns.theta.shape[2]))
    for rows, panel in _panels(source, allow_nan):
        model = (columns.theta, columns.remainder)
        apply_own_fits(panel, source.features, fits[rows], *model, out[rows])
    out[fits < 0] = np.nan
    return out


def by_every_fit(columns: Columns, source: Source, allow_nan: bool) -> Array:
    """Apply every fit, each of one target, to every row. The shape is (m, g)."""
    count, parameters, _ = columns.theta.shape
    terms = np.zeros((source.features + 2, padded(count)))
    terms[0, :count] = columns.remainder[:, 0]
    terms[-parameters:, :count] = columns.theta[:, :, 0].T
    out = np.empty((source.rows, count))
    for rows, panel in _panels(source, allow_nan):
        apply_every_fit(panel, source.features, terms, out[rows])
    return out
