"""Each column's mean, spread and range, and the scales that keep its squares within float64."""

from typing import NamedTuple

import numpy as np

from .._inputs.faults import heavy_weights, no_rows, raise_on_non_finite
from .._inputs.source import Source
from .._inputs.sparse import split_lines
from .._kernels.extents import HIGH, LOW, SQUARES, SUM, WEIGHT, measure_columns
from .._kernels.solve import RANK_CUT
from .._kernels.sparse import measure_lines
from .._kernels.tiles import SCALE
from .._threads import run_blocks, split
from .._types import Array

_SAFE = 1e40  # values and weights within this factor of 1 need no scaling


class Extents(NamedTuple):
    """Statistics of the features and then the targets, each multiplied by its ``scale``."""

    count: int  # type: ignore[assignment]
    weight: float
    mean: Array
    variance: Array
    low: Array
    high: Array
    scale: Array  # as a row of ``affine``

    @property
    def deviation(self) -> Array:
        """The standard deviation, and 0 for a column that is constant but for rounding."""
        deviation = np.sqrt(self.variance)
        return np.where(deviation > RANK_CUT * np.abs(self.mean), deviation, 0.0)


def first_mean(source: Source, affine: Array) -> Array:
    """The weighted mean of the first few rows that count: exact for a constant column."""
    start, size = 0, max(8, min(128, 2**17 // source.width))
    while start < source.rows:
        panel, kept, _ = source.panel(start, min(start + size, source.rows), affine)
        if kept:
            weights = panel[:, source.ones]
            origin = panel[weights.argmax()]
            with np.errstate(all="ignore"):
                mean = origin + np.einsum("i,ij", weights / weights.sum(), panel - origin)
            mean[source.ones] = 0.0
            return mean
        start += size
    return np.zeros(source.width)


def _fold(total: tuple[int, Array], part: tuple[int, Array]) -> tuple[int, Array]:
    into, other = total[1], part[1]
    with np.errstate(all="ignore"):
        into[:LOW] += other[:LOW]
    np.minimum(into[LOW], other[LOW], out=into[LOW])
    np.maximum(into[HIGH], other[HIGH], out=into[HIGH])
    return total[0] + part[0], into


def _measure_dense(source: Source, affine: Array, centre: Array, retry: bool = True) -> Extents:
    def task(start: int, stop: int) -> tuple[int, Array]:
        sums = np.zeros((5, source.width))
        sums[LOW], sums[HIGH] = np.inf, -np.inf
        count = sum(
            measure_columns(
                s.table, source.terms, s.screen, affine, source.ones, *s[2:4], centre, sums
            )
            for s in source.slabs(start, stop)
        )
        return count, sums

    count, sums = run_blocks(task, split(source.rows, 1.5 * source.width, 32), _fold)
    weight, sums = sums[WEIGHT, 0], sums[:, : source.ones]
    offset = sums[SUM] / weight
    mean, variance = centre[: source.ones] + offset, sums[SQUARES] / weight - offset**2
    if retry and (offset**2 > 100 * variance).any():  # the first rows were far from the rest
        centre[: source.ones] = mean
        return _measure_dense(source, affine, centre, retry=False)
    return Extents(count, weight, mean, variance.clip(0), sums[LOW], sums[HIGH], affine[SCALE])


def _measure_sparse(source: Source, affine: Array) -> Extents:
    matrix, weights = source.sparse, source.weight_values()

    def empty() -> Array:
        return np.tile([0, 0, 0, 0, np.inf, -np.inf], (source.features, 1))

    def task(start: int, stop: int) -> Array:
        table = empty()
        arrays = matrix.data, matrix.indices, matrix.indptr
        measure_lines(*arrays, start, stop, matrix.format == "csr", weights, table)
        return table.T

    def fold(a: Array, b: Array) -> Array:
        with np.errstate(all="ignore"):
            gap, share = b[2] - a[2], np.where(b[1] > 0, b[1] / (a[1] + b[1]), 0.0)
            sums = a[0] + b[0], a[1] + b[1], a[2] + gap * share, a[3] + b[3] + gap**2 * share * a[1]
        return np.array([*sums, np.minimum(a[4], b[4]), np.maximum(a[5], b[5])])

    edges = split_lines(matrix)
    stored = run_blocks(task, [*edges[: -1 : max(1, len(edges) // 8)], edges[-1]], fold)
    count, weight = np.count_nonzero(weights), weights.sum() if weights.min() >= 0 else np.nan
    zeros, some = empty().T, stored[0] < count
    zeros[1, some], zeros[4:, some] = weight - stored[1, some], 0.0
    _, _, mean, squares, low, high = fold(stored, zeros)
    columns = [mean, squares / weight, low, high]
    if source.targets and count:
        y, w = source.target_values()[weights != 0], weights[weights != 0] / weight
        centre = y[0] + w @ (y - y[0])
        more = centre, w @ (y - centre) ** 2, y.min(axis=0), y.max(axis=0)
        columns = [np.concatenate(pair) for pair in zip(columns, more, strict=True)]
    return Extents(int(count), weight, *columns, affine[SCALE])  # type: ignore[call-arg,arg-type]


def _measure(source: Source, affine: Array) -> Extents:
    with np.errstate(all="ignore"):
        if source.sparse is not None and (affine[SCALE] == 1).all():
            return _measure_sparse(source, affine)
        return _measure_dense(source, affine, first_mean(source, affine))


def measure(source: Source, droppable: bool = True) -> Extents:
    """Measure the columns, scaling by powers of two any that are too large or small."""
    affine = source.identity()
    extents = _measure(source, affine)
    if not extents.count:
        raise no_rows()
    if not (np.isfinite(extents.weight) and np.isfinite(extents.variance).all()):
        raise_on_non_finite(source, droppable)
    sizes = np.append(np.maximum(-extents.low, extents.high), extents.weight)
    if not np.isfinite(extents.weight):
        raise heavy_weights()
    extreme = (sizes > _SAFE) | ((sizes < 1 / _SAFE) & (sizes > 0))
    if not extreme.any():
        return extents
    exponents = np.frexp(sizes)[1].clip(-1000, 1000) // 2 * 2
    affine[SCALE, : source.ones + 1] = np.where(extreme, np.ldexp(1.0, -exponents), 1.0)
    return _measure(source, affine)
