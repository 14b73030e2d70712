"""Type aliases."""

from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Data: TypeAlias = Any  # an array, a list, a frame, a series or a sparse matrix
Record: TypeAlias = dict[str, Any]  # named arrays and numbers, as a file holds them
Missing: TypeAlias = Literal["raise", "drop"]
Collinear: TypeAlias = Literal["min_norm", "drop", "raise"]
Precision: TypeAlias = Literal["auto", "extended"]
