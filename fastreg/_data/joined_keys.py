"""Keys that combine several columns, as ``firm:year`` does among a formula's effects."""

from collections.abc import Container, Hashable, Sequence
from functools import reduce

import numpy as np

from .._types import Array
from .columns import Columns, Part
from .kinds import TEXT, ZONED, ZONED_TEXT, one_kind
from .labels import combine, factorise, plain_labels, with_numpy_times
from .picked import PickedColumns


def _escaped(label: object) -> str:
    return str(label).replace("\\", "\\\\").replace(":", "\\:")


def joined_key(labels: Sequence[object]) -> str:
    """One row's key."""
    return ":".join(map(_escaped, labels))


def joined_names(name: str, labels: Container[Hashable]) -> list[str]:
    """The columns that a name such as ``"firm:year"`` joins. One that joins none is itself."""
    parts = [part.strip() for part in name.split(":")]
    return parts if name not in labels and all(part in labels for part in parts) else [name]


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
            (kind,) = key_kinds(self.X, place, levels)
            self.kinds[position] = TEXT if kind == ZONED_TEXT else kind  # it is joined as it is
            if kind == ZONED:  # so that the text is the same in every zone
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
    return (one_kind(levels, data.native_type(j), data.where(j)),)
