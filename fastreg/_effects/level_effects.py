"""One set of absorbed effects, by level."""

from collections.abc import Iterator, Mapping

import numpy as np

from .. import _display as display
from .._data.keys import KeyColumn
from .._data.panel import EffectSet
from .._frozen import read_only
from .._source.design import Design
from .._types import Array, Data


class LevelEffects(Mapping[Data, float | Array]):
    """A read-only mapping from each level to its effect, or to an array of one for each target.

    Attributes
    ----------
    levels : ndarray of shape (levels,)
        Sorted.
    estimates : ndarray of shape (levels,) or (levels, k)
    """

    def __init__(self, design: Design, keys: EffectSet, effects: Array) -> None:
        self._design = design
        self._keys = keys
        self._effects = read_only(effects)
        self.levels = read_only(keys.levels.view())
        self.estimates = self._effects if design.targets else self._effects[:, 0]

    def __len__(self) -> int:
        return len(self.levels)

    def __iter__(self) -> Iterator[Data]:
        # As Python's objects, nanoseconds would be integers.
        return iter(self.levels if self.levels.dtype.kind in "Mm" else self.levels.tolist())

    def __getitem__(self, level: Data) -> float | Array:
        place = self._keys.lookup.find(np.fromiter([level], object))[0]
        if place < 0:
            raise KeyError(level)
        return self._design.mirror(self._effects[place])

    def to_frame(self) -> Data:
        """A row for each level, with its key and its ``effect``, or a column for each target."""
        keys = KeyColumn(self.levels.copy(), self._keys.native)
        columns = zip(self._design.targets or ("effect",), self._effects.T.copy(), strict=True)
        return display.to_frame([(self._keys.name, keys), *columns], self._design.backend)

    def __repr__(self) -> str:
        return f"<Effects of {self._keys.name!r} at {len(self):,} levels>"
