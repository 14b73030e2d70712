"""A few long rows, centred and weighted, as a linear operator."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._errors import check_memory
from .._inputs.arrays import Deferred
from .._inputs.design import Layout
from .._inputs.faults import chunks, kept_rows
from .._inputs.source import Source, aligned_empty
from .._kernels.numbers import padded
from .._kernels.tiles import SHIFT
from .._moments.double_double import DoubleDouble
from .._types import Array, Matrix
from .extents import measure
from .precise import precise_product
from .reduce import sum_products
from .sweep import coefficients, predict, sweep

_COLUMNS = 4096  # swept at a time, so that a few rows of them stay in cache


class _Features(NamedTuple):
    """The features in a form whose columns can be sliced."""

    matrix: Matrix
    rounding: Array | None = None  # what float64 lost from the products that expand= formed


def _gather(source: Source) -> _Features:
    if source.sparse is not None:
        return _Features(source.sparse.tocsc())
    first = source.inputs[0]
    if source.terms is None and len(source.inputs) == 1 and isinstance(first, np.ndarray):
        return _Features(first)
    n = source.features
    parts = 2 if source.layout.products else 1
    cure = 'Pass one float array, or use gradient_descent(method="conjugate").'
    check_memory(8 * parts * source.rows * n, "Gathering these features", cure)
    gathered = np.empty((parts, source.rows, n))
    for start, stop in chunks(source):
        panel = aligned_empty(parts, padded(stop - start), source.width)
        source.panel(start, stop, None, panel if parts == 2 else panel[0])
        gathered[:, start:stop] = panel[:, : stop - start, :n]
    return _Features(*gathered)


class WideRows:
    """``Z``: the kept rows less their ``centre``, each times the root of its weight."""

    def __init__(self, source: Source, intercept: bool) -> None:
        n = source.features
        self.source = source
        self.sparse = source.sparse is not None
        extents = measure(source)
        self.kept: slice | Array = slice(None)
        if source.screened:
            counts = source.weight_values() != 0 if self.sparse else kept_rows(source)
            self.kept = np.flatnonzero(counts)
        self.matrix, self._rounding = _gather(source)
        self.targets = source.target_values()[self.kept]
        self.weights = source.weight_values()[self.kept]
        self.count = len(self.weights)
        self.weight = self.weights.sum()
        self.root_weights = np.sqrt(self.weights)[:, None]

        scale = extents.scale[: source.ones]
        means = extents.mean / scale
        deviations = np.sqrt(extents.variance) / scale
        sizes = np.hypot(deviations, means)
        spreads = deviations if intercept else sizes
        self.centre = means[:n] * intercept
        self.level = means[n:] * intercept
        self.y = (self.targets - self.level) * self.root_weights
        # The units of the accuracy promise.
        self.spreads = spreads[:n]
        self.target_spreads = spreads[n:]
        # A constant's slope must be 0, which any penalty ensures, unless it is the intercept.
        varies = extents.deviation[:n] > 0
        self.deviations = np.where(varies, deviations[:n], intercept | (means[:n] == 0))
        self.sizes = sizes[:n]
        self.norms = np.where(self.sizes > 0, self.sizes * self.weight**0.5, 1.0)

    def columns(self, chosen: slice | Array) -> Array:
        block = self.matrix[:, chosen]
        if self.sparse:
            check_memory(8 * int(np.prod(block.shape)), "The unpenalised features", "Add l2=.")
            block = block.toarray()
        block = np.subtract(block[self.kept], self.centre[chosen], dtype=np.float64)
        if self.source.weights is not None:
            block *= self.root_weights
        return block

    def dense(self) -> Array:
        size = 48 * self.count * self.source.features
        check_memory(size, "These nearly dependent rows", "Remove repeated rows, or raise l2.")
        return self.columns(slice(None))

    def gram(self, roots: Array) -> Array:
        """The rows' products, with columns times ``roots``. They may be left uncentred."""
        m = self.count
        if self.sparse:
            scaled = self.matrix.multiply(roots).tocsr()[self.kept]
            return (scaled @ scaled.T).toarray() * self.root_weights * self.root_weights.T
        # These are the products of the transpose. It is read where it lies unless its means are
        # so large that leaving them to the solver's projection would cost digits.
        offset = np.abs(self.centre * roots).max()
        in_place = not self.source.screened and offset <= 8 * (self.spreads * roots).max()
        shape = (len(roots), m)
        part = self.matrix.T if in_place else Deferred(lambda some: self.columns(some).T, shape)
        weights = (roots**2)[:, None] if np.ptp(roots) else None
        flipped = Source(Layout(m), [part], [], weights, False, self.source.origin)
        lower = sum_products(flipped, flipped.identity(), False, seek=False)[0][0, :m, :m]
        products = np.tril(lower) + np.tril(lower, -1).T
        return products * roots[0] ** 2 if weights is None else products

    def precise_times(self, slopes: DoubleDouble) -> DoubleDouble:
        """``(X - centre) @ slopes``, with no weights."""
        values = precise_product(self._kept_matrix.T, slopes)
        if self._rounding is not None:
            values = values + self._rounding[self.kept] @ slopes.high
        return values - (slopes * self.centre[:, None]).sum()

    def precise_transposed_times(self, values: DoubleDouble) -> DoubleDouble:
        """``(X - centre).T @ values``, with no weights."""
        sums = precise_product(self._kept_matrix, values)
        if self._rounding is not None:
            sums = sums + self._rounding[self.kept].T @ values.high
        return sums - values.sum() * self.centre[:, None]

    @cached_property
    def _kept_matrix(self) -> Matrix:
        return self.matrix if self.count == self.source.rows else self.matrix[self.kept]

    def times(self, slopes: Array) -> Array:
        source = self.source.replace(self.source.inputs, [], None)
        values = predict(source, self.centre, slopes.T, 0.0, allow_nan=None)
        return values[self.kept] * self.root_weights

    def transposed_times(self, values: Array) -> Array:
        """A sweep's gradient at zero slopes, with ``values`` in place of the residuals."""
        source, n = self.source, self.source.features
        targets = np.zeros((source.rows, values.shape[1]))
        if source.drop:
            targets[:] = np.nan
        targets[self.kept] = -values / self.root_weights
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
