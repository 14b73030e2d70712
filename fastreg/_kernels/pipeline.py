"""Numba's steps from bytecode to machine code, less those that kernels do not need.

Numba optimises each function three times and makes machine code of it, and then does both again
inside each caller. Here a helper stays as raw LLVM instructions, and each kernel is optimised once
with its helpers. Only our own kernels take this pipeline, which overrides Numba's private methods.
"""

from collections.abc import Sequence
from functools import cache

from llvmlite.binding import ModuleRef, create_pass_builder, create_pipeline_tuning_options
from numba import config, types
from numba.core import typing
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes
from numba.extending import models, register_model

from .simd.grids import Grid
from .simd.llvm import Kind, Signature, Typing

# These serve closures, comprehensions and arithmetic on whole arrays.
_NEEDLESS_PASSES = InlineClosureLikes, NopythonRewrites


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        tuning = create_pipeline_tuning_options(speed_level=config.OPT)
        tuning.loop_vectorization = bool(config.LOOP_VECTORIZE)
        tuning.slp_vectorization = bool(config.SLP_VECTORIZE)
        tuning.loop_unrolling = False  # it doubles the time to emit code, and gains nothing here
        builder = create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Function(types.Function):
    """Remembers its signatures. Numba would try dozens of templates anew at each ``+``."""

    def get_call_type(self, _: Typing, args: Sequence[Kind], kws: dict[str, Kind]) -> Signature:
        return _signature(self, *args, **dict(kws))


register_model(_Function)(models.OpaqueModel)


@cache
def _signature(function: _Function, /, *args: Kind, **kws: Kind) -> Signature:
    return types.Function.get_call_type(function, cpu_target.typing_context, args, kws)


class _Typing(typing.Context):
    """Numba's own typing context, but for the kind that it gives to functions."""

    def __init__(self) -> None:
        self.__dict__ = cpu_target.typing_context.__dict__

    def resolve_value_type(self, value: object) -> Kind:
        kind = super().resolve_value_type(value)
        return _Function(kind.templates) if type(kind) is types.Function else kind


def _holds_grid(kind: Kind) -> bool:
    return (
        any(map(_holds_grid, kind)) if isinstance(kind, types.BaseTuple) else isinstance(kind, Grid)
    )


class Pipeline(CompilerBase):
    """Makes a kernel, or with the flag ``no_compile`` a helper."""

    def define_pipelines(self) -> list[PassManager]:
        state = self.state
        state.typingctx = _Typing()
        state.targetctx = state.targetctx.subtarget(typing_context=state.typingctx)
        library = _HelperLibrary if state.flags.no_compile else _KernelLibrary
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        if any(map(_holds_grid, state.args)):  # Python has none to pass
            state.flags.no_cpython_wrapper = True
        manager = DefaultPassBuilder.define_nopython_pipeline(state)
        manager.passes = [step for step in manager.passes if step[0] not in _NEEDLESS_PASSES]
        manager.finalize()
        return [manager]
