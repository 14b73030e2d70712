"""The passes that each route provides, and the one that a call's route leads to."""

from typing import Protocol

from .._double_double import DoubleDouble
from .._moments.moments import Moments
from .._moments.sums import ColumnSums, Plane, ProductSums, ResidualSums
from .._route import Route
from .._source.source import Coordinates, Loaded, Source
from .._types import Array, Matrix
from . import in_numpy

_CALL = 50_000  # nanoseconds of Python around a pass in NumPy


class Engine(Protocol):
    """``in_numpy.py`` is the one to read."""

    def load(
        self, source: Source, start: int, stop: int, coordinates: Coordinates | None = None
    ) -> Loaded: ...

    def sum_products(
        self,
        source: Source,
        coordinates: Coordinates,
        extended: bool,
        seek_shift: bool,
        mix: bool = False,
    ) -> ProductSums: ...

    def sum_mixed(self, source: Source, moments: Moments) -> ProductSums | None: ...

    def move_products(self, total: Array, shift: Array, part: Array, origin: Array) -> None: ...

    def measure_about(self, source: Source, scale: Array, centre: Array) -> ColumnSums: ...

    def predict(
        self, source: Source, coordinates: Coordinates, plane: Plane
    ) -> tuple[Array, bool]: ...

    def sweep(
        self, source: Source, coordinates: Coordinates, plane: Plane, extended: bool
    ) -> ResidualSums: ...

    def precise_product(self, matrix: Matrix, values: DoubleDouble) -> DoubleDouble: ...


_compiled: Engine | None = None


def engine_for(route: Route, numbers: int, nanoseconds_each: float, calls: float = 1) -> Engine:
    """The engine for a pass over so many numbers, given what it would cost in NumPy."""
    global _compiled
    if route.in_numpy(calls * _CALL + numbers * nanoseconds_each):
        return in_numpy
    if _compiled is None:
        from . import compiled  # this is where Numba is first imported

        _compiled = compiled
    return _compiled


def engine_of(source: Source, nanoseconds_each: float, calls: float = 1) -> Engine:
    """The same for a pass over a source, whose terms cost more to make than to read."""
    layout = source.layout
    reading = 1.0
    if layout.terms is not None:
        reading = max(5 if layout.products else 2, 8 * layout.formula_steps / source.columns)
    return engine_for(source.route, source.numbers, reading + nanoseconds_each, calls)
