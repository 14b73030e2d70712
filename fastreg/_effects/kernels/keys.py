"""Number integer keys without sorting the rows."""

import numpy as np

from ..._kernels.compiler import kernel
from ..._types import Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # multiplying by it spreads any pattern over the top bits


@kernel
def count_near_keys(keys: Array, low: int, codes: Array, counts: Array) -> None:
    """Give each key the slot ``key - low``, and count it there."""
    for r in range(len(keys)):
        codes[r] = keys[r] - low
        counts[keys[r] - low] += 1


@kernel
def count_far_keys(keys: Array, bits: int, held: Array, codes: Array, counts: Array) -> bool:
    """The same in a hash table of ``2**bits`` slots. Return False once it is half full."""
    mask = (1 << bits) - 1
    room = 1 << (bits - 1)
    for r in range(len(keys)):
        slot = np.int64((np.uint64(keys[r]) * _GOLDEN) >> np.uint64(64 - bits))
        while counts[slot] and held[slot] != keys[r]:
            slot = (slot + 1) & mask
        if not counts[slot]:
            held[slot] = keys[r]
            room -= 1
            if room < 0:
                return False
        counts[slot] += 1
        codes[r] = slot
    return True


@kernel
def renumber(codes: Array, numbers: Array) -> None:
    """``codes[:] = numbers[codes]``, which NumPy would do through two copies."""
    for r in range(len(codes)):
        codes[r] = numbers[codes[r]]


@kernel
def number_shared_pairs(
    order: Array, left: Array, right: Array, latest: Array, codes: Array
) -> int:
    """Number from 1 the pairs of two codes that several rows have, and count them.

    A row that has its pair to itself gets 0. ``order`` sorts the rows by ``left``, or is empty if
    they are sorted. ``latest`` starts at -1, and has each right level's latest place in that order.
    """
    count = 0
    first = 0  # the place of this left level's first row
    current = -1
    for place in range(len(left)):
        r = order[place] if len(order) else place
        if left[r] != current:
            current = left[r]
            first = place
        before = latest[right[r]]
        latest[right[r]] = place
        if before < first:
            codes[r] = 0
            continue
        partner = order[before] if len(order) else before
        if not codes[partner]:
            count += 1
            codes[partner] = count
        codes[r] = codes[partner]
    return count
