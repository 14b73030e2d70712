"""A table's numbers in a file: their little-endian bytes in base64, which is exact and quick."""

import base64

import numpy as np

from .._many.estimates import NO_RANK, Estimates
from .._many.status import STATUSES, redundant_slots
from .._many.table_estimable import Lacking
from .._source.design import Design
from .._types import Array, Json

PACKED_KINDS = "biufMmSU"  # dtypes that are plain bytes, and point to nothing

# Each array's dtype, and its axes: g fits, p parameters and k targets.
_ARRAYS = {
    "theta": (np.float64, "gpk"),
    "stderr": (np.float64, "gpk"),
    "r2": (np.float64, "gk"),
    "sigma": (np.float64, "gk"),
    "remainder": (np.float64, "gk"),
    "status": (np.int8, "g"),
    "deficiency": (np.int32, "g"),
    "n_samples": (np.int64, "g"),
}
_OPTIONAL = ("null_vectors", "freedom")  # of redundant fits, and under fading; format 3 has neither


def pack(values: Array) -> dict[str, Json]:
    little = values.astype(values.dtype.newbyteorder("<"), copy=False)
    text = base64.b64encode(little.tobytes()).decode("ascii")
    return {"dtype": little.dtype.str, "shape": list(values.shape), "base64": text}


def unpack(encoded: Json, shape: tuple[int, ...]) -> Array:
    """Read an array that must have this shape, since the kernels trust it."""
    dtype = np.dtype(str(encoded["dtype"]))
    if dtype.kind not in PACKED_KINDS or tuple(encoded["shape"]) != shape:
        raise ValueError("an array has the wrong type or shape")
    values = np.frombuffer(base64.b64decode(encoded["base64"], validate=True), dtype)
    return values.reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def encode_fits(estimates: Estimates, counts: Array) -> dict[str, Json]:
    arrays = estimates._asdict() | {"n_samples": counts}
    encoded = {name: pack(np.asarray(arrays[name], dtype)) for name, (dtype, _) in _ARRAYS.items()}
    return encoded | {name: pack(arrays[name]) for name in _OPTIONAL if len(arrays[name])}


def _optional_floats(encoded: Json, name: str, shape: tuple[int, ...]) -> Array:
    if name not in encoded:
        return np.zeros((0, *shape[1:]))
    values = unpack(encoded[name], shape)
    if values.dtype != np.float64:
        raise ValueError(f"{name} has the wrong type")
    return values


def decode_fits(encoded: Json, design: Design) -> tuple[Estimates, Array]:
    """The estimates, and the count of rows in each fit."""
    count = int(encoded["status"]["shape"][0])
    if count < 1:
        raise ValueError("the table has no fits")
    parameters = design.layout.features + design.intercept
    sizes = {"g": count, "p": parameters, "k": len(design.targets or "y")}
    arrays = {}
    for name, (dtype, axes) in _ARRAYS.items():
        arrays[name] = unpack(encoded[name], tuple(sizes[axis] for axis in axes))
        if arrays[name].dtype != dtype:
            raise ValueError(f"{name} has the wrong type")
    counts = arrays.pop("n_samples")
    redundant = len(redundant_slots(arrays["status"]))
    estimates = Estimates(
        **arrays,
        null_vectors=_optional_floats(encoded, "null_vectors", (redundant, parameters)),
        freedom=_optional_floats(encoded, "freedom", (count,)),
    )
    if estimates.status.min() < 0 or estimates.status.max() >= len(STATUSES):
        raise ValueError("a status is unknown")
    if counts.min() < 0 or estimates.deficiency.min() < NO_RANK:
        raise ValueError("a count is negative")
    return estimates, counts


def encode_lacking(lacking: Lacking) -> dict[str, Json]:
    return {str(column): pack(np.packbits(marks, axis=1)) for column, marks in lacking.items()}


def decode_lacking(encoded: Json, design: Design, count: int) -> Lacking:
    lacking = {}
    for column, packed in encoded.items():
        levels = len(design.layout.levels[int(column)])
        bits = unpack(packed, (count, -(-levels // 8)))
        lacking[int(column)] = np.unpackbits(bits, axis=1, count=levels).view(bool)
    return lacking
