"""The products of indicators, which are only sums and counts by level."""

from ...._kernels.compiler import kernel
from ...._kernels.reader import Reader, length_of, load_tile, new_tile
from ...._kernels.simd.grids import below, high_parts, release, scalars, transpose, vectors, zeros
from ...._kernels.simd.numbers import LANES
from ...._types import Array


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
    by_row = zeros(tile, reader.tile_rows, 1)
    totals = vectors(sums)
    known = True
    for first in range(start, stop, reader.tile_rows):
        rows = min(reader.tile_rows, stop - first)
        load_tile(reader, first, rows, tile, scratch)
        for c in range(categories):
            count = float(firsts[c + 1] - firsts[c])
            for r in range(rows):
                known &= (codes[c, r] >= 0) & (codes[c, r] < count)
        if not known:
            break
        for j in range(categories, reader.columns if reader.weighted else 0):
            for u in range(length_of(rows)):
                tile[j, u] *= high_parts(tile)[reader.columns, u]
        for v in range(width):
            for r in range(0, rows, LANES):
                transpose(tile, v * LANES, r, by_row, r, 0)
            for c in range(categories):
                own = below(totals, firsts[c])
                for r in range(rows):
                    own[int(codes[c, r]), v] += by_row[r, 0]
        for c in range(1, categories):
            table = below(scalars(pairs), firsts[c] - firsts[1])
            for other in range(c):
                for r in range(rows):
                    table[int(codes[c, r]), firsts[other] + int(codes[other, r])] += weights[r]
    release((tile, scratch, by_row))
    return known
