"""A grid whose rows have names, so that a kernel reads ``report.spread[j]``.

A tuple of grids would read the same, but cost sixty words to pass.
"""

from collections.abc import Callable

from numba.core.datamodel import default_manager
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, register_model

from .grids import Cells, Grid
from .llvm import INT64, Builder, Context, Definition, Kind, Typing, Value


class Named(Grid):
    def __init__(self, lanes: int, parts: int, rows: tuple[str, ...]) -> None:
        super().__init__(lanes, parts)
        self.rows = rows
        self.name += repr(rows)


register_model(Named)(type(default_manager[Grid(1, 1)]))


@infer_getattr
class _Rows(AttributeTemplate):
    key = Named

    def generic_resolve(self, named: Named, row: str) -> Kind | None:
        return Grid(named.lanes, named.parts) if row in named.rows else None


@lower_getattr_generic(Named)
def _row(context: Context, builder: Builder, named: Named, value: Value, row: str) -> Value:
    cells = Cells(context, builder, named, value)
    return cells.replaced("data", cells.pointer(INT64(named.rows.index(row)), INT64(0)))


def naming(rows: tuple[str, ...]) -> Callable[[Grid], Named]:
    """A function for kernels that gives a grid's rows these names. Each views from its row on."""

    @intrinsic
    def name_rows(typing: Typing, grid: Kind) -> Definition:
        result = Named(grid.lanes, grid.parts, rows)
        return result(grid), lambda context, builder, signature, args: args[0]

    return name_rows
