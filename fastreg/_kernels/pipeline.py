"""Numba's steps from bytecode to machine code, less those that kernels do not need.

Numba optimises each function three times and makes machine code of it, and then does both again
inside each caller. Here a helper stays as raw LLVM instructions, and each kernel is optimised once
with its helpers. This is the one file that overrides Numba's private methods for compiling.
"""

from llvmlite.binding import ModuleRef
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import PassManager
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

from .simd.grids import Grid
from .simd.llvm import Kind

# These serve closures, comprehensions and arithmetic on whole arrays.
_NEEDLESS_PASSES = InlineClosureLikes, NopythonRewrites


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes = self._codegen._module_pass_manager()
        if isinstance(passes, tuple):  # from Numba 0.62, it comes with its builder
            passes[0].run(self._final_module, passes[1])
        else:
            passes.run(self._final_module)


class _HelperLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _holds_grid(kind: Kind) -> bool:
    return (
        any(map(_holds_grid, kind)) if isinstance(kind, types.BaseTuple) else isinstance(kind, Grid)
    )


class Pipeline(CompilerBase):
    def define_pipelines(self) -> list[PassManager]:
        state = self.state
        library = _HelperLibrary if state.flags.no_compile else _KernelLibrary
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        if any(map(_holds_grid, state.args)):  # Python has none to pass
            state.flags.no_cpython_wrapper = True
        manager = DefaultPassBuilder.define_nopython_pipeline(state)
        manager.passes = [step for step in manager.passes if step[0] not in _NEEDLESS_PASSES]
        manager.finalize()
        return [manager]
