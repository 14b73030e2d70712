"""The candidates of a search."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

from .._problem.options import Options
from .._types import Array

Penalty: TypeAlias = Literal["l1", "l2"]
Tick: TypeAlias = Callable[[int], object]  # is told how many more fits are done


class Grid(NamedTuple):
    options: Options  # all but the penalties
    penalty: Penalty
    values: Array
    l1_ratio: float = 1.0

    def candidates(self, weight: float) -> list[Options]:
        """For rows of so much weight, which an elastic net's ``l2`` grows with."""
        values = self.values.tolist()
        if self.penalty == "l2":
            return [self.options._replace(l2=l2) for l2 in values]
        ridge = float(weight) * (1 - self.l1_ratio) / self.l1_ratio
        return [self.options._replace(l1=l1, l2=ridge * l1) for l1 in values]
