"""What keeps results immutable."""

from typing import NoReturn, TypeVar

import numpy as np

Value = TypeVar("Value")


def read_only(values: Value) -> Value:
    if isinstance(values, np.ndarray):
        values.setflags(write=False)
    return values


class Frozen:
    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"A {type(self).__name__} is immutable: {name!r} cannot be changed.")

    __delattr__ = __setattr__

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update((name, read_only(value)) for name, value in state.items())
