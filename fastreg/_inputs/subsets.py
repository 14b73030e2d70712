"""A source of some of another's features."""

import numpy as np

from .._types import Array
from .columns import Deferred, Part
from .design import Layout
from .program import Term
from .rows import kept_rows
from .source import Source


def _columns_of(part: Part, columns: Array) -> Part:
    if isinstance(part, Deferred):
        return Deferred(lambda rows: part[rows][:, columns], (part.shape[0], len(columns)))
    if len(columns) == part.shape[1]:
        return part
    return part[:, columns] if part.strides[0] < part.strides[1] else part.take(columns, axis=1)


def _plain_parts(source: Source, chosen: Array) -> list[Part]:
    parts = []
    first = 0
    for part in source.inputs:
        start, stop = np.searchsorted(chosen, [first, first + part.shape[1]])
        if stop > start:
            parts.append(_columns_of(part, chosen[start:stop] - first))
        first += part.shape[1]
    return parts


def some_features(source: Source, chosen: Array, extra: Array | None = None) -> Source:
    """The ``chosen`` features, which are sorted, then any ``extra`` column. The same rows count."""
    extras: list[Part] = [] if extra is None else [extra]
    weights = source.weights
    if source.drop:  # a row may lack only features that are left out
        weights = np.where(kept_rows(source), source.weight_values(), 0.0)[:, None]
    layout = Layout(len(chosen) + len(extras))
    matrix = None
    if source.sparse is not None:
        from scipy.sparse import hstack

        from .sparse import SparseColumns

        pieces = [source.sparse[:, chosen], *extras]
        columns = SparseColumns(hstack(pieces, "csr") if extras else pieces[0], "X")
        parts = columns.parts()
        matrix = columns.matrix
    elif source.layout.terms is None:
        parts = _plain_parts(source, chosen) + extras
    else:
        whole = source.layout
        terms = [source.layout.terms[j] for j in chosen] + [Term(((whole.width, 1),))] * len(extras)
        used = {column for term in terms for column, _ in term.factors}
        levels = {column: known for column, known in whole.levels.items() if column in used}
        layout = Layout(whole.width + len(extras), None, tuple(terms), levels)
        parts = source.inputs + extras
    subset = Source(layout, parts, source.outputs, weights, False, source.origin)
    subset.has_counts = source.has_counts
    subset.sparse = matrix
    return subset
