"""Read a stack of equally long problems as one long problem."""

from .._types import Array, Data
from .arrays import as_array


def flatten(
    data: Data, argument: str, shape: tuple[int, ...] = ()
) -> tuple[Array, tuple[int, ...]]:
    """The layers end to end, and the stack's first two axes, which must equal any ``shape``."""
    array = as_array(data, argument)
    if array.ndim not in (2, 3) or array.shape[:2] != (shape or array.shape[:2]):
        wanted = f"start with X's {shape}" if shape else "be (fits, rows) or (fits, rows, features)"
        raise ValueError(f"The shape of {argument} must {wanted}; got {array.shape}.")
    return array.reshape(array.shape[0] * array.shape[1], *array.shape[2:]), array.shape[:2]


def name_row(rows: int, position: int) -> str:
    return f"{position % rows} of fit {position // rows}"
