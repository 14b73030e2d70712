"""What keeps results immutable, and joins their parts from chunks of the targets."""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from typing import NoReturn, TypeVar

import numpy as np

Value = TypeVar("Value")

# The metadata of a part's field whose last axis is over the targets, or that holds such fields.
BY_TARGET = {"by_target": True}


def read_only(values: Value) -> Value:
    if isinstance(values, np.ndarray):
        values.setflags(write=False)
    return values


def freeze(part: Value) -> Value:
    """Make the arrays of a dataclass read-only, and those of the dataclasses in it."""
    # `dataclasses.fields` and `is_dataclass` would add a tenth to a small fit's statistics.
    for name in getattr(part, "__dataclass_fields__", ()):
        value = getattr(part, name)
        if isinstance(value, np.ndarray):
            value.setflags(write=False)
        elif hasattr(value, "__dataclass_fields__"):
            freeze(value)
    return part


def side_by_side(chunks: Sequence[Value]) -> Value:
    """A part for all the targets, from that for each chunk of them."""
    first = chunks[0]
    if len(chunks) == 1 or first is None:
        return first
    if not is_dataclass(first) or isinstance(first, type):
        return np.hstack(chunks)  # type: ignore[arg-type, return-value]
    names = [each.name for each in fields(first) if each.metadata == BY_TARGET]
    joined = {name: side_by_side([getattr(chunk, name) for chunk in chunks]) for name in names}
    return replace(first, **joined)


class Frozen:
    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"A {type(self).__name__} is immutable: {name!r} cannot be changed.")

    __delattr__ = __setattr__

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update((name, read_only(value)) for name, value in state.items())
