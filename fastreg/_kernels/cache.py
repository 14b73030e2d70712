"""A disk cache for kernels that cannot run stale code. It builds on Numba's private classes."""

import hashlib
import sys
from contextlib import suppress
from pathlib import Path

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import Codegen
from numba.core.compiler import CompileResult

from .simd.llvm import CHECK_BOUNDS, Context, Signature

_PACKAGE = Path(__file__).parent.parent
# Numba notices an edit to a kernel's own file, but not to the helpers and constants that it uses.
_SOURCES = [
    path
    for pattern in (
        "**/*kernels/**/*.py",
        "_moments/descent.py",
        "_moments/promise.py",
        "_moments/sums.py",
        "_source/expressions.py",
        "_source/program.py",
    )
    for path in sorted(_PACKAGE.glob(pattern))
]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


_STAMP = _digest(b"".join(path.read_bytes() for path in _SOURCES))


class KernelCache(FunctionCache):
    """It has an index for each signature, since Numba does not lock a shared one."""

    def _stamp(self) -> str:
        if _SOURCES:
            return _STAMP
        # A zipped or frozen install has no files to read, but its archive changes with it.
        locator = self._impl.locator
        archive = Path(getattr(locator, "_zip_path", sys.executable)).stat()
        return _digest(repr((archive.st_mtime_ns, archive.st_size)).encode())

    def _index_for(self, signature: Signature, codegen: Codegen) -> IndexDataCacheFile:
        stamp = self._stamp()
        variant = _digest(repr((signature, codegen.magic_tuple(), CHECK_BOUNDS)).encode())
        name = f"{self._impl.filename_base}-{stamp}-{variant}"
        return IndexDataCacheFile(self._cache_path, name, stamp)

    # Numba holds its compiler lock around both methods, so swapping the index is safe.
    def load_overload(self, sig: Signature, target_context: Context) -> CompileResult | None:
        with suppress(Exception):
            self._cache_file = self._index_for(sig, target_context.codegen())
            # Numba's own method first readies the whole compiler, which imports SciPy.
            return self._load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Signature, data: CompileResult) -> None:
        with suppress(Exception):
            self._cache_file = self._index_for(sig, data.codegen)
            self._impl.locator.ensure_cache_path()
            self._cache_file.flush()  # replaces a damaged index
            super().save_overload(sig, data)
