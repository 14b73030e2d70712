"""Columns from several containers, side by side."""

from collections.abc import Hashable, Sequence
from itertools import groupby
from typing import NamedTuple

from .._types import Array, Data
from .columns import Columns, NativeType, Part


class Pick(NamedTuple):
    container: Columns
    place: int


class PickedColumns(Columns):
    """Each column is read, and named in messages, by its own container."""

    ndim = 2

    def __init__(
        self,
        picks: Sequence[Pick],
        argument: str,
        labels: Sequence[Hashable] | None,
        by_name: bool,
        rows: int | None = None,
    ) -> None:
        """With ``rows``, there need be no picks."""
        self.picks = picks
        self.may_be_empty = rows is not None
        self.argument = argument
        self.labels = None if labels is None else tuple(labels)
        self.by_name = by_name
        self.shape = (picks[0].container.shape[0] if rows is None else rows, len(picks))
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

    def declared_levels(self, j: int) -> list[Data] | None:
        container, place = self.picks[j]
        return container.declared_levels(place)

    def select(self, columns: Sequence[int]) -> Columns:
        labels = self.labels and [self.labels[j] for j in columns]
        picks = [self.picks[j] for j in columns]
        return PickedColumns(picks, self.argument, labels, self.by_name)

    def native_type(self, j: int) -> NativeType | None:
        container, place = self.picks[j]
        return container.native_type(place)
