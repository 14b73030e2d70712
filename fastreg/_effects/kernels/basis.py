"""Orthogonalise variables within each level."""

from ..._kernels.compiler import kernel
from ..._kernels.simd.grids import high_parts, scalars
from ..._types import Array


@kernel
def project_rows(
    codes: Array, start: int, stop: int, weights: Array, basis: Array, shares: Array,
    factors: Array, sums: Array,
) -> None:  # fmt: skip
    """As the engines' ``project_out``, which returns the ``sums``. ``weights`` may be empty."""
    rows = scalars(basis)
    last = basis.shape[-2] - 1
    for r in range(start, stop):
        level = codes[r]
        value = rows[last, r] - scalars(shares)[level, 0]
        for v in range(last):
            value -= rows[v, r] * scalars(shares)[level, v + 1]
        rows[last, r] = value * scalars(factors)[level]
        rounded = high_parts(rows)[last, r]
        weighted = rounded * scalars(weights)[r] if len(weights) else rounded
        scalars(sums)[level, 0] += weighted
        for v in range(last):
            scalars(sums)[level, v + 1] += weighted * high_parts(rows)[v, r]
        scalars(sums)[level, last + 1] += weighted * rounded
