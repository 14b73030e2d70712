"""Check single arguments."""

import math
from numbers import Integral, Real
from typing import TypeVar

import numpy as np

from .._types import Array, Data
from .values import with_mask

Choice = TypeVar("Choice", bound=str | None)


def check_flag(name: str, value: object) -> bool:
    if value is True or value is False or isinstance(value, np.bool_):
        return bool(value)
    raise TypeError(f"{name} must be True or False; got {value!r}.")


def check_choice(name: str, value: Choice, choices: tuple[str | None, ...]) -> Choice:
    if (isinstance(value, str) or value is None) and value in choices:
        return value
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_count(name: str, value: Data, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number; got {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}; got {value}.")
    return int(value)


def check_positive(name: str, value: Data, *, or_zero: bool = False) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number; got {value!r}.")
    if not (0 < float(value) < math.inf or (or_zero and value == 0)):
        bound = "not negative" if or_zero else "positive"
        raise ValueError(f"{name} must be finite and {bound}; got {value}.")
    return float(value)


def check_numbers(name: str, value: Data) -> Array:
    """A float64 copy of a small array of finite numbers."""
    array = with_mask(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers; got {array.dtype} values.")
    if np.ma.is_masked(array) or not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but it has NaN or infinity.")
    return np.array(array, dtype=np.float64)


def check_penalties(name: str, value: Data) -> Data:
    array = check_numbers(name, value)
    labels = value.keys() if hasattr(value, "keys") else ()
    if name in ("l1", "l2") and any(isinstance(label, str) for label in labels):
        raise TypeError(f"{name} goes by position, not by name. Pass {name}[columns].to_numpy().")
    if array.ndim > 1 or (array < 0).any():
        raise ValueError(f"{name} must be a number or a 1-D array, and not negative; got {value}.")
    return array if array.ndim else float(array)


def check_theta(name: str, value: Data, features: int, intercept: bool, targets: int = 0) -> Array:
    """Parameters as an array of shape (p, k), where k is ``targets`` unless that is 0."""
    theta = check_numbers(name, value)
    if theta.ndim not in (1, 2) or len(theta) != features + intercept or not theta.size:
        parts = "the intercept and " * intercept + f"{features} features"
        raise ValueError(
            f"{name} must have {features + intercept} entries, for {parts}; got shape "
            f"{theta.shape}. X needs no column of ones; if it has one, pass intercept=False."
        )
    theta = theta.reshape(len(theta), -1)
    if targets and theta.shape[1] != targets:
        raise ValueError(f"y has {targets} targets, but {name} has columns for {theta.shape[1]}.")
    return theta
