"""Tell whether another order of the features could resolve a batch's redundancy any better."""

from ..._kernels.compiler import helper
from ..._kernels.report import Report
from ..._kernels.simd.grids import Grid
from ..._kernels.simd.numbers import Number, if_greater, rounded

# How many times a feature's squared part in a dependency may exceed the redundant feature's.
_TIE = 1 + 1e-12
_GREEDY = 16.0  # the choice among several dependencies is only nearly the best


@helper
def is_well_ordered(system: Grid, report: Report, features: int) -> Number | float:
    """1 where each redundant feature has the largest part in its dependency, and otherwise 0.

    Parts are measured in each feature's own rounding, as a single fit's choice of order does.
    """
    slack = if_greater(report.rank[0], features - 1.5, _TIE, _GREEDY)
    faults = 0.0
    for q in range(features):
        found = 0.0
        for i in range(q):
            entry = rounded(system[q, i])
            found += if_greater(entry * entry * report.floor[i], report.floor[q] * slack, 1.0, 0.0)
            found += if_greater(report.penalty[q], 0.0, 0.0, report.penalty[i])
        faults += if_greater(report.inverse[q], 0.0, 0.0, found)
    return if_greater(faults, 0.0, 0.0, 1.0)
