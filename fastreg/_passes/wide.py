"""A few long rows, centred and weighted, as a linear operator."""

from functools import cached_property
from typing import Any

import numpy as np

from .._errors import check_memory
from .._inputs.arrays import Deferred
from .._inputs.design import Layout
from .._inputs.faults import chunks, kept_rows, no_rows, raise_on_non_finite
from .._inputs.source import Source
from .._kernels.tiles import SHIFT
from .._types import Array
from .extents import Extents, measure
from .reduce import sum_products
from .sweep import coefficients, predict, sweep

_COLUMNS = 4096  # swept at a time, so that a few rows of them stay in cache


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
        self.source, self.sparse = source, source.sparse is not None
        self.kept: Any = slice(None)
        if source.screened:
            self.kept = np.flatnonzero(
                source.weight_values() != 0 if self.sparse else kept_rows(source)
            )
        weights, y = source.weight_values()[self.kept], source.target_values()[self.kept]
        if not len(weights):
            raise no_rows()
        self.count, self.matrix = len(weights), _as_matrix(source)
        with np.errstate(all="ignore"):
            self.weight, self.root_weights = weights.sum(), np.sqrt(weights)
            # About a row of the data, the mean of a constant column is exact.
            self.first_row = self.centre = self._row(
                np.arange(source.rows)[self.kept][weights.argmax()]
            )
            means = (
                self.centre + self.transposed_times(self.root_weights[:, None])[:, 0] / self.weight
            )
            level = y[0] + np.einsum("i,ik", weights, y - y[0]) / self.weight
        if not (np.isfinite(means).all() and np.isfinite(level).all()):
            raise_on_non_finite(source)
            raise ValueError("The sums of X or y overflow float64. Divide them by a common factor.")
        self.centre, self.level = means * intercept, level * intercept
        self.y = (y - self.level) * self.root_weights[:, None]

    def _row(self, i: int) -> Array:
        row = self.matrix[i : i + 1]
        return np.array(row.toarray() if self.sparse else row, dtype=np.float64)[0]

    @cached_property
    def extents(self) -> Extents:
        return measure(self.source)

    @cached_property
    def deviations(self) -> Array:
        """The features' standard deviations, and 1 for a constant whose slope must be 0."""
        n = self.source.features
        deviations = self.extents.deviation[:n] / self.extents.scale[:n]
        return np.where(deviations > 0, deviations, self.centre == self.first_row)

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

    def gram(self, roots: Array) -> Array:
        """The rows' products, with columns times ``roots``. Sparse rows are left uncentred."""
        m, n, scale = self.count, len(roots), self.root_weights
        if self.sparse:
            scaled = self.matrix.multiply(roots).tocsr()[self.kept]
            return (scaled @ scaled.T).toarray() * scale * scale[:, None]
        # These are the products of the transpose. It is read where it lies unless its means are
        # so large that leaving them to the solver's projection would cost digits.
        offset, spread = (
            np.abs(a * roots).max() for a in (self.centre, self.first_row - self.centre)
        )
        in_place = not self.source.screened and offset <= 4 * spread
        part = self.matrix.T if in_place else Deferred(lambda some: self.columns(some).T, (n, m))
        weights = (roots**2)[:, None] if np.ptp(roots) else None
        flipped = Source(Layout(m), [part], [], weights, False, self.source.origin)
        lower = sum_products(flipped, flipped.identity(), False, seek=False)[0][0, :m, :m]
        return (np.tril(lower) + np.tril(lower, -1).T) * (roots[0] ** 2 if weights is None else 1)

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
        if self.sparse:
            return _gradient(source.replace(source.inputs, [targets], source.weights), self.centre)
        pieces = []
        for first in range(0, n, _COLUMNS):
            block = self.matrix[:, first : first + _COLUMNS]
            rest = source.weights, source.drop, source.origin
            piece = Source(Layout(block.shape[1]), [block], [targets], *rest)
            pieces.append(_gradient(piece, self.centre[first : first + _COLUMNS]))
        return np.concatenate(pieces)


def _gradient(source: Source, centre: Array) -> Array:
    n, affine = source.features, source.identity()
    affine[SHIFT, :n] = centre
    coef = coefficients(n, source.ones, source.width, np.zeros((source.targets, n)), 0.0)
    return sweep(source, affine, coef)[:, :n].T
