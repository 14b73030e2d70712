"""What keeps results immutable."""

from typing import Any, NoReturn

import numpy as np


def read_only(values: Any) -> Any:
    if isinstance(values, np.ndarray):
        values.setflags(write=False)
    return values


class Frozen:
    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise AttributeError(f"A {type(self).__name__} is immutable: {name!r} cannot be changed.")

    __delattr__ = __setattr__

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update((name, read_only(value)) for name, value in state.items())
