"""What every container of the user's data offers: columns, as numbers or as labels."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import groupby
from typing import NamedTuple, TypeAlias

from .._types import Array, Data

Rows: TypeAlias = slice | Array

SHORT = 16_384  # rows under which converting a column once costs less than doing so in pieces


@dataclass(frozen=True, slots=True)
class Deferred:
    """Columns that the kernels cannot read where they lie, converted some rows at a time."""

    read: Callable[[Rows], Array]
    shape: tuple[int, int]

    def __getitem__(self, rows: Rows) -> Array:
        return self.read(rows)


@dataclass(frozen=True, slots=True)
class Gathered(Deferred):
    """Some rows of an array, in any order."""

    array: Array
    rows: Array

    @staticmethod
    def of(array: Array, rows: Array) -> "Gathered":
        return Gathered(lambda some: array[rows[some]], (len(rows), array.shape[1]), array, rows)


Part: TypeAlias = Array | Deferred


class NativeType(NamedTuple):
    """A column's dtype in its own frame library."""

    backend: str
    dtype: Data


class Columns(ABC):
    """An argument's data, as columns of equal length.

    A reader must give `parts`, which serves fits of numbers. `values` adds keys and categories, and
    `select` named columns. The rest are shortcuts, or keep a library's own dtypes.
    """

    argument: str  # its name in messages
    shape: tuple[int, int]
    ndim: int  # as the user gave it
    labels: tuple[Hashable, ...] | None = None
    by_name = False  # whether the labels identify the columns, which a series' name does not
    backend: str | None = None  # the frame library
    index: Data = None  # pandas' labels for the rows
    infinite = "an infinite value"  # what messages call one
    may_be_empty = False  # as the columns of y ~ 1 are
    are_counts = False  # whether they came as `Counts`

    def where(self, j: int) -> str:
        """Name a column for a message."""
        if self.labels:
            return f"{self.argument} column {self.labels[j]!r}"
        return self.argument if self.ndim == 1 else f"{self.argument} column {j}"

    @abstractmethod
    def parts(self, columns: Sequence[int] | None = None) -> list[Part]:
        """Some columns, or all, as blocks of numbers with NaN for what is missing."""

    def values(self, j: int) -> tuple[Array, Array | None]:
        """A column's values of any type, without those marked absent, and that mark."""
        raise TypeError(f"{self.argument} cannot hold keys or categories. Pass a dense array.")

    def select(self, columns: Sequence[int]) -> "Columns":
        """Some of the columns of a container that has them by name."""
        raise TypeError(f"{self.argument} has no named columns.")

    def is_text(self, j: int) -> bool:
        """Whether a column is text, categories or the like, which `encode` reads best."""
        return False

    def encode(self, j: int) -> tuple[Array, Array]:
        """The distinct values in any order, and each row's place among them, or -1."""
        raise TypeError(f"{self.where(j)} is not text.")

    def declared_levels(self, j: int) -> list[Data] | None:
        """The categories of a column's dtype, in their order, if it has any."""
        return None

    def native_type(self, j: int) -> NativeType | None:
        return None


def check_unique(labels: Sequence[Hashable], argument: str) -> None:
    if len(set(map(str, labels))) < len(labels):
        raise ValueError(f"{argument} needs column names that are unique as text.")


def near_miss(name: Hashable, labels: Sequence[Hashable] | None) -> str:
    """A sentence that offers the label most like a name that was not found, if one is close."""
    plain = {str(label).strip().casefold(): label for label in labels or ()}
    closest = get_close_matches(str(name).strip().casefold(), plain, n=1, cutoff=0.75)
    return f" The closest to {name!r} is {plain[closest[0]]!r}." if closest else ""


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
