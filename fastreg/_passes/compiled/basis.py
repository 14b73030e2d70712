"""Find a shift and a `Basis` from a sample of the rows, and leave that basis afterwards."""

import numpy as np

from ..._kernels.mixing import choose_basis, unmix
from ..._kernels.reduce import SAMPLE_RUN, reduce_sample
from ..._moments.basis import Basis, Mixed
from ..._moments.sums import ProductSums
from ..._source.source import Coordinates, Source
from ..._types import Array
from .slabs import Slabs

_MOST_COLUMNS = 256
_GOLDEN = (5**0.5 - 1) / 2
_JITTER = np.arange(4 * _MOST_COLUMNS) * _GOLDEN % 1  # so that no period in the data is matched


def may_mix(source: Source) -> bool:
    """With fewer rows, solving in double-double would cost more than a second pass."""
    return source.columns <= _MOST_COLUMNS and source.rows >= max(4096, 128 * source.columns)


def basis_for(products: Array, shift: Array, features: int) -> Basis | None:
    """None if the columns are easy as they are, or if another pass would be cheaper."""
    columns = len(shift) - 1
    basis = Basis(np.zeros((columns, columns)), np.zeros(columns))
    return basis if choose_basis(products, shift, features, *basis) else None


def sample_products(slabs: Slabs) -> Array | None:
    """Move the shift to a sample's means, and give its products. None if it cannot serve."""
    source = slabs.source
    runs = max(32, source.columns // 2)
    spacing = (source.rows - SAMPLE_RUN) / runs
    starts = ((np.arange(runs) + _JITTER[:runs]) * spacing).astype(np.int64)
    if not slabs.in_place:
        sample = source.take((starts[:, None] + np.arange(SAMPLE_RUN)).ravel())
        slabs = Slabs(sample, slabs.coordinates)
        starts = np.arange(runs) * SAMPLE_RUN
    slab = slabs.one(0, slabs.source.rows)
    products = np.zeros((2, source.columns + 1, source.columns + 1))
    kept = reduce_sample(slab.reader, starts, products)
    if kept < 2 * source.columns + 16:
        slabs.coordinates.shift[:] = 0.0
        return None
    return products


def leave_basis(sums: ProductSums, coordinates: Coordinates, basis: Basis) -> ProductSums | None:
    """The products of the columns themselves, or None if an outlier was too much for the basis."""
    noise = np.empty(len(basis.biases))
    if not unmix(sums.products, *basis, coordinates.shift, sums.kept, noise):
        return None
    return sums._replace(mixed=Mixed(basis.mixing, noise))
