"""The decorators that compile kernels, and a disk cache that cannot run stale code."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.extending import register_jitable

# fastmath is stated because an unset flag is inherited from the first caller, and
# reassociation erases the error terms of double-double arithmetic.
_FLAGS: dict[str, Any] = {
    "nogil": True,
    "fastmath": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


# Numba notices an edit to a kernel's own file, but not to the helpers that it calls.
_SOURCES = _digest(b"".join(p.read_bytes() for p in sorted(Path(__file__).parent.glob("*.py"))))


def _disk_cache(function: Callable[..., Any]) -> Any:
    """Numba's cache with one index for each signature, since a shared one is not locked."""
    from numba.core.caching import FunctionCache, IndexDataCacheFile

    class Cache(FunctionCache):
        def _file(self, signature: Any, codegen: Any) -> Any:
            variant = _digest(repr((signature, codegen.magic_tuple())).encode())
            name = f"{self._impl.filename_base}-{_SOURCES}-{variant}"
            return IndexDataCacheFile(self._cache_path, name, _SOURCES)

        # Numba holds its compiler lock around both methods, so swapping the file is safe.
        def load_overload(self, sig: Any, target_context: Any) -> Any:
            with suppress(Exception):
                self._cache_file = self._file(sig, target_context.codegen())
                return super().load_overload(sig, target_context)
            return None

        def save_overload(self, sig: Any, data: Any) -> None:
            with suppress(Exception):
                self._cache_file = self._file(sig, data.codegen)
                self._cache_file.flush()  # replaces a damaged index
                super().save_overload(sig, data)

    return Cache(function)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, on first use, and keep it on disk."""
    dispatcher = numba.njit(**_FLAGS)(function)
    # With no writable folder, or if Numba's private cache API changes, run uncached.
    with suppress(Exception):
        dispatcher._cache = _disk_cache(function)
    return dispatcher


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. ``njit`` would, for each constant argument."""
    return register_jitable(**_FLAGS)(function)
