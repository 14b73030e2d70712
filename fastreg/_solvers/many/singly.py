"""Fit one at a time what the batched kernels cannot settle."""

import numpy as np

from ..._inputs.options import Options
from ..._inputs.ranges import FORGOTTEN, Ranges
from ..._inputs.source import Source
from ..._moments.estimates import Estimates
from ..._moments.verdict import Verdict
from ..._passes.compiled.many.predictions import at_one_row
from ..._results.inference import Inference
from ..._route import kernels_in_charge
from ..._types import Array, Record
from ..direct.solve import solve_directly

_FEW = 48  # fits that are not worth compiling another kernel for
_FEW_ROWS = 2**17


def are_few(fits: int, rows: int) -> bool:
    """Whether to fit them singly. Small fits spend NumPy's budget, so that never costs much."""
    return fits <= _FEW and rows <= _FEW_ROWS and not kernels_in_charge()


def unused_slopes(theta: Array, intercept: bool) -> Array:
    """Each fit's deficiency under limits: the slopes that are 0 for all its targets.

    ``theta`` is (g, p, k).
    """
    return np.count_nonzero(~theta[:, int(intercept) :].any(axis=2), axis=1)


def _own_sigmas(record: Record, intercept: bool, count: int) -> Array:
    """Under limits, a target that is fitted by itself spends a row on each of its own slopes."""
    slopes = record["theta"][int(intercept) :]
    freedom = count - intercept - np.count_nonzero(slopes, axis=0)
    return record["residual"] / np.sqrt(np.where(freedom > 0, freedom, np.nan))


def fit_one(source: Source, options: Options, count: int, apart: bool = False) -> Estimates:
    """The single fit of ``count`` rows, as a table of one. ``apart`` makes each target a fit."""
    outcome = solve_directly(source, options)
    record = outcome.details.record()
    if source.has_counts:
        count = outcome.kept
    inference = Inference(record, options.intercept, count)
    sigma = inference.sigma
    if apart and options.limited:
        sigma = _own_sigmas(record, options.intercept, count)
    remainder = np.zeros(source.targets)
    if options.intercept:
        remainder = record["level"] - at_one_row(record["theta"], record["centre"])
    return Estimates(
        theta=record["theta"][None],
        stderr=inference.stderr[None],
        r2=record["r2"][None],
        sigma=sigma[None],
        status=np.array([int(outcome.verdict & (Verdict.INEXACT | Verdict.REDUNDANT))]),
        remainder=remainder[None],
        deficiency=np.array([len(record["theta"]) - inference.rank]),
    )


def rows_of(source: Source, ranges: Ranges, i: int) -> Source:
    """The rows of range i, with any fading in their weights."""
    start = int(ranges.starts[i])
    stop = int(ranges.stops[i])
    if not ranges.rate:
        return source.take(slice(start, stop))
    ages = (ranges.ticks[stop - 1] - ranges.ticks[start:stop]) * ranges.rate
    ages = ages[ages < FORGOTTEN]
    rows = source.take(slice(stop - len(ages), stop))
    weights = rows.weight_values() * 2.0**-ages * ranges.factors[i]
    return rows.replace(rows.inputs, rows.outputs, weights[:, None])


def fit_singly(source: Source, options: Options, ranges: Ranges, out: Estimates) -> None:
    for i, slot in enumerate(ranges.slots):
        count = int(ranges.stops[i] - ranges.starts[i])
        fit = fit_one(rows_of(source, ranges, i), options, count)
        for column, values in zip(out, fit, strict=True):
            column[slot] = values[0]
