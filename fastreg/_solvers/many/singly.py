"""Fit one at a time what the batched kernels cannot settle."""

import numpy as np

from ..._inputs.options import Options
from ..._inputs.ranges import Ranges
from ..._inputs.source import Source
from ..._moments.estimates import Estimates
from ..._moments.verdict import Verdict
from ..._passes.compiled.many.predictions import at_one_row
from ..._results.inference import Inference
from ..direct.solve import solve_directly

_FORGOTTEN = 1100  # half-lives after which a weight is zero in float64


def fit_one(source: Source, options: Options, count: int) -> Estimates:
    """The single fit of ``count`` rows, as a table of one."""
    outcome = solve_directly(source, options)
    record = outcome.details.record()
    inference = Inference(record, options.intercept, count)
    remainder = np.zeros(source.targets)
    if options.intercept:
        remainder = record["level"] - at_one_row(record["theta"], record["centre"])
    return Estimates(
        theta=record["theta"][None],
        stderr=inference.stderr[None],
        r2=record["r2"][None],
        sigma=inference.sigma[None],
        status=np.array([int(outcome.verdict & (Verdict.INEXACT | Verdict.REDUNDANT))]),
        remainder=remainder[None],
    )


def _faded_rows(source: Source, ranges: Ranges, i: int) -> Source:
    start = int(ranges.starts[i])
    stop = int(ranges.stops[i])
    ages = (ranges.ticks[stop - 1] - ranges.ticks[start:stop]) * ranges.rate
    ages = ages[ages < _FORGOTTEN]
    rows = source.take(slice(stop - len(ages), stop))
    weights = rows.weight_values() * 2.0**-ages * ranges.factors[i]
    return rows.replace(rows.inputs, rows.outputs, weights[:, None])


def fit_singly(source: Source, options: Options, ranges: Ranges, out: Estimates) -> None:
    for i, slot in enumerate(ranges.slots):
        start = int(ranges.starts[i])
        stop = int(ranges.stops[i])
        rows = _faded_rows(source, ranges, i) if ranges.rate else source.take(slice(start, stop))
        for column, values in zip(out, fit_one(rows, options, stop - start), strict=True):
            column[slot] = values[0]
