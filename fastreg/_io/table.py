"""A `FitTable` in a file."""

from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from .._data.keys import Keys
from .._many.estimable import AbsentLevels
from .._many.estimates import NO_RANK, STATUSES, Estimates, redundant_slots
from .._source.design import Design
from .._types import Array, Json
from .design import decode_design, encode_design
from .storage import pack, unpack
from .table_keys import RowLabels, SavedIndex, decode_index, decode_keys, encode_index, encode_keys

Kind: TypeAlias = Literal["groups", "stacks", "windows", "targets"]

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
_OPTIONAL = ("null_vectors", "freedom")  # of redundant fits, and under fading


class SavedTable(NamedTuple):
    """The arguments that make a `FitTable`."""

    design: Design
    kind: Kind
    estimates: Estimates
    counts: Array
    absent: AbsentLevels
    keys: Keys | None
    row_labels: RowLabels | SavedIndex | None
    series: int


def _encode_fits(estimates: Estimates, counts: Array) -> dict[str, Json]:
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


def _decode_fits(encoded: Json, design: Design) -> tuple[Estimates, Array]:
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


def _encode_absent(absent: AbsentLevels) -> dict[str, Json]:
    return {str(column): pack(np.packbits(marks, axis=1)) for column, marks in absent.items()}


def _decode_absent(encoded: Json, design: Design, count: int) -> AbsentLevels:
    absent = {}
    for column, packed in encoded.items():
        levels = len(design.layout.levels[int(column)])
        bits = unpack(packed, (count, -(-levels // 8)))
        absent[int(column)] = np.unpackbits(bits, axis=1, count=levels).view(bool)
    return absent


def encode_table(table: SavedTable) -> dict[str, Json]:
    content = {
        "design": encode_design(table.design),
        "of": table.kind,
        "arrays": _encode_fits(table.estimates, table.counts),
        "keys": None if table.keys is None else encode_keys(table.keys),
        "index": None if table.row_labels is None else encode_index(table.row_labels),
        "series": table.series,
    }
    if table.absent:
        content["lacking"] = _encode_absent(table.absent)
    return content


def decode_table(content: Json) -> SavedTable:
    design = decode_design(content["design"])
    estimates, counts = _decode_fits(content["arrays"], design)
    keys = index = None
    if content["keys"] is not None:
        keys = decode_keys(content["keys"], len(counts))
    if content["index"] is not None:
        index = decode_index(content["index"], len(counts))
    kind = content["of"]
    if kind not in get_args(Kind):
        raise ValueError("the kind of table is unknown")
    if (kind == "groups" and keys is None) or (kind == "targets" and design.targets):
        raise ValueError(f"the keys or targets do not suit {kind}")
    absent = _decode_absent(content.get("lacking", {}), design, len(counts))
    return SavedTable(design, kind, estimates, counts, absent, keys, index, int(content["series"]))
