"""A few long rows, centred and weighted, as a linear operator."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._data.columns import Deferred
from .._double_double import DoubleDouble
from .._errors import check_memory
from .._moments.sums import Plane
from .._route import Route
from .._source.design import Layout
from .._source.source import Source, kept_rows, load
from .._types import Array, Matrix
from .engine import engine_for
from .extents import measure
from .reduce import engine_for_products
from .sweep import in_chunks, predict, sweep

_COLUMNS = 4096  # swept at a time, so that a few rows of them stay in cache


class _Features(NamedTuple):
    """The features in a form whose columns can be sliced."""

    matrix: Matrix
    rounding: Array | None = None  # what float64 lost from the products that expand= formed


def _gather(source: Source) -> _Features:
    if source.sparse is not None:
        return _Features(source.sparse.tocsc())
    first = source.inputs[0]
    if source.layout.terms is None and len(source.inputs) == 1 and isinstance(first, np.ndarray):
        return _Features(first)
    n = source.features
    cure = 'Pass one float array, or use gradient_descent(method="conjugate").'
    check_memory(16 * source.rows * n, "Gathering these features", cure)
    matrix = np.empty((source.rows, n))
    if not source.layout.products:
        for place, rows in in_chunks(source):
            matrix[place] = rows.values[:n].T
        return _Features(matrix)
    rounding = np.empty_like(matrix)
    for start, stop in source.chunks(2**22):
        rows = load(source, start, stop, precise=True)
        assert rows.rounding is not None
        matrix[start:stop] = rows.values[:n].T
        rounding[start:stop] = rows.rounding[:n].T
    return _Features(matrix, rounding)


def _precise_product(route: Route, matrix: Matrix, values: DoubleDouble) -> DoubleDouble:
    targets = values.high.shape[1]
    engine = engine_for(route, matrix.shape[0] * matrix.shape[1], 50 * targets, calls=6 * targets)
    return engine.precise_product(matrix, values)


class WideRows:
    """``Z``: the kept rows less their ``centre``, each times the root of its weight."""

    def __init__(self, source: Source, intercept: bool) -> None:
        n = source.features
        self.source = source
        self.sparse = source.sparse is not None
        extents = measure(source)
        self.kept: slice | Array = slice(None)
        if source.screened:
            self.kept = np.flatnonzero(kept_rows(source))
        self.matrix, self._rounding = _gather(source)
        self.targets = source.target_values()[self.kept]
        self.weights = source.weight_values()[self.kept]
        self.count = len(self.weights)
        self.weight = self.weights.sum()
        self.observations = int(self.weight) if source.has_counts else self.count
        self.log_weight = 0.0 if source.has_counts else np.log(self.weights).sum()
        self.root_weights = np.sqrt(self.weights)[:, None]

        scale = extents.scale[:-1]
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
        source = self.source
        flipped = Source(Layout(m), [part], [], weights, False, source.origin, source.route)
        engine = engine_for_products(flipped, extended=False)
        lower = engine.sum_products(flipped, flipped.identity(), False, False).products[0, :m, :m]
        products = np.tril(lower) + np.tril(lower, -1).T
        return products * roots[0] ** 2 if weights is None else products

    def precise_times(self, slopes: DoubleDouble) -> DoubleDouble:
        """``(X - centre) @ slopes``, with no weights."""
        values = _precise_product(self.source.route, self._kept_matrix.T, slopes)
        if self._rounding is not None:
            values = values + self._rounding[self.kept] @ slopes.high
        return values - (slopes * self.centre[:, None]).sum()

    def precise_transposed_times(self, values: DoubleDouble) -> DoubleDouble:
        """``(X - centre).T @ values``, with no weights."""
        sums = _precise_product(self.source.route, self._kept_matrix, values)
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
        source = self.source
        n = source.features
        targets = np.zeros((source.rows, values.shape[1]))
        if source.drop:
            targets[:] = np.nan
        targets[self.kept] = -values / self.root_weights
        if self.sparse:
            return _gradient(source.replace(source.inputs, [targets], source.weights), self.centre)
        pieces = []
        for first in range(0, n, _COLUMNS):
            block = self.matrix[:, first : first + _COLUMNS]
            rest = source.weights, source.drop, source.origin, source.route
            piece = Source(Layout(block.shape[1]), [block], [targets], *rest)
            pieces.append(_gradient(piece, self.centre[first : first + _COLUMNS]))
        return np.concatenate(pieces)


def _gradient(source: Source, centre: Array) -> Array:
    coordinates = source.identity()
    coordinates.shift[: source.features] = centre
    flat = Plane(np.zeros((source.targets, source.features)), np.zeros(source.targets))
    return sweep(source, coordinates, flat).gradient.T
