"""Sigma, standard errors and degrees of freedom under fading weights.

A row's fading d says how much it matters, and is no precision. With X scaled by the roots of the
user's weights, let A = X'DX and B = X'D²X. The covariance is then ``sigma**2 * inv(A) B inv(A)``,
and the faded sum of squared residuals has the mean ``sigma**2 * (sum(d) - trace(inv(A) B))``.

Each fit leaves that trace in ``freedom``, and its sigma and errors as if the divisor were 1.
"""

import numpy as np

from .._moments.parts import DirectParts
from .._problem.options import Options
from .._route import Route
from .._source.source import Source, load
from .._types import Array
from .estimates import Estimates
from .passes.arrangement import fading_sums
from .ranges import Ranges

_LEAST_LEFT = 1e-8  # the share of sum(d) under which the divisor would be mostly rounding


def sandwich(
    rows: Source, fading: Array, parts: DirectParts, intercept: bool
) -> tuple[Array, float]:
    """A single fit's standard errors for a sigma of 1, and the trace of ``inv(A) B``."""
    whitener = parts.covariance.whitener
    root_weight = np.sqrt(parts.covariance.weight)
    errors = np.zeros(len(parts.theta))
    trace = 0.0
    for start, stop in rows.chunks():
        loaded = load(rows, start, stop)
        roots = np.sqrt(loaded.weights) * np.sqrt(fading[start:stop])
        centred = loaded.values[: rows.features] - parts.estimates.centre[:, None]
        whitened = whitener @ (centred * roots)
        influence = whitener.T @ whitened  # of each row's noise on each parameter
        trace += np.square(whitened).sum()
        if intercept:
            ones = roots / root_weight
            of_intercept = ones / root_weight - parts.covariance.whitened_centre @ whitened
            influence = np.vstack([of_intercept, influence])
            trace += ones @ ones
        errors = np.hypot(errors, np.hypot.reduce(influence, axis=1))
    return errors, trace


def finish_errors(ranges: Ranges, options: Options, out: Estimates, route: Route) -> None:
    """Divide each fit's sigma and errors as is due, and give it its degrees of freedom."""
    place = ranges.place
    total, squares = fading_sums(ranges, route)
    effective_rows = total * total / squares  # Kish's
    total *= ranges.factors
    rank = out.theta.shape[1] - out.deficiency[place]
    taken = out.freedom[place]
    if options.ridge or options.constraints:  # each parameter counts as a row of the usual weight
        taken = rank * total / effective_rows
    left = total - taken
    divisor = np.sqrt(np.where(left > _LEAST_LEFT * total, left, np.nan))
    out.sigma[place] /= divisor[:, None]
    out.stderr[place] /= divisor[:, None, None]

    # Close to Satterthwaite's, which would take a third set of products.
    rows = ranges.stops - ranges.starts
    freedom = np.maximum(effective_rows * (1 - rank / rows), 1)
    out.freedom.fill(np.nan)
    out.freedom[place] = np.where(rows > rank, freedom, 0)
