"""The file format: strict JSON with a version and a checksum, written atomically."""

import hashlib
import json
import math
import os
import secrets
import stat
from pathlib import Path
from typing import TextIO, TypeAlias

import numpy as np

from .._data.panel import EffectSet
from .._source.design import Design, Instruments, Response
from .._types import Json, Record
from .layout import decode_layout, decode_names, encode_layout

FORMAT = "fastreg"
VERSION = 4
FilePath: TypeAlias = str | os.PathLike[str]


def _checksum(content: Json) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _create(draft: Path, target: Path) -> TextIO:
    """Open a new file that is at no time more widely readable than the one it will replace."""
    try:
        mode = stat.S_IMODE(target.stat().st_mode)
    except FileNotFoundError:
        return draft.open("x", encoding="ascii")

    def opener(name: str, flags: int) -> int:
        descriptor = os.open(name, flags, mode)
        os.chmod(name, mode)  # the umask may have cleared some bits
        return descriptor

    return open(draft, "x", encoding="ascii", opener=opener)


def write(path: FilePath, kind: str, content: Json) -> None:
    header = {"format": FORMAT, "version": VERSION, "kind": kind, "checksum": _checksum(content)}
    text = json.dumps({**header, "content": content}, allow_nan=False, separators=(",", ":"))
    target = Path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with _create(draft, target) as file:
            file.write(text + "\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def read(path: FilePath) -> tuple[Json, Json]:
    """The kind of object in a file, and its content."""
    try:
        file = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged or not a fastreg file: it is not JSON.") from error
    if not isinstance(file, dict) or file.get("format") != FORMAT:
        raise ValueError(f"{path} is not a fastreg file.")
    version = file.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, from a newer fastreg; this one reads up to "
            f"version {VERSION}. Upgrade fastreg."
        )
    if version not in range(1, VERSION + 1) or file.get("checksum") != _checksum(
        file.get("content")
    ):
        raise ValueError(f"{path} is damaged: its version or checksum is wrong.")
    return file.get("kind"), file["content"]


def encode_arrays(record: Record) -> dict[str, Json]:
    """JSON has no NaN or infinity, so those become text."""
    return {
        name: {
            "shape": list(np.shape(array)),
            "values": [x if math.isfinite(x) else str(x) for x in np.ravel(array).tolist()],
        }
        for name, array in record.items()
    }


def decode_arrays(encoded: Json, shapes: dict[str, str], **sizes: int) -> Record:
    """Read arrays whose axes, a letter each in ``shapes``, agree: the kernels trust them."""
    record = {}
    for name, axes in shapes.items():
        shape = encoded[name]["shape"]
        values = encoded[name]["values"]
        record[name] = np.array(values, dtype=np.float64).reshape(shape)
        for axis, size in zip(axes, record[name].shape, strict=True):
            if sizes.setdefault(axis, size) != size:
                raise ValueError(f"{name} has the wrong shape")
    return record


def _encode_instruments(instruments: Instruments) -> dict[str, Json]:
    roles = {"endogenous": instruments.endogenous, "in_X": instruments.in_X}
    return encode_layout(instruments.layout) | roles


def _encode_effect_set(keys: EffectSet) -> dict[str, Json]:
    """Numbers and times keep their dtype. Other levels become labels."""
    named: dict[str, Json] = {"name": keys.name, "kinds": keys.kinds}
    if keys.levels.dtype.kind in "Mm":
        ticks = keys.levels.astype(np.int64).tolist()
        return named | {"dtype": keys.levels.dtype.str, "levels": ticks}
    dtype = keys.levels.dtype.str if keys.levels.dtype.kind in "biuf" else None
    return named | {"dtype": dtype, "levels": keys.labels}


def encode_design(design: Design) -> dict[str, Json]:
    encoded = encode_layout(design.layout) | {
        "intercept": design.intercept,
        "drop": design.drop,
        "targets": design.targets,
        "backend": design.backend,
        "named_targets": design.named_targets,
    }
    if design.instruments is not None:
        encoded["instruments"] = _encode_instruments(design.instruments)
    if design.absorbed:
        encoded["absorbed"] = [_encode_effect_set(keys) for keys in design.absorbed]
    if design.response is not None:
        layout, weights, joined, has_counts = design.response
        roles = {"weights": weights, "joined": joined, "has_counts": has_counts}
        encoded["response"] = encode_layout(layout) | roles
    return encoded


def _decode_instruments(encoded: Json, features: int) -> Instruments:
    endogenous = tuple(map(int, encoded["endogenous"]))
    if not all(j in range(features) for j in endogenous):
        raise ValueError("an endogenous feature is not among the features")
    return Instruments(decode_layout(encoded), endogenous, bool(encoded["in_X"]))


def _decode_effect_set(encoded: Json) -> EffectSet:
    levels = np.array(encoded["levels"], encoded["dtype"] or object)
    if levels.ndim != 1 or not len(levels):
        raise ValueError("a set of effects has no levels")
    kinds = tuple(kind and str(kind) for kind in encoded.get("kinds", ()))  # from version 4
    return EffectSet(str(encoded["name"]), levels, kinds=kinds)


def _decode_response(encoded: Json) -> Response:
    joined = {str(name): list(map(str, parts)) for name, parts in encoded["joined"].items()}
    weights = encoded["weights"] and str(encoded["weights"])
    return Response(decode_layout(encoded), weights, joined, bool(encoded["has_counts"]))


def decode_design(encoded: Json) -> Design:
    layout = decode_layout(encoded)
    if encoded["targets"] == []:
        raise ValueError("the names do not fit the columns")
    instruments = None
    if "instruments" in encoded:
        instruments = _decode_instruments(encoded["instruments"], layout.features)
    return Design(
        layout,
        intercept=bool(encoded["intercept"]),
        drop=bool(encoded["drop"]),
        targets=decode_names(encoded["targets"]),
        backend=encoded["backend"],
        named_targets=bool(encoded.get("named_targets", False)),  # version 1 has no such key
        instruments=instruments,
        response=_decode_response(encoded["response"]) if "response" in encoded else None,
        absorbed=tuple(map(_decode_effect_set, encoded.get("absorbed", ()))),
    )
