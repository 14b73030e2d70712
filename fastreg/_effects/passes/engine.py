"""The passes over a panel that each route provides, and the choice between the two."""

from typing import Protocol

from ..._data.panel import Effects, Levels
from ..._double_double import DoubleDouble
from ..._route import Route, choose_route
from ..._source.source import Coordinates, Source
from ..._types import Array
from . import in_numpy
from .shapes import Grouped, LevelSums, Numbered


class Engine(Protocol):
    """``in_numpy.py`` is the one to read."""

    def number_integers(self, keys: Array, codes: Array) -> Numbered: ...

    def number_pairs(self, left: Array, right: Array, codes: Array) -> int: ...

    def new_table(self, levels: int, columns: int) -> Array: ...

    def sum_by_level(
        self,
        source: Source,
        coordinates: Coordinates,
        levels: Levels,
        less: Effects | None = None,
        combination: Array | None = None,
    ) -> LevelSums: ...

    def sum_within(
        self,
        source: Source,
        coordinates: Coordinates,
        less: Effects | None,
        combination: Array | None = None,
    ) -> Array: ...

    def project_out(
        self, codes: Array, weights: Array | None, basis: Array, shares: Array, factors: Array
    ) -> Array: ...

    def less_products(self, products: Array, means: DoubleDouble) -> Array: ...

    def order_by_group(self, groups: Array, kept: Array | None, bounds: Array) -> Array: ...

    def balance(
        self,
        grouped: Grouped,
        effects: Array,
        wanted: Array | None = None,
        found: Array | None = None,
    ) -> Array: ...

    def join_components(
        self, left: Array, right: Array, first_right: int, roots: Array
    ) -> None: ...

    def peel_singletons(
        self,
        codes: Array,
        firsts: Array,
        counts: Array,
        row_sums: Array,
        waiting: Array,
        alone: Array,
    ) -> None: ...

    def substitute_levels(
        self,
        places: Array,
        bounds: Array,
        rows: Array,
        unknown: Array,
        stacks: Array,
        values: Array,
    ) -> int: ...


def panel_engine(rows: int, columns: int, sets: int, route: Route | None = None) -> Engine:
    """One engine serves a whole fit, since the width of its tables is its own affair."""
    route = route or choose_route(rows * (columns + sets))
    return engine_on(route, 1e6 + rows * (columns * 40 + (sets - 1) * (1000 + columns * 200)))


def engine_on(route: Route, nanoseconds: float = 0.0) -> Engine:
    if route.in_numpy(nanoseconds):
        return in_numpy
    from . import compiled  # which imports Numba

    return compiled
