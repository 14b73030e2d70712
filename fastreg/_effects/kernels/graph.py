"""Walks over a panel's graph, in which rows link their levels.

These are plain loops that import no Numba: small panels run them as they are, and large ones
compile them.
"""

from ..._types import Array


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
