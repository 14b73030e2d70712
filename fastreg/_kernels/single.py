"""The kernels that solve one fit."""

from collections.abc import Callable

from numba import boolean, float64

from .._moments.promise import EXTENDED_ROUNDOFF
from .._types import Array
from .compiler import any_layout, compile_for, kernel
from .reader import length_of
from .simd.grids import below, high_parts, release, scalars, zeros
from .simd.numbers import is_extended, zero_vector
from .simd.products import BREADTH
from .solve import as_report, build_system, eliminate, judge, resolve_redundancy
from .tiles import add_means, add_products, new_queue

UNRESOLVED = -1


@kernel
def solve_one(
    products: Array, l2: Array, features: int, intercept: bool, standardize: bool, system: Array,
    rows: Array, first: int, stop: int,
) -> int:  # fmt: skip
    """Fill the `Report` in ``rows``, and return the verdict.

    A large system is solved in several calls, each for the features from ``first`` up to ``stop``.
    In float64 it only flags redundancy. In double-double it stops at that with ``UNRESOLVED``: call
    `resolve_one`, and then this again with no features left.
    """
    columns = len(l2)
    work = scalars(system)
    report = as_report(scalars(rows))
    if first == 0:
        build_system(scalars(products), scalars(l2), columns, intercept, standardize, work, report)
    eliminate(work, report, first, stop, columns)
    if stop < features:
        return 0
    for q in range(features if is_extended(work) and first < stop else 0):
        if not report.inverse[q] > 0:
            return UNRESOLVED
    judge(work, report, features, columns)
    return int(report.verdict[0])


@kernel
def resolve_one(system: Array, rows: Array, features: int, shortest: bool) -> None:
    """It is a kernel of its own so that only redundant features compile it."""
    report = as_report(scalars(rows))
    resolve_redundancy(scalars(system), report, features, system.shape[2], shortest)


@kernel
def _fit_whole(X: Array, y: Array, l2: float, intercept: bool, work: Array) -> int:
    """Reduce and solve a few rows in double-double, and return the verdict.

    One call spares the Python that would describe the data. ``work`` is zeros of shape
    (2, rows, features + 2), whose rows become the products, the system and the `Report`.
    """
    count, features = X.shape
    columns = features + 1
    products = scalars(work)
    system = below(products, columns + 1)
    report = as_report(high_parts(below(system, columns + 1)))
    tile = zeros(zero_vector(True), columns + 1, length_of(count))
    values = high_parts(scalars(tile))
    for r in range(count):
        for j in range(features):
            values[j, r] = X[r, j]
        values[features, r] = y[r]
        values[columns, r] = 1.0
    add_means(report.shift, tile, columns, count)
    for j in range(columns):
        for v in range(length_of(count)):
            tile[j, v] -= high_parts(tile)[columns, v] * report.shift[j]
    padded = zeros(products, columns + 1, columns + BREADTH)
    queue = new_queue(0, 0)
    add_products(padded, tile, columns, count, queue, 0)
    penalties = zeros(0.0, 1, columns)
    for i in range(columns + 1):
        for j in range(i + 1):
            products[i, j] = padded[i, j]
        report.scale[i] = 1.0
        report.noise[i] = high_parts(products)[i, i] * EXTENDED_ROUNDOFF
    for j in range(features):
        penalties[j] = l2
    build_system(products, penalties, columns, intercept, False, system, report)
    eliminate(system, report, 0, features, columns)
    judge(system, report, features, columns)
    release((tile, padded, queue.memory, penalties))
    return int(report.verdict[0])


def compile_fit_whole() -> Callable[[Array, Array, float, bool, Array], int]:
    X = any_layout(2)
    y = any_layout(1)
    return compile_for(_fit_whole, X, y, float64, boolean, float64[:, :, ::1])
