"""A few long rows as a linear operator: centred, weighted, and read a block of columns at a time."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from .._errors import check_memory
from .._inputs.faults import chunks, kept_rows
from .._inputs.source import Source
from .._kernels.tiles import SHIFT
from .._types import Array
from .extents import Extents, measure
from .sweep import coefficients, predict, sweep

_BLOCK_CELLS = 2**19


def _as_matrix(source: Source) -> Any:
    """The features in a form whose columns can be sliced."""
    if source.sparse is not None:
        return source.sparse.tocsc()
    first = source.inputs[0]
    if source.terms is None and len(source.inputs) == 1 and isinstance(first, np.ndarray):
        return first
    cure = 'Pass one float array, or use gradient_descent(method="conjugate").'
    check_memory(8 * source.rows * source.features, "Gathering these features", cure)
    matrix = np.empty((source.rows, source.features))
    for start, stop in chunks(source):
        matrix[start:stop] = source.panel(start, stop)[0][:, : source.features]
    return matrix


class WideRows:
    def __init__(self, source: Source, intercept: bool) -> None:
        self.source, self.sparse, n = source, source.sparse is not None, source.features
        self.extents: Extents = measure(source)
        self.kept: Any = np.flatnonzero(kept_rows(source)) if source.screened else slice(None)
        self.count, weights = self.extents.count, source.weight_values()[self.kept]
        self.weight, self.root_weights = weights.sum(), np.sqrt(weights)
        means = self.extents.mean / self.extents.scale[: source.ones] * intercept
        self.centre, self.level = means[:n], means[n:]
        self.y = (source.target_values()[self.kept] - self.level) * self.root_weights[:, None]
        self.matrix = _as_matrix(source)

    @cached_property
    def deviations(self) -> Array:
        """The features' standard deviations, and 1 for a constant."""
        n = self.source.features
        deviations = self.extents.deviation[:n] / self.extents.scale[:n]
        return np.where(deviations > 0, deviations, 1.0)

    @cached_property
    def norms(self) -> Array:
        """The features' uncentred norms, and 1 for a column of zeros."""
        n, extents = self.source.features, self.extents
        sizes = np.sqrt(extents.variance + extents.mean**2)[:n] / extents.scale[:n]
        return np.where(sizes > 0, sizes * self.weight**0.5, 1.0)

    def columns(self, chosen: slice | Array) -> Array:
        block = self.matrix[:, chosen]
        if self.sparse:
            check_memory(8 * int(np.prod(block.shape)), "The unpenalised features", "Add l2=.")
            block = block.toarray()
        block = np.subtract(block[self.kept], self.centre[chosen], dtype=np.float64)
        if self.source.weights is not None:
            block *= self.root_weights[:, None]
        return block

    def dense(self) -> Array:
        size = 48 * self.count * self.source.features
        check_memory(size, "These nearly dependent rows", "Remove repeated rows, or raise l2.")
        return self.columns(slice(None))

    def _blocks(self) -> Iterator[slice]:
        size = max(256, _BLOCK_CELLS // self.count)
        return (slice(first, first + size) for first in range(0, self.source.features, size))

    def gram(self, roots: Array) -> Array:
        """The rows' products, with columns times ``roots``. Sparse rows are left uncentred."""
        from scipy.linalg.blas import dsyrk

        if self.sparse:
            scaled = self.matrix.multiply(roots).tocsr()[self.kept]
            return (scaled @ scaled.T).toarray() * np.outer(*[self.root_weights] * 2)
        gram, uniform = np.zeros((self.count, self.count), order="F"), np.ptp(roots) == 0
        for chosen in self._blocks():
            block = self.columns(chosen)
            if not uniform:
                block *= roots[chosen]
            flip = block.flags.c_contiguous
            dsyrk(1.0, block.T if flip else block, 1.0, gram, trans=flip, overwrite_c=True)
        return (gram + np.triu(gram, 1).T) * (roots[0] ** 2 if uniform else 1.0)

    def times(self, slopes: Array) -> Array:
        source = self.source.replace(self.source.inputs, [], None)
        values = predict(source, self.centre, slopes.T, 0.0, allow_nan=None)
        return values[self.kept] * self.root_weights[:, None]

    def transposed_times(self, values: Array) -> Array:
        """A sweep's gradient at zero slopes, with ``values`` in place of the residuals."""
        source, n = self.source, self.source.features
        targets = np.zeros((source.rows, values.shape[1]))
        if source.drop:
            targets[:] = np.nan
        targets[self.kept] = -values / self.root_weights[:, None]
        source = source.replace(source.inputs, [targets], source.weights)
        affine = source.identity()
        affine[SHIFT, :n] = self.centre
        coef = coefficients(n, source.ones, source.width, np.zeros((values.shape[1], n)), 0.0)
        return sweep(source, affine, coef)[:, :n].T
