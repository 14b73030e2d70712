"""Type aliases."""

from types import EllipsisType
from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Selector: TypeAlias = int | slice | Array | EllipsisType | None
Index: TypeAlias = Selector | tuple[Selector, ...]
Data: TypeAlias = Any  # an array, a list, a frame, a series or a sparse matrix
Matrix: TypeAlias = Any  # an array, or a SciPy sparse matrix, which has no types
Json: TypeAlias = Any  # what the json module reads or writes
Unseen: TypeAlias = Literal["raise", "nan", "average"]
Missing: TypeAlias = Literal["raise", "drop"]
Collinear: TypeAlias = Literal["min_norm", "drop", "raise"]
Precision: TypeAlias = Literal["auto", "extended"]
