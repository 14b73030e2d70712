"""Coordinates in which conjugate gradients on a dense ridge fit take few epochs.

They only shape the steps, so their own rounding costs no digits.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._passes.sweep import in_chunks
from ..._source.source import Source
from ..._types import Array
from .objective import Objective, Scaling, for_parameters

_CHUNK = 2**20  # numbers that are copied at a time
_FLOAT32_NOISE = 2.0**-22  # of an entry of the scaled Hessian


def in_row_space(objective: Objective, scaling: Scaling) -> Scaling:
    """For a wide X, units in which every penalty is the same, if the columns are then alike.

    Such steps never leave the row space, outside which the cost is nearly flat.
    """
    source = objective.source
    n = source.features
    penalties = objective.l2[1:]
    if source.sparse is not None or not source.is_wide or not penalties.all():
        return scaling
    sizes = objective.sizes.spread[:n] / penalties
    if not sizes.sum() ** 2 > 2 * source.rows * (sizes**2).sum():  # a few columns dominate
        return scaling
    curvature = sizes.sum() / source.rows + 1 / objective.weight  # on average, in the row space
    units = np.where(np.isinf(scaling.unit[1:]), np.inf, np.sqrt(penalties * curvature))
    return scaling._replace(unit=for_parameters(1.0, units))


class Whitening(NamedTuple):
    """A `Scaling`, and then the Cholesky factor of the scaled slopes' Hessian, in float32."""

    scaling: Scaling
    upper: Array

    def _solve(self, values: Array, transposed: bool) -> Array:
        from scipy.linalg.blas import strsv

        solved = values.copy()
        for slopes in solved[:, 1:]:
            size = np.abs(slopes).max() or 1.0  # which keeps them within float32
            slopes[:] = strsv(self.upper, slopes / size, trans=transposed)
            slopes *= size
        return solved

    def to_scaled(self, gradient: Array) -> Array:
        return self._solve(self.scaling.to_scaled(gradient), transposed=True)

    def from_scaled(self, step: Array) -> Array:
        return self.scaling.from_scaled(self._solve(step, transposed=False))


def whitening(objective: Objective, scaling: Scaling) -> Whitening | None:
    """It takes half the time of the float64 moments. None if float32 cannot factor the Hessian."""
    from scipy.linalg.blas import ssyrk
    from scipy.linalg.lapack import spotrf

    source = objective.source
    n = source.features
    shift, scale = objective.coordinates
    if (scale != 1).any():
        return None
    inverses = 1 / (scaling.unit[1:] * objective.weight**0.5)
    hessian = np.zeros((n, n), np.float32, order="F")
    for block in _scaled_rows(source, shift[:n], inverses):
        hessian = ssyrk(1.0, block.T, 1.0, hessian, overwrite_c=True)
    # A constant's row is empty. The addition keeps rounding from making an eigenvalue negative.
    diagonal = np.where(inverses > 0, objective.l2[1:] * inverses**2, 1.0)
    hessian[np.diag_indices(n)] += diagonal + _FLOAT32_NOISE * n**0.5
    upper, failed = spotrf(hessian, overwrite_a=True, clean=False)
    return None if failed else Whitening(scaling, upper)


def _scaled_rows(source: Source, centre: Array, factors: Array) -> Iterator[Array]:
    """Blocks of ``(x - centre) * factors`` in float32, each row times the root of its weight."""
    n = source.features
    X = source.inputs[0]
    is_plain = source.layout.terms is None and len(source.inputs) == 1 and not source.screened
    if not (is_plain and isinstance(X, np.ndarray)):
        for _, rows in in_chunks(source, centre, _CHUNK):
            block = rows.values[:n].T * factors
            block *= np.sqrt(rows.weights)[:, None]
            yield block.astype(np.float32, order="C")
        return
    buffer = np.empty((_CHUNK // n + 1, n), np.float32)
    factors = factors.astype(np.float32)
    for start in range(0, source.rows, len(buffer)):
        some = X[start : start + len(buffer)]
        block = np.subtract(some, centre, out=buffer[: len(some)])
        block *= factors
        yield block
