"""Whether features span a constant, and whether effects span a column.

What some rows do not span, all do not. So a sample comes first, and usually saves a pass.
"""

from collections.abc import Callable, Iterator

import numpy as np

from .._types import Array
from .panel import Panel
from .rows import all_features, load
from .source import Source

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
        shares = null @ (sizes @ null) * sizes  # each feature's, in the constant's square
        return bool(shares.sum() > _LEAST_CONSTANT**2 + 0.9 * np.abs(shares).sum())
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


def _is_sum_of_effects(sets: Array, values: Array) -> bool:
    """By conjugate gradients, until nothing is left or the effects can explain no more."""
    values = values / np.abs(values).max()
    left = values - values.mean()
    enough = (_ROUNDING * np.linalg.norm(values) + _LEFT_OVER * np.linalg.norm(left)) ** 2
    counts = [np.bincount(codes).clip(1) for codes in sets]
    direction = np.zeros(len(left))
    earlier = np.inf
    for _ in range(4 * sum(map(len, counts))):
        squares = left @ left
        if squares <= enough:
            return True
        means = np.zeros(len(left))
        for codes, count in zip(sets, counts, strict=True):
            means += (np.bincount(codes, left) / count)[codes]
        explained = left @ means
        if explained <= _ORTHOGONAL**2 * squares:
            break
        direction = means + explained / earlier * direction
        left -= explained / (direction @ direction) * direction
        earlier = explained
    return False


def _is_spanned(sets: Array, values: Array) -> bool:
    if not np.isfinite(values).all():
        return False  # the fit will say what is wrong with the rows
    if any(_is_constant_within(codes, values) for codes in sets):
        return True
    return len(sets) > 1 and _is_sum_of_effects(sets, values)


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
        spanned = [j for j in spanned if _is_spanned(sets, column(j, rows))]
        if not spanned:
            break
    return spanned
