"""Leave out a category's base level where, and only where, the rest of the model spans it.

What the intercept and a formula's own terms span is known before any row is seen. What constant
columns, other categories and absorbed effects span is not, so a layout lists such a `BaseLevel`.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from .._types import Array
from .design import BaseLevel, Design, Layout
from .panel import Panel, RowLevels
from .program import Term
from .rows import all_features, kept_rows
from .source import Source
from .spans import effects_span, rows_span_constant


def spanned_by_features(
    layout: Layout, features: Collection[int], span_constant: Callable[[list[int]], bool]
) -> list[BaseLevel]:
    """The bases among some features that a constant spans. The first category may supply it.

    ``span_constant`` tells whether the features at some places combine to a constant.
    """
    bases = [base for base in layout.bases if base.is_constant and base.terms[0] in features]
    if not bases:
        return []
    terms = layout.terms or ()
    others = sorted(set(features).difference(*(base.terms for base in bases)))
    indicators = Counter(terms[j].factors[0][0] for j in others if terms[j].level is not None)
    if any(count == len(layout.levels[column]) for column, count in indicators.items()):
        return bases
    numbers = [j for j in others if layout.levels.keys().isdisjoint(dict(terms[j].factors))]
    return bases if numbers and span_constant(numbers) else bases[1:]


def _with_layout(source: Source, layout: Layout) -> Source:
    other = source.replace(source.inputs, source.outputs, source.weights)
    other.layout = layout
    other.features = layout.features
    other.columns = other.features + other.targets
    return other


def _of_terms(source: Source, terms: Sequence[Term]) -> Source:
    """Those terms alone, with no targets or weights."""
    layout = Layout(source.layout.width, None, tuple(terms))
    return Source(layout, source.inputs, [], None, False, source.origin)


def _span_constant(source: Source, features: list[int]) -> bool:
    terms = source.layout.terms or ()
    chosen = _of_terms(source, [terms[j] for j in features])
    return rows_span_constant(
        chosen.take(np.flatnonzero(kept_rows(source))) if source.screened else chosen
    )


def _spanned_by_levels(source: Source, bases: Sequence[BaseLevel], panel: Panel) -> list[BaseLevel]:
    totals = [_of_terms(source, [Term.of(base.total)]) for base in bases]

    def total(place: int, rows: Array | slice) -> Array:
        if bases[place].is_constant:
            return np.ones(totals[place].take(rows).rows)
        return all_features(totals[place].take(rows))[:, 0]

    return [bases[j] for j in effects_span(panel, len(bases), total)]


def _categories_as_effects(design: Design, source: Source) -> Panel | None:
    """The categories that give every level an effect, as absorbing them would."""
    layout = source.layout
    doubtful = {j for base in layout.bases if not base.is_constant for j in base.terms}
    doubtful.update(design.instruments.endogenous if design.instruments else ())
    terms = [term for j, term in enumerate(design.layout.terms or ()) if j not in doubtful]
    counts = Counter(term.factors[0][0] for term in terms if term.level is not None)
    sizes = {column: len(layout.levels[column]) for column in counts}
    has_constant = design.intercept or any(counts[j] == size for j, size in sizes.items())
    sizes = {j: size for j, size in sizes.items() if counts[j] + has_constant >= size}
    if not sizes:
        return None
    kept = kept_rows(source)
    starts = np.cumsum([0, *(part.shape[1] for part in source.inputs)]).tolist()
    codes = np.array([source.inputs[starts.index(j)][0 : source.rows][:, 0] for j in sizes])
    codes[:, ~kept] = 0
    if not (kept.any() and np.isfinite(codes).all()):
        return None  # the fit will say what is wrong with the rows
    levels = RowLevels(codes.astype(np.int32), tuple(sizes.values()))
    rows = tuple(np.bincount(own[kept]) for own in levels.codes)
    return Panel((), levels, rows, None if kept.all() else kept)


def _without(design: Design, source: Source, bases: list[BaseLevel]) -> tuple[Design, Source]:
    """Only the source still lists the other bases, which a finished model does not need."""
    whole = source.layout.without(bases)
    gone = {base.terms[0] for base in bases}
    n = design.layout.features

    def part_of(layout: Layout, first: int) -> Layout:
        own = [base.moved(-first) for base in bases if 0 <= base.terms[0] - first < layout.features]
        return replace(layout.without(own), bases=())

    instruments = design.instruments
    if instruments is not None:
        places = {j: place for place, j in enumerate(j for j in range(n) if j not in gone)}
        endogenous = tuple(places[j] for j in instruments.endogenous if j in places)
        layout = part_of(instruments.layout, n)
        instruments = instruments._replace(layout=layout, endogenous=endogenous)
    design = design._replace(layout=part_of(design.layout, 0), instruments=instruments)
    return design, _with_layout(source, whole)


def without_spanned_bases(design: Design, source: Source) -> tuple[Design, Source]:
    """Leave out the bases that other features span, given all the rows.

    Any instruments come after the features in the source, and stand beside the exogenous ones.
    """
    layout = source.layout
    if not layout.bases:
        return design, source
    n = design.layout.features
    span_constant = partial(_span_constant, source)
    bases = spanned_by_features(layout, range(n), span_constant)
    if design.instruments is not None:
        exogenous = set(range(source.features)).difference(design.instruments.endogenous)
        found = spanned_by_features(layout, exogenous, span_constant)
        bases += [base for base in found if base.terms[0] >= n]
    of_products = [base for base in layout.bases if not base.is_constant]
    if of_products and (panel := _categories_as_effects(design, source)):
        bases += _spanned_by_levels(source, of_products, panel)
    return _without(design, source, bases)


def without_absorbed_bases(design: Design, source: Source, panel: Panel) -> tuple[Design, Source]:
    """Leave out the bases that the effects span.

    A design that still lists its bases is a batch's, and only all the batches can tell.
    """
    bases = source.layout.bases
    if design.layout.bases or not bases:
        return design, source
    return _without(design, source, _spanned_by_levels(source, bases, panel))
