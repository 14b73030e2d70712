"""Apply a table's fits to new rows."""

from collections.abc import Iterator

import numpy as np

from ..._kernels.simd.numbers import padded
from ..._passes.compiled.slabs import load_panel
from ..._source.faults import raise_on_non_finite
from ..._source.source import Source
from ..._types import Array
from ..estimates import Estimates
from ..kernels.predict import apply_every_fit, apply_own_fits
from ..ranges import as_indices


def _panels(source: Source, allow_nan: bool) -> Iterator[tuple[slice, Array]]:
    identity = source.identity()
    for start, stop in source.chunks(2**16):
        panel = load_panel(source, start, stop, identity)
        if not panel.finite:
            checked = source.replace(source.inputs, [], None, allow_nan)
            raise_on_non_finite(checked.take(slice(start, stop)), droppable=False)
        yield slice(start, stop), panel.rows


def _frozen(values: Array) -> Array:
    """A read-only view, so that one compiled loop serves fresh tables and unpickled ones."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


def at_one_row(theta: Array, row: Array) -> Array:
    """One fit's prediction for each target, rounded only once. ``theta`` is (p, k)."""
    out = np.empty((1, theta.shape[1]))
    remainder = _frozen(np.zeros_like(out))
    only_fit = np.zeros(1, np.int64)
    apply_own_fits(np.array([row]), len(row), only_fit, _frozen(theta[None]), remainder, out)
    return out[0]


def by_own_fit(estimates: Estimates, source: Source, fits: Array, allow_nan: bool) -> Array:
    """Apply fit ``fits[i]`` to row i, or give NaN where that is -1. The shape is (m, k)."""
    theta = _frozen(estimates.theta)
    remainder = _frozen(estimates.remainder)
    fits = as_indices(fits)
    out = np.empty((source.rows, theta.shape[2]))
    for place, rows in _panels(source, allow_nan):
        apply_own_fits(rows, source.features, fits[place], theta, remainder, out[place])
    out[fits < 0] = np.nan
    return out


def by_every_fit(estimates: Estimates, source: Source, allow_nan: bool) -> Array:
    """Apply every fit, each of one target, to every row. The shape is (m, g)."""
    count, parameters, _ = estimates.theta.shape
    remainders = np.zeros(padded(count))
    remainders[:count] = estimates.remainder[:, 0]
    theta = np.zeros((source.features + 1, padded(count)))  # with intercepts, if only of zero
    theta[-parameters:, :count] = estimates.theta[:, :, 0].T
    out = np.empty((source.rows, count))
    for place, rows in _panels(source, allow_nan):
        apply_every_fit(rows, remainders, theta[0], theta[1:], out[place])
    return out
