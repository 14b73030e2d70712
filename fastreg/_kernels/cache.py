"""A disk cache for kernels that runs neither stale nor damaged code.

Numba's own cache notices an edit to a kernel's file, but not to the helpers and constants that it
uses, nor a change of the compiler's settings. It also shares an unlocked index among signatures.
Here each compilation has one file, whose name is a digest of all that the code depends on and
whose content starts with a checksum. Numba's private classes choose the folder and the encoding.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path

import llvmlite
import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import Codegen
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from .simd.llvm import CHECK_BOUNDS, Context, Signature

# What any kernel may be compiled from. A feature's kernels may also use their own folder.
SHARED_SOURCES = (
    "_kernels",
    "kernels.py",
    "_moments/descent.py",
    "_moments/path.py",
    "_moments/promise.py",
    "_moments/sums.py",
    "_source/expressions.py",
    "_source/program.py",
)
# The entries of `numba.config` that change the machine code, other than the processor's.
_SETTINGS = (
    *("OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "ENABLE_AVX", "DISABLE_INTEL_SVML"),
    *("LLVM_REFPRUNE_PASS", "LLVM_REFPRUNE_FLAGS", "BOUNDSCHECK", "ENABLE_PROFILING"),
    *("DEBUGINFO_DEFAULT", "EXTEND_VARIABLE_LIFETIMES", "DEBUG_JIT", "DEBUG_NRT"),
)
_DIGEST_BYTES = 32


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


@cache
def _source_digest(path: str) -> bytes:
    """Of a file of the package, or of all the source in a folder."""
    entry = files("fastreg").joinpath(path)
    if path.endswith(".py"):
        return _digest(entry.read_bytes())
    names = sorted(
        child.name
        for child in entry.iterdir()
        if child.name.endswith(".py") or (child.name != "__pycache__" and child.is_dir())
    )
    return _digest(b"".join(_source_digest(f"{path}/{name}") for name in names))


class KernelCache(FunctionCache):
    """Making one raises RuntimeError if no folder is writable, and OSError without the source."""

    def __init__(self, function: Callable[..., object], allocates: bool) -> None:
        super().__init__(function)
        self._allocates = allocates
        folder = "/".join(function.__module__.split(".")[1:-1])
        own = [folder] if folder.endswith("/kernels") else []
        self._sources = b"".join(map(_source_digest, [*SHARED_SOURCES, *own]))

    def _file_for(self, signature: Signature, codegen: Codegen) -> Path:
        settings = [getattr(numba.config, name, None) for name in _SETTINGS]
        compiler = numba.__version__, llvmlite.__version__, codegen.magic_tuple(), settings
        key = _digest(self._sources + repr((signature, compiler, CHECK_BOUNDS)).encode())
        return Path(self.cache_path, f"{self._impl.filename_base}-{key.hex()[:32]}.nbc")

    def load_overload(self, sig: Signature, target_context: Context) -> CompileResult | None:
        try:
            content = self._file_for(sig, target_context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
        if checksum != _digest(payload):  # damaged, or another process is still writing it
            return None
        if self._allocates:  # this starts Numba's runtime, but also imports SciPy
            target_context.refresh()
        return self._impl.rebuild(target_context, pickle.loads(payload))

    def save_overload(self, sig: Signature, data: CompileResult) -> None:
        if not self._impl.check_cachable(data):
            return
        payload = dumps(self._impl.reduce(data))
        with suppress(OSError):  # a full or read-only disk costs only another compilation
            self._impl.locator.ensure_cache_path()
            self._file_for(sig, data.codegen).write_bytes(_digest(payload) + payload)
