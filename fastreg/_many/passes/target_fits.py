"""Fit many targets on one X by the kernels, a batch at a time."""

import numpy as np

from ..._kernels.simd.numbers import padded
from ..._passes.compiled.rows import load_panel
from ..._passes.compiled.slabs import table_of
from ..._problem.options import Options
from ..._source.source import Source
from ..._threads import run_blocks, split
from ..._types import Array
from ..estimates import Estimates
from ..kernels.blocks import BLOCK_WIDTH
from ..kernels.targets import Features, fit_targets
from ..targets import Targets
from .jobs import limits_cost, new_job

_SAMPLE_ROWS = 512


def _nearest_zero(values: Array) -> Array:
    """Each column's value of least size, as a shift that enlarges no value more than twofold."""
    sizes = np.where(np.isnan(values), np.inf, np.abs(values))
    return values[sizes.argmin(axis=0), np.arange(values.shape[1])]


def _load_features(X: Source, extended: bool) -> Features:
    n = X.features
    coordinates = X.identity()
    plain = load_panel(X, 0, X.rows, coordinates).rows[: X.rows]
    weights = plain[:, n].copy()
    kept = np.flatnonzero(weights)
    if extended:  # safe for every target, however far its rows are from the others
        coordinates.shift[:n] = _nearest_zero(plain[kept, :n])
    else:
        sample = kept[:: 1 + X.rows // _SAMPLE_ROWS]
        coordinates.shift[:n] = np.median(plain[sample, :n], axis=0)
    rows = load_panel(X, 0, X.rows, coordinates, extended).rows
    rows[..., n] = 0.0
    high_parts = rows[0] if extended else rows
    high_parts[:, n] = 1.0
    return Features(rows, weights, coordinates.shift)


def fit_side_by_side(
    X: Source, Y: Targets, chosen: Array, options: Options, out: Estimates, counts: Array,
    extended: bool,
) -> None:  # fmt: skip
    """Fit the ``chosen`` targets into their slots of ``out``, and of ``counts`` their rows."""
    features = _load_features(X, extended)
    kept = features.weights != 0
    job = new_job(X, options, np.ones(X.features + 2), out, extended)

    def task(first: int, last: int) -> None:
        for slots, block in Y.blocks(chosen[first:last]):
            shifts = np.full(padded(len(slots)), np.nan)  # for the kernel to choose
            if extended:
                shifts[: len(slots)] = _nearest_zero(block[kept])
            table = table_of([block])
            fit_targets(
                features, table, shifts, job._replace(slots=slots), counts, extended or None
            )

    nanoseconds = X.rows * padded(X.features + 1) / 8 + X.features**3 / 10 + 30
    nanoseconds += limits_cost(X, options, targets=1)
    edges = split(len(chosen), nanoseconds * (10 if extended else 1), BLOCK_WIDTH * job.batch_size)
    run_blocks(task, edges)
