"""Apply a table's fits to rows, in double-double, so that large offsets cost no digits.

A prediction is the intercept, plus its ``remainder``, plus the slopes times the row.
"""

from typing import Any

from .compiler import kernel
from .grids import release, scalars, vectors, zeros
from .numbers import LANES, as_precise_as, rounded, zero_vector


@kernel
def apply_own_fits(
    panel: Any, features: int, fits: Any, theta: Any, remainder: Any, out: Any
) -> None:
    """Apply fit ``fits[r]`` to row ``r``. ``theta`` is (fits, parameters, targets)."""
    skip, extended = theta.shape[1] - features, zero_vector(True)
    for r in range(out.shape[0]):
        fit = fits[r]
        for t in range(out.shape[1]):
            total = as_precise_as(extended, remainder[fit, t])
            if skip:
                total += theta[fit, 0, t]
            for j in range(features):
                total += as_precise_as(extended, panel[r, j]) * theta[fit, skip + j, t]
            out[r, t] = rounded(total)


@kernel
def apply_every_fit(panel: Any, features: int, terms: Any, out: Any) -> None:
    """Apply every fit to every row.

    ``terms`` has a column for each fit, padded to whole vectors. Its rows are the remainder, the
    intercept and the slopes.
    """
    extended, by_vector, fits = zero_vector(True), vectors(terms), out.shape[1]
    last = zeros(by_vector, 1, 1)
    for first in range(0, fits, 32 * LANES):  # as many fits as stay in cache
        for r in range(out.shape[0]):
            for v in range(first // LANES, (min(first + 32 * LANES, fits) + LANES - 1) // LANES):
                total = as_precise_as(extended, by_vector[0, v]) + by_vector[1, v]
                for j in range(features):
                    total += as_precise_as(extended, by_vector[2 + j, v]) * panel[r, j]
                if (v + 1) * LANES <= fits:
                    vectors(out)[r, v] = total
                else:
                    last[0] = total
                    for lane in range(fits - v * LANES):
                        out[r, v * LANES + lane] = scalars(last)[lane]
    release((last,))
