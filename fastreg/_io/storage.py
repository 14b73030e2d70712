"""The envelope of every file, strict JSON with a version and a checksum, and arrays in JSON."""

import base64
import hashlib
import json
import math
import os
import secrets
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO, TypeAlias

import numpy as np

from .._types import Array, Json
from .migrations import VERSION, migrate

FORMAT = "fastreg"
PACKED_KINDS = "biufMmSU"  # dtypes that are plain bytes, and point to nothing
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


@contextmanager
def decoding(path: FilePath) -> Iterator[None]:
    """Content of the wrong form fails wherever it is first used. Blame the file."""
    try:
        yield
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error!r}.") from error


def read(path: FilePath) -> tuple[str, Json]:
    """The kind of object in a file, and its content in the current version of the format."""
    try:
        file = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged or not a fastreg file: it is not JSON.") from error
    if not isinstance(file, dict) or file.get("format") != FORMAT:
        raise ValueError(f"{path} is not a fastreg file.")
    version: Json = file.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, from a newer fastreg; this one reads up to "
            f"version {VERSION}. Upgrade fastreg."
        )
    kind, content = str(file.get("kind")), file.get("content")
    if version not in range(1, VERSION + 1) or file.get("checksum") != _checksum(content):
        raise ValueError(f"{path} is damaged: its version or checksum is wrong.")
    with decoding(path):
        migrate(kind, content, int(version))
    return kind, content


def encode_arrays(arrays: Mapping[str, Array | float]) -> dict[str, Json]:
    """JSON has no NaN or infinity, so those become text."""
    return {
        name: {
            "shape": list(np.shape(array)),
            "values": [x if math.isfinite(x) else str(x) for x in np.ravel(array).tolist()],
        }
        for name, array in arrays.items()
    }


def decode_arrays(encoded: Json, shapes: dict[str, str], **sizes: int) -> dict[str, Array]:
    """Read arrays whose axes, a letter each in ``shapes``, agree: the kernels trust them."""
    arrays = {}
    for name, axes in shapes.items():
        shape = encoded[name]["shape"]
        values = encoded[name]["values"]
        arrays[name] = np.array(values, dtype=np.float64).reshape(shape)
        for axis, size in zip(axes, arrays[name].shape, strict=True):
            if sizes.setdefault(axis, size) != size:
                raise ValueError(f"{name} has the wrong shape")
    return arrays


def pack(values: Array) -> dict[str, Json]:
    """Little-endian bytes in base 64, which is exact, and quick for a table's long arrays."""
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
