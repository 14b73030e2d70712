"""The intersections of two ways of clustering, whose products both ways count.

Often most rows have an intersection to themselves, as with workers and years. A table of those
would be as large as the data, so their products are summed straight from the rows.
"""

from typing import NamedTuple

import numpy as np

from ..._effects.census import count_distinct
from ..._effects.passes.engine import Engine
from ..._effects.rows import FittedRows
from ..._types import Array
from .classical import Inference
from .dependence import Way
from .score_sums import lone_products

_ROWS_AN_ENTRY = 8  # with which a table's entries cost less than another pass


class Intersections(NamedTuple):
    codes: Array  # each row's entry in a table
    size: int  # of that table
    lone_products: Array | None = None  # for each target, of the rows that have the code 0

    def count(self, counted: Array | None) -> int:
        """How many the ``counted`` rows lie in."""
        codes = self.codes if counted is None else self.codes[counted]
        if self.lone_products is None:
            return count_distinct(codes)
        rows = np.bincount(codes)
        return int(rows[0] + np.count_nonzero(rows[1:]))


def intersect(
    engine: Engine, inference: Inference, fitted: FittedRows, left: Way, right: Way
) -> Intersections:
    cheap_entries = fitted.source.rows // _ROWS_AN_ENTRY
    possible = left.size * right.size
    if possible <= cheap_entries:
        return Intersections(left.codes * np.int32(right.size) + right.codes, possible)

    codes = np.empty_like(left.codes)
    size = 1 + engine.number_pairs(left.codes, right.codes, codes)
    lone = codes == 0
    lone_rows = int(np.count_nonzero(lone))
    if lone_rows > cheap_entries:
        products = lone_products(engine, inference, fitted, lone)
        if products is not None:
            return Intersections(codes, size, products)
    codes[lone] = np.arange(size, size + lone_rows)
    return Intersections(codes, size + lone_rows)
