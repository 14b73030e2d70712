"""Walks over a panel's graph, in which rows link their levels.

These are plain loops that import no Numba: small panels run them as they are, and large ones
compile them.
"""

from ..._types import Array

PRIME = 2_000_000_011  # near no power of two, and a product of two remainders fits an int64


def join_components(left: Array, right: Array, first_right: int, roots: Array) -> None:
    """Link level ``left[r]`` to ``first_right + right[r]``, and find each one's connected part.

    ``roots`` starts as each level's own number, and ends as the least in its part.
    """
    for r in range(len(left)):
        a = roots[left[r]]
        b = roots[first_right + right[r]]
        while a != b:
            if a < b:
                a, b = b, a
            above = roots[a]
            roots[a] = min(above, b)
            a = b if above == a else above
        roots[left[r]] = a
        roots[first_right + right[r]] = a
    for level in range(len(roots)):
        roots[level] = roots[roots[level]]


def peel_singletons(
    codes: Array, firsts: Array, counts: Array, row_sums: Array, waiting: Array, alone: Array
) -> None:
    """Mark as ``alone`` each row that is a level's only one, again and again as rows go.

    Where a level's count is 1, the sum of its rows' numbers names the row. ``waiting`` is
    scratch with a place for each level.
    """
    top = 0
    for level in range(len(counts)):
        if counts[level] == 1:
            waiting[top] = level
            top += 1
    while top:
        top -= 1
        if counts[waiting[top]] != 1:
            continue
        row = row_sums[waiting[top]]
        alone[row] = True
        for s in range(len(codes)):
            level = firsts[s] + codes[s, row]
            counts[level] -= 1
            row_sums[level] -= row
            if counts[level] == 1:
                waiting[top] = level
                top += 1


def substitute_levels(
    places: Array, bounds: Array, rows: Array, unknown: Array, stacks: Array, values: Array
) -> int:
    """Solve for effects that cancel in every row, modulo `PRIME`, as far as substitution goes.

    A row with one level left unknown determines it. Where there is none, a level becomes a free
    parameter. It returns their count, and writes each level's multiples of the first few to
    ``values``. ``places`` is of shape (sets, rows), and level ``l`` has ``rows[bounds[l]:]`` up
    to the next bound. ``unknown`` counts each row's unknown levels, and then marks each such level.
    """
    count = places.shape[1]
    ready = 0  # rows in the first of the two stacks, which came down to one unknown level
    near = 0  # and in the second, to two
    parameters = 0
    lowest = 0
    for _ in range(len(values)):
        while ready and unknown[stacks[0, ready - 1]] != 1:
            ready -= 1
        while near and unknown[stacks[1, near - 1]] != 2:
            near -= 1
        while not unknown[count + lowest]:
            lowest += 1
        level = lowest
        row = stacks[0, ready - 1] if ready else stacks[1, near - 1] if near else -1
        for s in range(len(places) if row >= 0 else 0):
            if unknown[count + places[s, row]]:
                level = places[s, row]
        if ready:
            for j in range(min(parameters, values.shape[1])):
                total = 0
                for s in range(len(places)):
                    total += values[places[s, row], j]
                values[level, j] = -total % PRIME
        else:
            if parameters < values.shape[1]:
                values[level, parameters] = 1
            parameters += 1
        unknown[count + level] = 0
        for at in range(bounds[level], bounds[level + 1]):
            unknown[rows[at]] -= 1
            if unknown[rows[at]] == 1:
                stacks[0, ready] = rows[at]
                ready += 1
            elif unknown[rows[at]] == 2:
                stacks[1, near] = rows[at]
                near += 1
    return parameters
