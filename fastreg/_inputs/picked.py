"""Columns from several containers, side by side."""

from collections.abc import Hashable, Sequence
from itertools import groupby
from typing import NamedTuple

from .._types import Array
from .columns import Columns, NativeType, Part


class Pick(NamedTuple):
    container: Columns
    place: int


class PickedColumns(Columns):
    """Each column is read, and named in messages, by its own container."""

    ndim = 2

    def __init__(
        self, picks: Sequence[Pick], argument: str, labels: Sequence[Hashable] | None, by_name: bool
    ) -> None:
        self.picks = picks
        self.argument = argument
        self.labels = None if labels is None else tuple(labels)
        self.by_name = by_name
        self.shape = (picks[0].container.shape[0], len(picks))
        indexes = (pick.container.index for pick in picks)
        self.index = next((index for index in indexes if index is not None), None)

    def where(self, j: int) -> str:
        container, place = self.picks[j]
        return container.where(place)

    def parts(self, columns: Sequence[int] | None = None) -> list[Part]:
        chosen = self.picks if columns is None else [self.picks[j] for j in columns]
        parts: list[Part] = []
        for container, run in groupby(chosen, lambda pick: pick.container):
            places = [pick.place for pick in run]
            whole = places == list(range(container.shape[1]))
            parts += container.parts(None if whole else places)
        return parts

    def values(self, j: int) -> tuple[Array, Array | None]:
        container, place = self.picks[j]
        return container.values(place)

    def is_text(self, j: int) -> bool:
        container, place = self.picks[j]
        return container.is_text(place)

    def encode(self, j: int) -> tuple[Array, Array]:
        container, place = self.picks[j]
        return container.encode(place)

    def native_type(self, j: int) -> NativeType | None:
        container, place = self.picks[j]
        return container.native_type(place)
