"""Leave out a category's base level where, and only where, the rest of the model spans it.

What the intercept and a formula's own terms span is known before any row is seen. What constant
columns, other categories and absorbed effects span is not, so a layout lists such a `BaseLevel`.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from .._data.panel import Panel, RowLevels
from .._source.design import BaseLevel, Design, Layout
from .._source.program import Term
from .._source.source import Source, all_features, kept_rows, load
from .._types import Array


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
    return Source(layout, source.inputs, [], None, False, source.origin, source.route)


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


_ROUNDING = 1e-14  # of a value, relative to its size
_SINGULAR = 1e-12  # an eigenvalue of the features' correlations that is only rounding
_LEAST_CONSTANT = 1e-4  # of the features' deviations, for a combination not to be zero
_MOST_OFFSET = 1e5  # a mean over its deviation, past which any smooth functions look collinear
_LEFT_OVER = 1e-11  # of a spanned column's deviation, by the iteration
_ORTHOGONAL = 1e-5  # a cosine between the residual and the effects that ends the iteration
_FIRST_ROWS = 2048


def spans_constant(means: Array, covariance: Array, rows: int) -> bool:
    """Whether a feature is constant, or multiples of several add up to a constant.

    They may not cancel to do so: powers of a year nearly do, and still differ in what they fit.
    """
    if not np.isfinite(covariance).all():
        return False  # the fit will say what is wrong with the rows
    deviations = np.sqrt(covariance.diagonal().clip(0))
    varies = deviations > _ROUNDING * np.abs(means)
    if means[~varies].any():
        return True
    varies &= np.abs(means) < _MOST_OFFSET * deviations
    if rows <= np.count_nonzero(varies):
        return False  # so few rows fit anything
    deviations = deviations[varies]
    sizes = means[varies] / deviations
    correlations = covariance[np.ix_(varies, varies)] / deviations / deviations[:, None]
    try:
        np.linalg.cholesky(correlations - _SINGULAR * np.eye(len(sizes)))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(correlations)
        null = vectors[:, values < _SINGULAR]
        parts = null @ (sizes @ null) * sizes  # each feature's, in the constant's square
        return bool(parts.sum() > _LEAST_CONSTANT**2 + 0.9 * np.abs(parts).sum())
    return False


def _all_rows_span_constant(source: Source, sample: Array) -> bool:
    """The sample gives a scale and a shift, which keep the squares in range and their digits."""
    with np.errstate(all="ignore"):
        sizes = np.abs(sample).max(axis=0)
        sizes[sizes == 0] = 1.0
        shift = np.median(sample, axis=0)
        sums = np.zeros(source.features)
        products = np.zeros((source.features, source.features))
        for start, stop in source.chunks(2**20):
            gaps = (load(source, start, stop).values.T - shift) / sizes
            sums += gaps.sum(axis=0)
            products += gaps.T @ gaps
        offsets = sums / source.rows
        covariance = products / source.rows - np.outer(offsets, offsets)
        return spans_constant(shift / sizes + offsets, covariance, source.rows)


def rows_span_constant(source: Source) -> bool:
    """For a source with no targets, all of whose rows count."""
    if not source.rows:
        return False
    step = max(1, source.rows // (4 * source.features + 256))
    some = source.take(np.arange(0, source.rows, step))
    sample = all_features(some)
    return _all_rows_span_constant(some, sample) and (
        step == 1 or _all_rows_span_constant(source, sample)
    )


def _is_constant_within(codes: Array, values: Array) -> bool:
    by_level = np.zeros(codes.max() + 1)
    by_level[codes] = values
    return bool((np.abs(by_level[codes] - values) <= _ROUNDING * np.abs(values)).all())


def _slope_columns(codes: Array, variables: Array) -> list[Array]:
    """Within each level, they span the variables, and are orthogonal to 1 and to one another."""
    columns = [np.ones(len(codes))]
    for variable in variables:
        left = variable / (np.abs(variable).max() or 1.0)
        before = np.bincount(codes, left**2)
        for column in columns * 2:
            left -= _projection(codes, column, np.bincount(codes, column**2), left)
        columns.append(left * (np.bincount(codes, left**2) > _ROUNDING**2 * before)[codes])
    return columns[1:]


def _projection(codes: Array, column: Array, squares: Array, values: Array) -> Array:
    """What each level's own multiple of a column explains. ``squares`` are its sums by level."""
    sums = np.bincount(codes, column * values)
    return (sums / np.where(squares > 0, squares, 1.0))[codes] * column


def _is_sum_of_effects(sets: Array, variables: Sequence[Array], values: Array) -> bool:
    """By conjugate gradients, until nothing is left or the effects can explain no more."""
    values = values / np.abs(values).max()
    left = values - values.mean()
    enough = (_ROUNDING * np.linalg.norm(values) + _LEFT_OVER * np.linalg.norm(left)) ** 2
    counts = [np.bincount(codes).clip(1) for codes in sets]
    slopes = [
        (codes, column, np.bincount(codes, column**2))
        for codes, own in zip(sets, variables, strict=False)
        for column in _slope_columns(codes, own)
    ]
    direction = np.zeros(len(left))
    earlier = np.inf
    for _ in range(4 * sum(map(len, counts)) * (1 + len(slopes))):
        squares = left @ left
        if squares <= enough:
            return True
        means = np.zeros(len(left))
        for codes, count in zip(sets, counts, strict=True):
            means += (np.bincount(codes, left) / count)[codes]
        for slope in slopes:
            means += _projection(*slope, left)
        explained = left @ means
        if explained <= _ORTHOGONAL**2 * squares:
            break
        direction = means + explained / earlier * direction
        left -= explained / (direction @ direction) * direction
        earlier = explained
    return False


def _is_spanned(sets: Array, variables: Sequence[Array], values: Array) -> bool:
    if not np.isfinite(values).all():
        return False  # the fit will say what is wrong with the rows
    if any(_is_constant_within(codes, values) for codes in sets):
        return True
    return (len(sets) > 1 or bool(variables)) and _is_sum_of_effects(sets, variables, values)


def _growing_samples(panel: Panel) -> Iterator[tuple[Array | slice, Array]]:
    """Rows and their codes. A sample takes whole levels, as effects would fit scattered rows."""
    codes, sizes = panel.levels
    largest = int(np.argmax(sizes))
    ends = panel.counts[largest].cumsum()
    size = _FIRST_ROWS
    while 4 * size < ends[-1]:
        chosen = codes[largest] <= np.searchsorted(ends, size)
        rows = np.flatnonzero(chosen if panel.kept is None else chosen & panel.kept)
        yield rows, np.array([np.unique(own[rows], return_inverse=True)[1] for own in codes])
        size *= 32
    every = slice(None) if panel.kept is None else np.flatnonzero(panel.kept)
    yield every, codes[:, every]


def effects_span(
    panel: Panel, count: int, column: Callable[[int, Array | slice], Array]
) -> list[int]:
    """Which of ``count`` columns the effects span. ``column`` gives one's values in some rows."""
    spanned = list(range(count))
    for rows, sets in _growing_samples(panel):
        variables = [own[:, rows] for own in panel.variables]
        spanned = [j for j in spanned if _is_spanned(sets, variables, column(j, rows))]
        if not spanned:
            break
    return spanned
