"""The products of indicators, which are only sums and counts by level."""

from .._types import Array
from .compiler import kernel
from .reader import Reader, length_of, load_tile, new_tile
from .simd.grids import below, high_parts, release, scalars, transpose, vectors, zeros
from .simd.numbers import LANES


@kernel
def sum_by_level(
    reader: Reader, start: int, stop: int, firsts: Array, sums: Array, pairs: Array,
    extended: bool | None,
) -> bool:  # fmt: skip
    """Add each weighted row to its levels' ``sums``, and its weight to their ``pairs``.

    The reader's first columns are the categories' codes, and category ``c`` has the levels from
    ``firsts[c]`` on. Return False at a code that is missing or unknown.
    """
    categories = len(firsts) - 1
    width = length_of(reader.columns + 1)
    tile, scratch = new_tile(reader, extended)
    codes = scalars(high_parts(tile))
    weights = below(codes, reader.columns)
    flipped = zeros(tile, LANES, width)
    totals = vectors(sums)
    known = True
    for first in range(start, stop, reader.tile_rows):
        rows = min(reader.tile_rows, stop - first)
        load_tile(reader, first, rows, tile, scratch)
        for r in range(rows):
            if r % LANES == 0:
                for v in range(width):
                    transpose(tile, v * LANES, r, flipped, 0, v * LANES)
            row = below(flipped, r % LANES)
            scalars(row)[reader.columns] = 1.0
            for c in range(categories):
                known &= 0 <= codes[c, r] < firsts[c + 1] - firsts[c]
                if not known:
                    break
                level = firsts[c] + int(codes[c, r])
                for v in range(width):
                    totals[level, v] += row[v] * weights[r]
                for other in range(c):
                    scalars(pairs)[level - firsts[1], firsts[other] + int(codes[other, r])] += (
                        weights[r]
                    )
    release((tile, scratch, flipped))
    return known
