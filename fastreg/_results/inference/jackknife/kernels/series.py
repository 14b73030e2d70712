"""Leave out clusters of slight leverage, whose ``inv(I - A) s`` is ``s + A s + A A s + ...``.

A term costs two products with each of the cluster's rows, while they are in cache. ``A`` itself
would cost one for each column.
"""

from ....._kernels.compiler import helper, kernel
from ....._kernels.reader import length_of
from ....._kernels.simd.grids import Grid, below, release, scalars, vectors, zeros
from ....._kernels.simd.numbers import sum_lanes
from ....._types import Array

_TOLERANCE = 1e-9  # of a cluster's score, in what the later terms would add
_MOST_LEVERAGE = 0.25  # beyond which a solve is quicker
_MOST_TERMS = 20


@helper
def _dot(rows: Grid, r: int, other: Grid, length: int) -> float:
    total = 0.0
    for v in range(length):
        total += rows[r, v] * other[v]
    return sum_lanes(total)


@helper
def _add_multiple(total: Grid, factor: float, rows: Grid, r: int, length: int) -> None:
    for v in range(length):
        total[v] += factor * rows[r, v]


@helper
def _multiply(out: Grid, matrix: Grid, vector: Grid, columns: int) -> None:
    """By a symmetric matrix. Two sums hide the latency of each other's additions."""
    for v in range(length_of(columns)):
        even = 0.0
        odd = 0.0
        for j in range(0, columns, 2):
            even += scalars(vector)[j] * matrix[j, v]
            odd += scalars(vector)[j + 1] * matrix[j + 1, v]
        out[v] = even + odd


@kernel
def sum_series(
    rows: Array, bounds: Array, target: int, bread: Array, totals: Array, unsettled: Array
) -> None:
    """Add up each cluster's terms before they are whitened, and mark those that do not settle.

    ``rows`` have their residuals in the column ``target``, and are padded to whole vectors.
    ``bread`` is the inverse of all the rows' products.
    """
    columns = rows.shape[1]
    length = length_of(columns)
    z = vectors(rows)
    term = zeros(z, 1, length)
    step = zeros(z, 1, length)
    for g in range(len(bounds) - 1):
        total = below(vectors(totals), g)
        for v in range(length):
            term[v] = 0.0
        for r in range(bounds[g], bounds[g + 1]):
            _add_multiple(term, rows[r, target], z, r, length)
        for v in range(length):
            total[v] = term[v]
        allowed = 0.0
        settled = False
        for count in range(_MOST_TERMS):
            _multiply(step, vectors(bread), term, columns)
            squares = _dot(term, 0, step, length)
            if count == 0:
                allowed = _TOLERANCE**2 * squares
            for v in range(length):
                term[v] = 0.0
            moved = 0.0
            for r in range(bounds[g], bounds[g + 1]):
                change = _dot(z, r, step, length)
                moved += change * change
                _add_multiple(term, change, z, r, length)
            _add_multiple(total, 1.0, term, 0, length)
            leverage = moved / squares if squares > 0 else 0.0  # about the ratio of two terms
            settled = (leverage * leverage) * (leverage * leverage) * squares <= allowed
            if settled or leverage > _MOST_LEVERAGE:
                break
        if not settled:
            unsettled[g] = True
    release((term, step))
