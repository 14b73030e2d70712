"""The decorators that compile kernels.

`kernel` and `helper` make the library's own loops, which allocate no arrays and raise nothing.
Their ``public_`` forms make `fastreg.kernels`, which users' compiled functions call: ordinary
Numba, which also runs as plain Python.
"""

import gc
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from typing import TypeVar, cast

import numpy as np
from numba import config, njit, types
from numba.core import event
from numba.core.compiler import CompileResult, Flags, compile_extra
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target
from numba.extending import lower_builtin, register_jitable, type_callable

from .cache import KernelCache
from .pipeline import Pipeline
from .simd.llvm import CHECK_BOUNDS, Builder, Context, Kind, Signature, Value, Values

Function = TypeVar("Function", bound=Callable[..., object])

# Stated because an unset flag is inherited from the first caller, whose ``fastmath`` would erase
# the tests for NaN and the error terms of double-double arithmetic.
_ARITHMETIC = {"fastmath": False, "error_model": "numpy"}
_FLAGS = {
    **_ARITHMETIC,
    "nogil": True,
    "boundscheck": CHECK_BOUNDS,
    "no_cfunc_wrapper": True,
    "_nrt": False,  # counting references to arrays costs both compile time and run time
}


class _Notice(event.Listener):
    """Tells a person at a terminal or a notebook why a call is slow, once for a run of kernels."""

    wanted = True
    last_end = -float("inf")

    def on_start(self, _: event.Event) -> None:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        if self.wanted and watched and time.monotonic() > self.last_end + 2:
            print(
                "fastreg: compiling for some seconds, once on this machine. "
                "`python -m fastreg precompile` does it all ahead.",
                file=sys.stderr,
                flush=True,
            )
        self.last_end = float("inf")

    def on_end(self, _: event.Event) -> None:
        self.last_end = time.monotonic()


NOTICE = _Notice()


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """Kernels have no meaning as plain Python, so ``NUMBA_DISABLE_JIT`` does not apply to them."""
    disabled = config.DISABLE_JIT
    config.DISABLE_JIT = 0
    try:
        yield
    finally:
        config.DISABLE_JIT = disabled


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes many objects that last, and searching them for cycles takes a tenth of it."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class Kernel(CPUDispatcher):
    def compile(self, sig: Signature) -> Callable[..., object]:
        notice = event.install_listener("numba:compile", NOTICE)
        with global_compiler_lock, _jit_enabled(), _collector_paused(), notice:
            return super().compile(sig)


def _cached(dispatcher: CPUDispatcher, allocates: bool) -> CPUDispatcher:
    with suppress(RuntimeError, OSError):  # with nowhere to write, each process compiles
        dispatcher._cache = KernelCache(dispatcher.py_func, allocates)
    return dispatcher


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, on first use, and keep it on disk."""
    dispatcher = Kernel(function, {}, {"nopython": True, **_FLAGS}, Pipeline)
    return cast(Function, _cached(dispatcher, allocates=False))


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. ``njit`` would, for each constant argument."""

    @cache
    def compiled(*arguments: Kind) -> CompileResult:
        flags = cpu_target.options.parse_as_flags(Flags(), {"nopython": True, **_FLAGS})
        flags.no_compile = flags.no_cpython_wrapper = True
        contexts = cpu_target.typing_context, cpu_target.target_context
        return compile_extra(*contexts, function, arguments, None, flags, {}, None, Pipeline)

    @wraps(function)
    def signature_for(*arguments: Kind) -> Signature:
        return compiled(*arguments).signature

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        result = compiled(*signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, args)

    type_callable(function)(lambda typing: signature_for)
    return function


def inlined(function: Function) -> Function:
    """A helper of a line or two, which is cheaper to paste into its callers than to compile."""
    options = {"nopython": True, "inline": "always", **_FLAGS}
    return cast(Function, Kernel(function, locals={}, targetoptions=options))


def public_kernel(function: Function) -> Function:
    if config.DISABLE_JIT:  # compiled code is silent about NaN, and so is this
        return np.errstate(all="ignore")(function)
    return cast(Function, _cached(njit(function, nogil=True, **_ARITHMETIC), allocates=True))


def public_helper(function: Function) -> Function:
    return register_jitable(no_cfunc_wrapper=True, **_ARITHMETIC)(function)


def in_any_order(function: Function) -> Function:
    """A public helper whose sums may be reordered, which lets them use vectors."""
    flags = _ARITHMETIC | {"fastmath": {"reassoc", "contract"}}
    return register_jitable(no_cfunc_wrapper=True, **flags)(function)


def any_layout(axes: int) -> Kind:
    """A float64 array that is only read, so that one compilation serves every layout."""
    return types.Array(types.float64, axes, "A", readonly=True)


def compile_for(function: Function, *arguments: Kind) -> Function:
    """A kernel for just these arguments. It skips Numba's dispatch, so the caller checks them."""
    return cast(Function, cast(Kernel, function).compile(arguments))


@cache
def address_of(function: Kernel, *arguments: Kind) -> int:
    """Compile a kernel for `call_at`, which needs it to return an integer."""
    function.compile(arguments)
    result = function.overloads[arguments]
    assert result.signature.return_type in (types.int64, types.IntegerLiteral(0))
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
