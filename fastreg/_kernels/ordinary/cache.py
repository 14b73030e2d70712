"""The kernels' disk cache, for functions that allocate arrays and lie outside ``_kernels/``."""

import hashlib

from numba.core.compiler import CompileResult

from ..cache import KernelCache
from ..simd.llvm import Context, Signature


class OrdinaryCache(KernelCache):
    def _stamp(self) -> str:
        stamps = super()._stamp(), self._impl.locator.get_source_stamp()
        return hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]

    def load_overload(self, sig: Signature, target_context: Context) -> CompileResult | None:
        target_context.refresh()  # starts Numba's runtime, which the other kernels do without
        return super().load_overload(sig, target_context)
