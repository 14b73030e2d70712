"""Fit one at a time what the batched kernels cannot settle."""

import numpy as np

from ..._inputs.options import Options
from ..._inputs.source import Source
from ..._kernels.apply import apply_own_fits
from ..._kernels.solve import INEXACT, REDUNDANT
from ..._results.columns import Columns
from ..._results.inference import Inference
from ..direct import solve_directly
from .ranges import Ranges

_FORGOTTEN = 1100  # half-lives after which a weight is zero in float64


def fit_one(source: Source, options: Options, count: int) -> Columns:
    """The single fit of ``count`` rows, as a table of one."""
    outcome = solve_directly(source, options)
    record = outcome.details.record()
    inference = Inference(record, options.intercept, count)
    theta = np.array([record["theta"]])

    remainder = np.zeros((1, source.targets))
    if options.intercept:
        at_centre = np.empty_like(remainder)
        centre = np.array([record["centre"]])
        only_fit = np.zeros(1, np.int64)
        apply_own_fits(centre, source.features, only_fit, theta, remainder, at_centre)
        remainder = record["level"] - at_centre
    return Columns(
        theta=theta,
        stderr=inference.stderr[None],
        r2=record["r2"][None],
        sigma=inference.sigma[None],
        status=np.array([outcome.verdict & (INEXACT | REDUNDANT)]),
        remainder=remainder,
    )


def _faded_rows(source: Source, ranges: Ranges, i: int) -> Source:
    start = int(ranges.starts[i])
    stop = int(ranges.stops[i])
    ages = (ranges.ticks[stop - 1] - ranges.ticks[start:stop]) * ranges.rate
    ages = ages[ages < _FORGOTTEN]
    rows = source.take(slice(stop - len(ages), stop))
    weights = rows.weight_values() * 2.0**-ages * ranges.factors[i]
    return rows.replace(rows.inputs, rows.outputs, weights[:, None])


def fit_singly(source: Source, options: Options, ranges: Ranges, out: Columns) -> None:
    for i, slot in enumerate(ranges.slots):
        start = int(ranges.starts[i])
        stop = int(ranges.stops[i])
        rows = _faded_rows(source, ranges, i) if ranges.rate else source.take(slice(start, stop))
        for column, values in zip(out, fit_one(rows, options, stop - start), strict=True):
            column[slot] = values[0]
