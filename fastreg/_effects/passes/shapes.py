"""What the passes over a panel take and give, on either route."""

from typing import NamedTuple

from ..._types import Array


class Numbered(NamedTuple):
    levels: Array  # sorted
    counts: Array


class LevelSums(NamedTuple):
    table: Array  # for each level, the weighted sum of each column, then the weight, then any zeros
    squares: float = 0.0  # of the residuals, if those were part of the weights


class Grouped(NamedTuple):
    """The kept rows, sorted into groups by their level in the largest set."""

    bounds: Array
    codes: Array  # for each of the other sets, each row's place in a table of their levels
    sizes: tuple[int, ...]  # of those sets
    weights: Array | None
    group_weights: Array
    loadings: Array  # of the last of the other sets, which are slopes: (those, rows)
    own_loadings: Array  # of the groups' own slopes, which are orthogonal: (variables, rows)
    first_slope: int  # where those begin, in a table that begins with the groups' intercepts

    @property
    def rows(self) -> int:
        return int(self.bounds[-1])

    @property
    def plain(self) -> int:
        """How many of the other sets are intercepts."""
        return len(self.sizes) - len(self.loadings)

    @property
    def has_slopes(self) -> bool:
        return bool(len(self.loadings) or len(self.own_loadings))
