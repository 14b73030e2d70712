"""The targets of a formula, as columns that are made from its frame."""

from collections.abc import Sequence

import numpy as np

from .._types import Array
from .columns import Columns, NativeType, Part
from .design import Layout
from .picked import Pick, PickedColumns
from .plan import all_features
from .rows import kept_rows
from .source import Origin, Source


class _Computed(Columns):
    """NaN where a column is missing, and infinity where the arithmetic has no answer."""

    argument = "the target"
    infinite = "a value that is not a finite real number"

    def __init__(self, values: Array, names: Sequence[str]) -> None:
        self.array = values
        self.shape = (len(values), len(names))
        self.labels = tuple(names)

    def where(self, j: int) -> str:
        return f"The target {(self.labels or ())[j]!r}"

    def parts(self, columns: Sequence[int] | None = None) -> list[Part]:
        return [self.array if columns is None else self.array[:, list(columns)]]

    def values(self, j: int) -> tuple[Array, Array | None]:
        return self.array[:, j], None

    def native_type(self, j: int) -> NativeType | None:
        return None


def _compute(layout: Layout, X: Columns, places: Sequence[int] | None) -> Array:
    source = Source(layout, layout.parts(X, places), [], None, False, Origin(X, places))
    values = all_features(source)
    spoiled = ~np.isfinite(values)
    if spoiled.any():
        present = kept_rows(source.replace(source.inputs, [], None, drop=True))
        values = np.where(spoiled, np.where(present, np.inf, np.nan)[:, None], values)
    return values


def targets_of(layout: Layout, X: Columns) -> Columns:
    places = layout.match(X)
    targets: Columns
    if layout.terms is None:
        picks = [Pick(X, j) for j in places or range(layout.width)]
        targets = PickedColumns(picks, "y", layout.names, by_name=True)
    else:
        targets = _Computed(_compute(layout, X, places), layout.names)
    targets.ndim = 1 if layout.features == 1 else 2
    targets.by_name = layout.features > 1
    return targets
