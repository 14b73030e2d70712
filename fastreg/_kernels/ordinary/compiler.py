"""Decorators for code that users' own compiled functions call."""

from contextlib import suppress
from typing import cast

import numba
import numpy as np
from numba.extending import register_jitable

from ..compiler import Function

# Stated because an unset flag is inherited from the first caller, whose ``fastmath`` would erase
# the tests for NaN and the error terms of exact sums.
_FLAGS = {"fastmath": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def njit(function: Function) -> Function:
    """``numba.njit``, cached on disk where that is possible."""
    if numba.config.DISABLE_JIT:  # compiled code is silent about NaN, and so is this
        return np.errstate(all="ignore")(function)
    dispatcher = numba.njit(function, nogil=True, fastmath=False, error_model="numpy")
    with suppress(Exception):  # as for `kernel`
        from .cache import OrdinaryCache

        dispatcher._cache = OrdinaryCache(function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    return register_jitable(**_FLAGS)(function)


def in_any_order(function: Function) -> Function:
    """A helper whose sums may be reordered, which lets them use vectors."""
    return register_jitable(**_FLAGS | {"fastmath": {"reassoc", "contract"}})(function)
