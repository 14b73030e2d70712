"""Choose a `Basis`, load tiles in it, and bring the moments and their errors back out of it."""

from .._moments.promise import FLOAT_ROUNDOFF, Verdict
from .._types import Array
from .compiler import helper, kernel
from .reader import Reader, length_of
from .simd.grids import (
    Grid,
    below,
    beside,
    high_parts,
    integers,
    low_parts,
    release,
    scalars,
    zeros,
)
from .simd.numbers import Number, as_precise_as, fused, if_equal, rounded
from .solve import as_report, residual_verdict, slope_verdict, target_error

_UNCONFIRMED = int(Verdict.UNCONFIRMED)

EASY_GROWTH = 2000.0  # a sum of variance inflations that plain float64 surely copes with
EASY_FIT = 1e5  # and likewise a target's ratio of its spread to its residual
_REFINABLE_GROWTH = 1e7
_WORTH_MIXING = 16.0  # the factor by which a column's sum of squares must shrink
_FEW_TERMS = 6
_TERMS_PER_COLUMN = 12  # with more, a second pass would cost less
_RESOLVED = 1e-13  # the least share of a sum of squares that float64 moments can show
_HEADROOM = 2.0**22


@helper
def _regress_on_all(gram: Grid, columns: int, features: int, rows: Grid, pivots: Grid) -> float:
    """Regress each column on all features before it. Return the sum of the variance inflations."""
    growth = 0.0
    for j in range(columns):
        for i in range(j + 1):
            rows[j, i] = gram[j, i]
    for q in range(columns):
        pivots[q] = max(rows[q, q], _RESOLVED * gram[q, q])
        usable = q < features and rows[q, q] > _RESOLVED * gram[q, q]
        rows[q, q] = 1.0
        for i in range(q + 1 if q < features and pivots[q] > 0 else 0):
            growth += rows[q, i] * rows[q, i] * gram[i, i] / pivots[q]
        for j in range(q + 1, columns):
            rows[q, j] = rows[j, q]
            rows[j, q] = 0.0
            factor = rows[q, j] / pivots[q] if usable else 0.0
            for i in range(j + 1 if usable else 0):
                rows[j, i] -= factor * rows[q, i]
    return growth


@helper
def _regress_on_few(gram: Grid, j: int, candidates: int, goal: float, mixing: Grid) -> bool:
    """Try to leave at most ``goal`` of column ``j``, picking the best feature at each step."""
    # Row t is each column's coordinate along the t-th chosen feature, made orthonormal.
    along = zeros(0.0, _FEW_TERMS + 3, j + 1)
    left = below(along, _FEW_TERMS)  # each column's unexplained sum of squares
    shared = below(along, _FEW_TERMS + 1)  # and its product with what is left of column j
    chosen = integers(below(along, _FEW_TERMS + 2))
    for i in range(j + 1):
        left[i] = gram[i, i]
        shared[i] = gram[j, i]
    count = 0
    while count < min(_FEW_TERMS, candidates) and left[j] > goal:
        best = -1
        best_gain = 0.0
        for i in range(candidates):
            if left[i] > 1e-8 * gram[i, i] and shared[i] * shared[i] > best_gain * left[i]:
                best = i
                best_gain = shared[i] * shared[i] / left[i]
        if best < 0:
            break
        root = left[best] ** 0.5
        explained = shared[best] / root
        for i in range(j + 1):
            product = gram[i, best]
            for t in range(count):
                product -= along[t, i] * along[t, best]
            along[count, i] = product / root
            left[i] -= along[count, i] * along[count, i]
            shared[i] -= along[count, i] * explained
        chosen[count] = best
        count += 1
    enough = left[j] <= goal
    for t in range(count - 1 if enough else -1, -1, -1):
        total = along[t, j]
        for later in range(t + 1, count):
            total += along[t, chosen[later]] * mixing[chosen[later]]
        mixing[chosen[t]] = -total / along[t, chosen[t]]
    release((along,))
    return enough


@kernel
def choose_basis(
    products: Array, shift: Array, features: int, mixing: Array, biases: Array
) -> bool:
    """Fill in a `Basis` from some rows' products, and return whether it is worth using."""
    columns = len(biases)
    weight = products[0, columns, columns]
    gram = zeros(0.0, 2 * columns + 2, columns)
    rows = below(gram, columns)
    pivots = below(rows, columns)
    sizes = below(pivots, 1)
    for j in range(columns):
        offset = products[0, columns, j] / weight
        sizes[j] = abs(shift[j]) + (products[0, j, j] / weight) ** 0.5
        for i in range(j + 1):
            gram[j, i] = products[0, j, i] - products[0, columns, i] * offset
            gram[i, j] = gram[j, i]
    growth = _regress_on_all(gram, columns, features, rows, pivots)
    needed = growth > EASY_GROWTH
    for j in range(features, columns):
        needed |= gram[j, j] > EASY_FIT * pivots[j]
    terms = 0
    for j in range(1, columns if needed else 0):
        is_target = j >= features
        if not gram[j, j] > (2.0 if is_target else _WORTH_MIXING) * pivots[j]:
            continue
        candidates = min(j, features)
        goal = (1.5 if is_target else 4.0) * pivots[j]
        if not _regress_on_few(gram, j, candidates, goal, below(scalars(mixing), j)):
            for i in range(candidates):
                if rows[j, i] * rows[j, i] * gram[i, i] * candidates > pivots[j]:
                    mixing[j, i] = rows[j, i]
        biases[j] = _HEADROOM * sizes[j]
        for i in range(candidates):
            if mixing[j, i] != 0:
                terms += 1
                biases[j] += _HEADROOM * sizes[i] * abs(mixing[j, i])
                biases[i] = max(biases[i], _HEADROOM * sizes[i])
    release((gram,))
    return terms > 0 and (terms <= _TERMS_PER_COLUMN * columns or growth > _REFINABLE_GROWTH)


@helper
def _add_term(total: Number, lost: Number, factor: float, x: Number) -> tuple[Number, Number]:
    """The total barely changes, so its change is exact, and gives the rounding error."""
    new_total = fused(x, factor, total)
    return new_total, lost + fused(x, factor, total - new_total)


@kernel
def mix_columns(reader: Reader, rows: int, slots: Grid, tile: Grid) -> int:
    """Form the columns that take part in the basis, each with one rounding. Return ``rows``.

    They come from the program's ``slots`` or, without one, from the tile, which has them unshifted.
    """
    values = high_parts(slots) if reader.expand else tile
    low = low_parts(slots)
    weights = below(tile, reader.columns)
    factors = zeros(0.0, 2, reader.columns)
    places = integers(below(factors, 1))
    length = length_of(rows)
    for j in range(reader.columns - 1, -1, -1):  # backwards, since each needs the earlier ones raw
        bias = reader.biases[j]
        if bias == 0:
            continue
        count = 0
        origin = as_precise_as(slots, bias)
        for i in range(j + 1):
            factor = reader.mixing[j, i] if i < j else 1.0
            if factor != 0:
                origin -= as_precise_as(slots, factor) * reader.shift[i]
                factors[count] = factor
                places[count] = reader.slots[i] if reader.expand else i
                count += 1
        if count == 1:
            for v in range(0 if reader.expand else length):
                tile[j, v] = if_equal(weights[v], 0.0, 0.0, tile[j, v] - reader.shift[j])
            continue
        start = rounded(origin)
        remainder = rounded(origin - start)
        for v in range(0, length, 4):  # four at a time, so that none waits for its last term
            a = b = c = d = start
            a_lost = b_lost = c_lost = d_lost = remainder
            for term in range(count):
                factor = factors[term]
                x = beside(below(values, places[term]), v)
                a, a_lost = _add_term(a, a_lost, factor, x[0])
                b, b_lost = _add_term(b, b_lost, factor, x[1])
                c, c_lost = _add_term(c, c_lost, factor, x[2])
                d, d_lost = _add_term(d, d_lost, factor, x[3])
            tile[j, v] = (a - bias) + a_lost
            tile[j, v + 1] = (b - bias) + b_lost
            tile[j, v + 2] = (c - bias) + c_lost
            tile[j, v + 3] = (d - bias) + d_lost
        for term in range(count if reader.expand else 0):
            for v in range(length):
                tile[j, v] += low[places[term], v] * factors[term]
        for v in range(0 if reader.screen else length - 1, length):
            tile[j, v] = if_equal(weights[v], 0.0, 0.0, tile[j, v])
    release((factors,))
    return rows


@kernel
def unmix(
    products: Array, mixing: Array, biases: Array, shift: Array, count: int, noise: Array
) -> bool:
    """Turn products in a basis into those of the columns themselves, and fill in ``noise``.

    Return False if some value may have been too large for its bias.
    """
    cells = scalars(products)
    columns = len(biases)
    weight = products[0, columns, columns]
    safe = True
    for j in range(columns):
        lost = 0.0
        noise[j] = products[0, j, j] * (FLOAT_ROUNDOFF / 2)  # tiles have short running sums
        for i in range(j):
            factor = mixing[j, i]
            if factor == 0:
                continue
            lost += biases[j] * 2.0**-106
            cells[j, j] -= (cells[j, i] * 2.0 - cells[i, i] * factor) * factor
            for k in range(columns + 1):
                if k != j:
                    cells[max(j, k), min(j, k)] -= cells[max(i, k), min(i, k)] * factor
        noise[j] += lost * lost * weight / FLOAT_ROUNDOFF
        reach = 0.0
        for i in range(j + 1 if lost else 0):
            largest = abs(shift[i]) + (products[0, i, i] * count / weight) ** 0.5
            reach += largest * (abs(mixing[j, i]) if i < j else 1.0)
        safe &= reach <= biases[j] / 4
    return safe


@helper
def _into_basis(row: Grid, mixing: Array, length: int) -> None:
    """Turn coefficients of the columns into those of the mixed columns."""
    for j in range(length - 1, 0, -1):
        for i in range(j):
            row[i] -= mixing[j, i] * row[j]


@kernel
def judge_mixed(system: Array, rows: Array, features: int, mixing: Array, noise: Array) -> int:
    """Add the mixed sums' errors to a solution's, and return what they add to its verdict.

    With ``G`` the system, ``B`` the mixed columns' own errors and ``v`` a target's coefficients
    in the basis, the slopes move by about ``inverse(G) B`` times ``|B v|``.
    """
    report = as_report(scalars(rows))
    columns = len(mixing)
    moves = zeros(0.0, features + 1, columns)
    row = below(moves, features)
    verdict = 0
    target_errors = 0.0
    for q in range(columns):
        size = 0.0
        floor = report.floor[q]
        for i in range(q):
            row[i] = system[q, i] if i < features else 0.0
            size += row[i] * row[i] * report.spread[i]
            floor += row[i] * row[i] * report.floor[i]
        row[q] = 1.0
        _into_basis(row, mixing, q + 1)
        error = 0.0
        for i in range(q + 1):
            error += row[i] * row[i] * noise[i]
        if q >= features:
            t = q - features
            report.residual_error[t] += error
            target_errors += target_error(error, size, report.spread[q])
            verdict |= int(residual_verdict(report.residual_error[t], report.residual[t]))
        elif error > max(floor, 1e-3 * report.pivot[q]):
            verdict |= _UNCONFIRMED
        for i in range(q + 1 if q < features else 0):
            for j in range(q + 1):
                moves[i, j] += system[q, i] * report.inverse[q] * row[j]
    spread_of_moves = 0.0
    for i in range(features):
        for j in range(features):
            spread_of_moves += report.spread[i] * moves[i, j] * (moves[i, j] * noise[j])
    report.estimate[0] += (target_errors * spread_of_moves) ** 0.5
    release((moves,))
    return verdict | int(slope_verdict(report.estimate[0]))
