"""The one rule for what is missing, in features, targets, weights, keys, times and levels.

A value is missing if it is None, a NaN or NaT of any type, pandas' NA, a frame's null, or masked.
"""

from decimal import Decimal

import numpy as np

from .._types import Array, Data


def is_absent(value: object) -> bool:
    """Whether a single object stands for a missing value."""
    if value is None or value is np.ma.masked:
        return True
    if isinstance(value, Decimal):
        return value.is_nan()  # comparing a signalling NaN would raise
    equals_itself = value == value
    if isinstance(equals_itself, (bool, np.bool_)):
        return not equals_itself
    return equals_itself is value  # pandas' NA answers every comparison with itself


def _may_be_masked(kind: type) -> bool:
    return (
        hasattr(kind, "__array__") and kind is not np.ndarray and not issubclass(kind, np.generic)
    )


def _from_list(items: Data) -> Array:
    """NumPy drops the masks of a list's items."""
    kinds = set(map(type, items))
    if type(np.ma.masked) in kinds:
        return np.array([None if item is np.ma.masked else item for item in items])
    if kinds and kinds <= {list, tuple} and items[0]:
        kinds = {type(items[0][0])}  # a stack's layers may be lists of masked rows
    if any(map(_may_be_masked, kinds)):
        arrays = [with_mask(item) for item in items]
        if any(map(np.ma.is_masked, arrays)):
            return np.ma.stack(arrays)
    return np.asarray(items)


def _from_nullable(data: Data) -> Array:
    """A pandas array or index with gaps, whose integers NumPy would round to floats."""
    absent = np.asarray(data.isna())
    present = np.asarray(data[~absent])
    if present.dtype.kind not in "iu":
        return np.asarray(data)
    values = np.zeros(len(absent), present.dtype)
    values[~absent] = present
    return np.ma.array(values, mask=absent)


def with_mask(data: Data) -> Array:
    """``data`` as an array, which is a masked array if ``data`` holds or converts to any."""
    if isinstance(data, (list, tuple)):
        return _from_list(data)
    array = np.asanyarray(data)
    if isinstance(array, np.ma.MaskedArray):
        return array
    if array.dtype.kind == "f" and array.ndim == 1 and hasattr(data, "isna") and data.isna().any():
        return _from_nullable(data)
    return np.asarray(array)
