"""The passes over a sparse X. A shift would fill its zeros in, so it is applied to the sums."""

import numpy as np

from ..._kernels.reduce import add_triangles
from ..._kernels.sparse import Lines, Stored, measure_lines, reduce_lines, sweep_lines
from ..._moments.promise import EXTENDED_ROUNDOFF
from ..._moments.sums import ColumnSums, Plane, ProductSums, ResidualSums
from ..._source.source import Source
from ..._threads import run_blocks, split
from ..._types import Array, Matrix


def _lines_of(matrix: Matrix) -> Lines:
    return Lines(matrix.data, matrix.indices, matrix.indptr)


def _split_lines(matrix: Matrix) -> list[int]:
    """Blocks of lines with equal entries: few, since each scatters into a vector of its own."""
    entries = int(matrix.indptr[-1])
    lines = len(matrix.indptr) - 1
    length = matrix.shape[0] + matrix.shape[1] - lines
    count = min(len(split(entries, 1.0)) - 1, max(1, entries // (16 * length + 1) * 2))
    edges = np.linspace(0, entries, count + 1).astype(matrix.indptr.dtype)
    return [0, *matrix.indptr.searchsorted(edges[1:-1]).tolist(), lines]


def sum_products(source: Source) -> ProductSums:
    """Unshifted, and therefore in double-double."""
    matrix = source.sparse.tocsr()
    weights = source.weight_values()
    dense = np.ascontiguousarray(np.column_stack([source.target_values(), np.ones(source.rows)]))
    size = source.columns + 1

    def task(start: int, stop: int) -> Array:
        products = np.zeros((2, size, size))
        reduce_lines(_lines_of(matrix), start, stop, dense, weights, products)
        return products

    def fold(total: Array, part: Array) -> Array:
        add_triangles(total, part)
        return total

    edges = _split_lines(matrix)
    if matrix.nnz**2 / source.rows < 16 * len(edges) * size**2:
        edges = [0, source.rows]  # a copy of the products for each block would cost more
    products = run_blocks(task, edges, fold)
    kept = weights[weights != 0]
    if not kept.min(initial=0) >= 0:
        products[:] = np.nan
    with np.errstate(all="ignore"):
        log_weight = np.log(kept).sum()
    roundoff = EXTENDED_ROUNDOFF * (1 + source.rows**0.5 / 32)
    return ProductSums(products, len(kept), log_weight, roundoff)


def _nothing_stored(columns: int) -> Stored:
    # A column's statistics lie side by side, since an entry updates them all.
    return Stored(*np.tile([0, 0, 0, 0, np.inf, -np.inf], (columns, 1)).T)


def _join(a: Stored, b: Stored) -> Stored:
    with np.errstate(all="ignore"):
        gap = b.mean - a.mean
        share = np.where(b.weight > 0, b.weight / (a.weight + b.weight), 0.0)
        return Stored(
            a.entries + b.entries,
            a.weight + b.weight,
            a.mean + gap * share,
            a.squares + b.squares + gap**2 * share * a.weight,
            np.minimum(a.low, b.low),
            np.maximum(a.high, b.high),
        )


def measure_about(source: Source, centre: Array) -> ColumnSums:
    matrix = source.sparse
    weights = source.weight_values()
    n = source.features

    def task(start: int, stop: int) -> Stored:
        stored = _nothing_stored(n)
        measure_lines(_lines_of(matrix), start, stop, matrix.format == "csr", weights, stored)
        return stored

    edges = _split_lines(matrix)
    few_edges = [*edges[: -1 : max(1, len(edges) // 8)], edges[-1]]
    stored = run_blocks(task, few_edges, _join)
    kept = weights != 0
    count = int(kept.sum())
    weight = weights.sum() if weights.min() >= 0 else np.nan
    zeros = _nothing_stored(n)
    has_zeros = stored.entries < count
    zeros.weight[has_zeros] = weight - stored.weight[has_zeros]
    zeros.low[has_zeros] = 0.0
    zeros.high[has_zeros] = 0.0
    whole = _join(stored, zeros)
    offsets = whole.mean - centre[:n]
    y = source.target_values()[kept] if source.targets else np.zeros((count, 0))
    gaps = y - centre[n:]
    return ColumnSums(
        count,
        weight,
        np.append(offsets * weight, np.einsum("i,ik", weights[kept], gaps)),
        np.append(whole.squares + offsets**2 * weight, np.einsum("i,ik", weights[kept], gaps**2)),
        np.append(whole.low, y.min(axis=0, initial=np.inf)),
        np.append(whole.high, y.max(axis=0, initial=-np.inf)),
    )


def _gather(matrix: Matrix, vector: Array, values: Array) -> None:
    """Add each line's product with ``vector`` to its value."""

    def task(start: int, stop: int) -> None:
        sweep_lines(_lines_of(matrix), start, stop, vector, values, None, None)

    run_blocks(task, _split_lines(matrix))


def _scatter(
    matrix: Matrix, values: Array, vector: Array | None = None, weights: Array | None = None
) -> Array:
    """The sum of the lines, each times its value and weight, after gathering any ``vector``."""
    length = matrix.shape[1] if matrix.format == "csr" else matrix.shape[0]

    def task(start: int, stop: int) -> Array:
        total = np.zeros(length)
        sweep_lines(_lines_of(matrix), start, stop, vector, values, weights, total)
        return total

    def fold(total: Array, part: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.add(total, part, out=total)

    return run_blocks(task, _split_lines(matrix), fold)


def _add_product(matrix: Matrix, slopes: Array, values: Array) -> None:
    if matrix.format == "csr":
        _gather(matrix, slopes, values)
    else:
        values += _scatter(matrix, slopes)


def _levels_at_zero(plane: Plane, shift: Array) -> Array:
    return plane.levels - np.einsum("kj,j", plane.slopes, shift[: plane.slopes.shape[1]])


def predict(source: Source, shift: Array, plane: Plane) -> tuple[Array, bool]:
    out = np.empty((source.rows, len(plane.slopes)))
    with np.errstate(all="ignore"):
        for t, level in enumerate(_levels_at_zero(plane, shift)):
            values = np.full(source.rows, level)
            _add_product(source.sparse, plane.slopes[t].copy(), values)
            out[:, t] = values
    return out, bool(np.isfinite(out).all())


def sweep(source: Source, shift: Array, plane: Plane) -> ResidualSums:
    matrix = source.sparse
    k, n = plane.slopes.shape
    sums = ResidualSums(np.empty((k, n)), np.empty(k), np.empty(k))
    weights = None if source.weights is None else source.weight_values()
    y = source.target_values()
    with np.errstate(all="ignore"):
        for t, level in enumerate(_levels_at_zero(plane, shift)):
            slopes = plane.slopes[t].copy()
            if plane.target_share:
                residuals = level - (y[:, t] - shift[n + t])
            else:
                residuals = np.full(source.rows, level)
            if matrix.format == "csr":
                sums.gradient[t] = _scatter(matrix, residuals, slopes, weights)
            else:
                _add_product(matrix, slopes, residuals)
            weighted = residuals
            if weights is not None:
                residuals[weights == 0] = 0.0
                weighted = residuals * np.where(weights < 0, np.nan, weights)
            if matrix.format == "csc":
                sums.gradient[t] = 0.0
                _gather(matrix, weighted, sums.gradient[t])
            sums.total[t] = weighted.sum()
            sums.squares[t] = np.einsum("i,i", weighted, residuals)
            sums.gradient[t] -= shift[:n] * sums.total[t]
    return sums
