"""The targets of a formula, as columns that are made from its frame."""

from collections.abc import Mapping, Sequence

import numpy as np

from .._data.columns import Columns, NativeType, Part, Pick, PickedColumns, near_miss
from .._data.containers import as_columns
from .._data.counts import Counts
from .._data.readers.arrays import DictColumns
from .._source.design import Design, Layout, NamedWeights
from .._source.source import Origin, Source, all_features, kept_rows
from .._types import Array, Data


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

    def select(self, columns: Sequence[int]) -> Columns:
        names = [str((self.labels or ())[j]) for j in columns]
        return _Computed(self.array[:, list(columns)], names)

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


def column_called(X: Columns, name: str, argument: str) -> Columns:
    labels = [str(label) for label in X.labels or ()]
    if name not in labels:
        raise ValueError(
            f"{argument} names the column {name!r}, which {X.argument} lacks."
            f"{near_miss(name, labels)}"
        )
    column = PickedColumns([Pick(X, labels.index(name))], argument, [name], by_name=False)
    column.ndim = 1
    return column


def find_weights(X: Columns, weights: Data) -> Data:
    """The weights, taken from X if they are a column's name."""
    if isinstance(weights, str):
        return column_called(X, weights, "weights")
    if isinstance(weights, Counts) and isinstance(weights.n, str):
        return Counts(column_called(X, weights.n, "weights"))
    return weights


def named_weights(weights: Data) -> NamedWeights | None:
    """None unless they are a column's name."""
    name = weights.n if isinstance(weights, Counts) else weights
    return NamedWeights(name, name is not weights) if isinstance(name, str) else None


def split_off_weights(X: Data, weights: Data) -> tuple[Data, Data]:
    """X without any column that ``weights`` names, and the weights."""
    named = named_weights(weights)
    if named is None:
        return X, weights
    whole = as_columns(X, "X")
    weights = find_weights(whole, weights)
    return without_column(whole, named.name, "weights"), weights


def without_column(X: Columns, name: str, role: str) -> Columns:
    others = [j for j, label in enumerate(X.labels or ()) if str(label) != name]
    if not others:
        raise ValueError(
            f"X has no columns left for features, since {name!r} is the {role}. For only "
            'an intercept, use fr.fit_formula("y ~ 1", ...).'
        )
    features = X.select(others)
    features.index = X.index
    return features


def in_fitted_order(design: Design, X: Data) -> Data:
    """A fit from an array takes columns by position, but dicts by its names x1, x2..."""
    layout = design.layout
    if layout.columns is not None or not isinstance(X, (Mapping, list, tuple)):
        return X
    columns = as_columns(X, "X")
    if not isinstance(columns, DictColumns):
        return columns
    width = layout.width - len(layout.copies)
    return columns.starting_with([layout.column_name(j) for j in range(width)])


def complete_arguments(design: Design, X: Data, y: Data, weights: Data) -> tuple[Data, Data, Data]:
    """Find in X any ``y`` and ``weights`` that are given by name, or that the fit knew by name."""
    response = design.response
    if y is None and response is None:
        raise TypeError("y is needed. Only a fit from fr.fit_formula can find it in X.")
    X = as_columns(in_fitted_order(design, X), "X")
    if response is not None and y is None:
        if not X.by_name:
            raise TypeError("y is needed, since X has no named columns to find it in.")
        y = targets_of(response.layout, X)
        y.index = X.index
    named = design.weights
    if weights is None and named and named.name in map(str, X.labels or ()):
        weights = Counts(named.name) if named.are_counts else named.name
    if isinstance(y, str):
        y = column_called(X, y, "y")
    return X, y, find_weights(X, weights)
