"""What expansions learn from the rows: the levels of categories, and the spread of numbers.

From rows in memory it is learned at once. Partitions each report an observation instead, and their
driver concludes from them all.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from .._data.columns import Columns
from .._data.encoding import Categories, factorise_array, unite_levels
from .._data.labels import Label, match, plain_labels
from .._errors import SizeError
from .._types import Array, Data

State = TypeVar("State")
Learned: TypeAlias = Mapping[Hashable, Data]

_MOST_VALUES = 10**8  # that partitions may send to their driver
_NUMBERS = ("float", "int", "uint", "bool", "double", "halffloat", "decimal")


class Levels(NamedTuple):
    """The levels that some rows have."""

    values: Array  # sorted
    counts: Array
    declared: list[Data] | None  # all the levels of the column's dtype, in its order
    where: str

    @staticmethod
    def united(parts: Sequence["Levels"]) -> "Levels":
        first = parts[0]
        values = unite_levels((part.values for part in parts), first.where)
        labels = plain_labels(values)
        counts = np.zeros(len(values))
        for part in parts:
            counts[match(part.values, labels)] += part.counts
        agreed = all(part.declared == first.declared for part in parts)
        return Levels(values, counts, first.declared if agreed else None, first.where)


class Sample(NamedTuple):
    """The finite values of a number, in the rows that count."""

    values: Array
    counts: Array | None = None  # how often each occurs, if not once

    @staticmethod
    def united(parts: Sequence["Sample"]) -> "Sample":
        values = np.concatenate([part.values for part in parts])
        if len(values) > _MOST_VALUES:
            raise SizeError(
                f"A term would learn from over {_MOST_VALUES:,} distinct values. Give it explicit "
                "ones, as in scale(x, center=1, scale=2) or bs(x, knots=[1], lower_bound=0, "
                "upper_bound=2)."
            )
        counts = np.concatenate([part.repeats() for part in parts])
        distinct, places = np.unique(values, return_inverse=True)
        return Sample(distinct, np.bincount(places, counts, len(distinct)))

    def repeats(self) -> Array:
        return np.ones(len(self.values)) if self.counts is None else self.counts


class PendingStatistic(NamedTuple):
    """Something that must be learned from more rows than these."""

    observation: Levels | Sample
    conclude: Callable[[Data], Data]
    cure: str  # how to do without


PendingStatistics: TypeAlias = dict[Hashable, PendingStatistic]


class UnlearnedError(ValueError):
    """An expansion needs rows that are not at hand."""

    def __init__(self, pending: PendingStatistics, empty_columns: Sequence[str] = ()) -> None:
        super().__init__(" ".join(dict.fromkeys(statistic.cure for statistic in pending.values())))
        self.pending = pending
        self.empty_columns = list(empty_columns)  # why no row counts, if none does


def merge_pending(parts: Sequence[PendingStatistics]) -> PendingStatistics:
    united = {}
    for key, statistic in {key: each for part in parts for key, each in part.items()}.items():
        seen: list[Data] = [part[key].observation for part in parts if key in part]
        united[key] = statistic._replace(observation=type(statistic.observation).united(seen))
    return united


def holds_numbers(X: Columns, j: int) -> bool:
    """Whether a column's dtype says so. Objects may be numbers too."""
    native = X.native_type(j)
    if native is None:
        return not X.is_text(j) and X.values(j)[0].dtype.kind in "biuf"
    name = str(native.dtype).lower()
    return name.startswith(_NUMBERS) and not name.startswith("interval")


def holds_categories(X: Columns, j: int) -> bool:
    """Whether a column is text or declared as categories, and so cannot be a number."""
    if holds_numbers(X, j):
        return False
    native = X.native_type(j)
    if native is not None and native.backend == "pandas" and native.dtype == object:
        return any(isinstance(value, (str, bytes)) for value in X.encode(j)[0])
    if X.is_text(j):
        return True
    values, _ = X.values(j)
    if values.dtype == object:
        return any(issubclass(kind, (str, bytes)) for kind in set(map(type, values)))
    return values.dtype.kind in "SU"


class TrainingRows:
    """The rows of ``X``, as expansions may ask about them.

    ``find_kept`` marks the rows that count, or gives None for all. With ``learned``, these are
    not all the rows, and whatever it lacks is an `UnlearnedError`.
    """

    def __init__(
        self,
        X: Columns,
        find_kept: Callable[[], Array | None] = lambda: None,
        learned: Learned | None = None,
        categories: Categories | None = None,
    ) -> None:
        self.X = X
        self.categories = categories or Categories(X)
        self.repeats: Array | None = None  # how many rows each stands for, if not one
        self._find_kept = find_kept
        self._learned = learned
        self._concluded: dict[Hashable, Data] = {}

    @cached_property
    def kept(self) -> Array | None:
        return self._find_kept()

    @property
    def has_all_rows(self) -> bool:
        return self._learned is None

    def levels(self, j: int) -> Levels:
        values, counts = self.categories.tally(j, self.kept)
        return Levels(values, counts, self.X.declared_levels(j), self.X.where(j))

    def computed_levels(self, values: Array, where: str) -> Levels:
        """From a value for each row."""
        levels, codes = factorise_array(self.sample(values).values, where)
        return Levels(levels + 0.0, np.bincount(codes, minlength=len(levels)), None, where)  # no -0

    def counts(self, j: int, labels: Sequence[Label]) -> Array | None:
        """The rows that each of a column's given levels has, if these are all the rows."""
        if not self.has_all_rows:
            return None
        levels, codes = self.categories.factorised(j)
        places = np.append(match(levels, labels), -1)[codes]
        counted = places if self.kept is None else places[self.kept]
        return np.bincount(counted + 1, minlength=len(labels) + 1)[1:]

    def sample(self, values: Array) -> Sample:
        """From a value for each row. One that is not finite will be named when the fit meets it."""
        usable = np.isfinite(values) if self.kept is None else np.isfinite(values) & self.kept
        if usable.all():
            return Sample(values, self.repeats)
        return Sample(values[usable], None if self.repeats is None else self.repeats[usable])

    def learn(
        self,
        key: Hashable,
        observe: Callable[[], Levels | Sample],
        conclude: Callable[[Data], State],
        cure: str,
    ) -> State:
        """``conclude`` must pickle."""
        if self._learned is not None:
            if key not in self._learned:
                raise UnlearnedError({key: PendingStatistic(observe(), conclude, cure)})
            return self._learned[key]
        if key not in self._concluded:
            self._concluded[key] = conclude(observe())
        return self._concluded[key]
