"""Sweep a source with given coefficients, for its residual sums or its predictions."""

from functools import reduce
from typing import Any

import numpy as np

from .._inputs.faults import raise_on_non_finite
from .._inputs.source import Slab, Source
from .._inputs.sparse import split_lines
from .._kernels.sparse import sweep_lines
from .._kernels.sweep import sweep_in_place, sweep_tiles
from .._kernels.tiles import SCALE, SHIFT
from .._threads import run_blocks, split
from .._types import Array


def coefficients(features: int, ones: int, width: int, slopes: Array, level: Any) -> Array:
    """Lay slopes of shape (k, n), and the level at the shift, out for the kernels."""
    coef = np.zeros((len(slopes), width))
    coef[:, :features], coef[:, ones] = slopes, level
    np.fill_diagonal(coef[:, features:ones], -1.0)
    return coef


def _in_place(source: Source, slab: Slab) -> bool:
    if source.terms is not None or source.screened or len(source.outputs) > 1:
        return False
    inputs = slab.arrays[: len(source.inputs)]
    by_rows = (
        len(inputs) == 1 and source.features > 1 and inputs[0].strides[1] == inputs[0].itemsize
    )
    return by_rows or all(array.strides[0] == array.itemsize for array in inputs)


def _add(total: Array, part: Array) -> Array:
    with np.errstate(all="ignore"):
        total += part
    return total


def _sweep_dense(source: Source, affine: Array, coef: Array, out: Array | None) -> Any:
    shape, unscaled = (source.features, source.ones), bool((affine[SCALE] == 1).all())

    def visit(slab: Slab) -> Array:
        sums, rows = np.zeros(coef.shape) if out is None else None, (slab.start, slab.stop)
        if unscaled and _in_place(source, slab):
            probe = sweep_in_place(slab.table, affine[SHIFT], *shape, *rows, coef, sums, out)
        else:
            data = slab.table, source.terms, slab.screen, affine
            sweep_tiles(*data, *shape, *rows, coef, sums, out, None)
            probe = 0.0 if out is None or np.isfinite(out[slab.start : slab.stop]).all() else np.nan
        return np.array([probe]) if sums is None else sums

    def task(start: int, stop: int) -> Array:
        return reduce(_add, map(visit, source.slabs(start, stop)))

    return run_blocks(task, split(source.rows, (source.features + 2) * len(coef), 32), _add)


def _scatter(matrix: Any, vector: Array | None, values: Array, weights: Any, length: int) -> Any:
    """Run ``sweep_lines`` on every line, into a new total of ``length`` unless that is 0."""

    def task(start: int, stop: int) -> Array | None:
        total = np.zeros(length) if length else None
        arrays = matrix.data, matrix.indices, matrix.indptr
        sweep_lines(*arrays, start, stop, vector, values, weights, total)
        return total

    return run_blocks(task, split_lines(matrix), _add if length else lambda a, b: None)


def _add_product(matrix: Any, slopes: Array, values: Array) -> None:
    if matrix.format == "csr":
        _scatter(matrix, slopes, values, None, 0)
    else:
        values += _scatter(matrix, None, slopes, None, len(values))


def _sweep_sparse(source: Source, shift: Array, coef: Array, out: Array | None) -> Any:
    """Centring would fill the zeros in, so it is applied to the sums instead."""
    matrix, n, ones = source.sparse, source.features, source.ones
    sums, weights = np.zeros(coef.shape), None if source.weights is None else source.weight_values()
    targets = source.target_values() if out is None else out
    for t, row in enumerate(coef):
        slopes, level = row[:n], row[ones] - np.einsum("i,i", row[:n], shift[:n])
        if out is not None:
            errors = np.full(source.rows, level)
            _add_product(matrix, slopes, errors)
            out[:, t], sums[t, 0] = errors, errors.sum() * 0
            continue
        errors = (
            level - (targets[:, t] - shift[n + t]) if row[n + t] else np.full(source.rows, level)
        )
        if matrix.format == "csr":
            sums[t, :n] = _scatter(matrix, slopes, errors, weights, n)
        else:
            _add_product(matrix, slopes, errors)
        if weights is not None:
            errors[weights == 0] = 0.0
        weighted = errors if weights is None else errors * np.where(weights < 0, np.nan, weights)
        if matrix.format == "csc":
            _scatter(matrix, weighted, sums[t, :n], None, 0)
        sums[t, ones], sums[t, n + t] = weighted.sum(), np.einsum("i,i", weighted, errors)
        sums[t, :n] -= shift[:n] * sums[t, ones]
    return sums


def sweep(source: Source, affine: Array, coef: Array, out: Array | None = None) -> Array:
    """The sums of residual times row for each target, laid out as the kernels describe."""
    if source.sparse is not None and (affine[SCALE] == 1).all():
        with np.errstate(all="ignore"):
            return _sweep_sparse(source, affine[SHIFT], coef, out)
    return _sweep_dense(source, affine, coef, out)


def sweep_extended(source: Source, affine: Array, coef: Array) -> Array:
    """The same sums, formed in double-double and then rounded."""

    def task(start: int, stop: int) -> Array:
        sums = np.zeros((2, *coef.shape))
        for table, screen, first, last, _arrays in source.slabs(start, stop):
            shape = source.features, source.ones, first, last
            sweep_tiles(table, source.terms, screen, affine, *shape, coef, sums, None, True)
        return sums

    def fold(total: Array, part: Array) -> Array:
        high = total[0] + part[0]
        taken = high - total[0]
        lost = (total[0] - (high - taken)) + (part[0] - taken)
        return np.array([high, total[1] + part[1] + lost])

    sums = run_blocks(task, split(source.rows, 6 * source.width * len(coef), 32), fold)
    return sums[0] + sums[1]


def predict(
    source: Source, centre: Any, slopes: Array, level: Any, allow_nan: bool | None
) -> Array:
    """``level + (x - centre) @ slopes.T`` for each row, of shape (m, k).

    Values that are not finite raise, except NaN if ``allow_nan``, or any if that is None.
    """
    out, affine = np.empty((source.rows, len(slopes))), source.identity()
    affine[SHIFT, : source.features] = centre
    coef = coefficients(source.features, source.ones, source.width, slopes, level)
    if source.rows and np.isnan(sweep(source, affine, coef, out)).any() and allow_nan is not None:
        checked = source.replace(source.inputs, [], None, drop=True) if allow_nan else source
        raise_on_non_finite(checked, droppable=False)
    return out
