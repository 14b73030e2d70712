"""The variances of a batch of fits whose weights fade.

A row's age says how much it matters, and not how noisy it is. With A the products under the faded
weights, and B those under the squared fading, the covariance is ``sigma**2 * inv(A) @ B @ inv(A)``.
"""

from ..._kernels.compiler import helper
from ..._kernels.report import Report
from ..._kernels.simd.grids import Grid, below, release, zeros
from ..._kernels.simd.numbers import Number, as_precise_as, if_greater, rounded
from .lanes import Model

_NAN = float("nan")
_MOST_ERROR = 1e-3  # of a variance, past which it is NaN


@helper
def _inverse_column(system: Grid, report: Report, features: int, j: int, out: Grid) -> None:
    """The slopes' part of column ``j`` of inv(A), where -1 is the intercept's."""
    for i in range(features):
        out[i] = 0.0
    for q in range(j if j > 0 else 0, features):
        entry = as_precise_as(system, 0.0 - report.lever[q]) if j < 0 else system[q, j]
        factor = entry * report.inverse[q]
        for i in range(q + 1):
            out[i] += factor * system[q, i]


@helper
def sandwich(products: Grid, system: Grid, report: Report, model: Model) -> Number:
    """Replace the report's variances, and return the trace of ``inv(A) @ B``.

    B lies below A in ``products``, and has the same shift.
    """
    features = model.features
    one = model.columns  # the place of the column of ones
    meat = below(products, one + 2)
    scratch = zeros(system, 2, features + 1)
    column = below(scratch, 0)
    centre = below(scratch, 1)  # less the shift
    share = 1.0 / as_precise_as(system, products[one, one])
    for i in range(features):
        centre[i] = products[one, i] * share
        if not model.intercept:
            centre[i] = 0.0 - report.shift[i]

    trace = rounded(meat[one, one] * share) * (1.0 if model.intercept else 0.0)
    for j in range(-1 if model.intercept else 0, features):
        _inverse_column(system, report, features, j, column)
        constant = share * (1.0 if j < 0 else 0.0)
        for i in range(features):
            constant -= column[i] * centre[i]
        with_ones = constant * meat[one, one]
        for i in range(features):
            with_ones += column[i] * meat[one, i]

        variance = constant * with_ones
        size = rounded(constant * constant * meat[one, one])
        for i in range(features):
            entry = constant * meat[one, i]
            for k in range(features):
                entry += column[k] * meat[i if i > k else k, k if i > k else i]
            variance += column[i] * entry
            size += rounded(column[i] * column[i] * meat[i, i])
            if i == j:
                trace += rounded(entry - centre[i] * with_ones)
        least = size * (model.roundoff / _MOST_ERROR)
        trusted = if_greater(rounded(variance), least, rounded(variance), _NAN)
        if j < 0:
            report.intercept_variance[0] = trusted
        else:
            report.variance[j] = trusted
    release((scratch,))
    return trace
