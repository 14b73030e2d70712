"""Keys that combine several columns, as ``firm:year`` does among a formula's effects."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from .._types import Array
from .columns import Columns, Part
from .kinds import ZONED, one_kind
from .labels import combine, factorise, plain_labels, with_numpy_times
from .picked import PickedColumns
from .zones import declared_zone


def _escaped(label: object) -> str:
    return str(label).replace("\\", "\\\\").replace(":", "\\:")


def joined_key(labels: Sequence[object]) -> str:
    """One row's key."""
    return ":".join(map(_escaped, labels))


class JoinedKeys(Columns):
    """One column of text such as ``"acme:2020"``, which is missing wherever any part is.

    The text cannot tell 1 from "1", so each part must have one kind, which `encode` notes.
    """

    ndim = 1

    def __init__(self, X: Columns, places: Sequence[int], name: str) -> None:
        self.X = X
        self.places = places
        self.argument = X.argument
        self.labels = (name,)
        self.shape = (X.shape[0], 1)
        self.kinds: list[str | None] = [None] * len(places)

    def parts(self, columns: Sequence[int] | None = None) -> list[Part]:
        raise TypeError(f"{self.where(0)} holds keys, and not numbers.")

    def is_text(self, j: int) -> bool:
        return True

    def encode(self, j: int) -> tuple[Array, Array]:
        each = []
        for position, place in enumerate(self.places):
            found = factorise(self.X, place, sort=False)
            levels = found.levels
            (self.kinds[position],) = key_kinds(self.X, place, levels)
            if self.kinds[position] == ZONED:  # so that the text is the same in every zone
                levels = with_numpy_times(levels)
            words = [":" * bool(position) + _escaped(label) for label in plain_labels(levels)]
            each.append(found.relabelled(np.array(words, object)))
        joint = combine(each)
        words_of = (own.levels[places] for own, places in zip(each, joint.levels.T, strict=True))
        return reduce(np.add, words_of), joint.codes


def key_kinds(data: Columns, j: int, levels: Array) -> tuple[str | None, ...]:
    """The kind of a column's ``levels``, or that of each column which it joins."""
    while isinstance(data, PickedColumns):
        data, j = data.picks[j]
    if isinstance(data, JoinedKeys):
        return tuple(data.kinds)
    zoned = levels.dtype.kind == "M" and declared_zone(data.native_type(j)) is not None
    return (one_kind(levels, zoned, data.where(j)),)
