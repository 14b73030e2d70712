"""Apply a table's fits to rows, in double-double, so that large offsets cost no digits.

A prediction is the intercept, plus its ``remainder``, plus the slopes times the row.
"""

from ..._kernels.compiler import kernel
from ..._kernels.reader import length_of
from ..._kernels.simd.grids import release, scalars, vectors, zeros
from ..._kernels.simd.numbers import LANES, as_precise_as, rounded, zero_vector
from ..._types import Array

_CACHED_FITS = 32 * LANES


@kernel
def apply_own_fits(
    rows: Array, features: int, fits: Array, theta: Array, remainder: Array, out: Array
) -> None:
    """Apply fit ``fits[r]`` to row ``r``. ``theta`` is (fits, parameters, targets)."""
    first_slope = theta.shape[1] - features
    extended = zero_vector(True)
    for r in range(out.shape[0]):
        fit = fits[r]
        for t in range(out.shape[1]):
            total = as_precise_as(extended, remainder[fit, t])
            if first_slope:
                total += theta[fit, 0, t]
            for j in range(features):
                total += as_precise_as(extended, rows[r, j]) * theta[fit, first_slope + j, t]
            out[r, t] = rounded(total)


@kernel
def apply_every_fit(
    rows: Array, remainders: Array, intercepts: Array, slopes: Array, out: Array
) -> None:
    """Apply every fit to every row. The fits' last axis is padded to whole vectors."""
    extended = zero_vector(True)
    fits = out.shape[1]
    last = zeros(vectors(slopes), 1, 1)
    for first in range(0, fits, _CACHED_FITS):
        stop = first + _CACHED_FITS if first + _CACHED_FITS < fits else fits
        for r in range(out.shape[0]):
            for v in range(first // LANES, length_of(stop)):
                total = as_precise_as(extended, vectors(remainders)[v]) + vectors(intercepts)[v]
                for j in range(len(slopes)):
                    total += as_precise_as(extended, vectors(slopes)[j, v]) * rows[r, j]
                if (v + 1) * LANES <= fits:
                    vectors(out)[r, v] = total
                else:
                    last[0] = total
                    for lane in range(fits - v * LANES):
                        out[r, v * LANES + lane] = scalars(last)[lane]
    release((last,))
