"""Copy rows in another order. NumPy's ``take`` waits for each in turn."""

from typing import Any

from .compiler import kernel
from .grids import below, beside, scalars, vectors
from .memory import prefetch, read_scalar, read_vector
from .numbers import LANES

_AHEAD = 24


@kernel
def gather_rows(address: int, step: int, across: int, size: int, rows: Any, out: Any) -> None:
    """Fill ``out``, which has ``LANES`` spare numbers after its end."""
    columns, last = out.shape[1], rows.shape[0] - 1
    for r in range(last + 1):
        at, ahead = address + rows[r] * step, address + rows[min(r + _AHEAD, last)] * step
        row = below(scalars(out), r)
        if across == size and columns > 1:
            prefetch(ahead + columns * size - 1)
            for c in range(0, columns, LANES):
                prefetch(ahead + c * size)
                vectors(beside(row, c))[0] = read_vector(at + c * size, size, columns - c)
        else:
            for c in range(columns):
                prefetch(ahead + c * across)
                row[c] = read_scalar(at + c * across, size)
