"""The functions that learn from the rows: ``center``, ``scale``, ``poly`` and ``bs``.

Each gives the same columns as formulaic's function of that name.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._source.expressions import Piece
from ..._types import Array
from ..training import Sample

EXTRAPOLATIONS = ("raise", "clip", "extend", "zero")
_MOST_DRIFT = 1e-3  # of a polynomial from the orthogonal one of unit length


class UnfitSampleError(ValueError):
    """A function cannot be fitted to these rows."""


def _check_some(sample: Sample) -> None:
    if not len(sample.values):
        raise UnfitSampleError("It has no finite values to learn from.")


def mean_of(sample: Sample) -> float:
    _check_some(sample)
    origin = sample.values[0]  # which makes it exact for a constant
    return float(origin + np.average(sample.values - origin, weights=sample.counts))


def _size_of(gaps: Array) -> float:
    """A power of two by which to divide, so that squares stay in range."""
    return 2.0 ** min(math.frexp(np.abs(gaps).max())[1], 1023)


def centre_and_scale(
    centre: float | None, scale: float | None, ddof: float, sample: Sample
) -> tuple[float, float]:
    """Learn whichever is None. The scale is the deviation about the centre."""
    centre = mean_of(sample) if centre is None else centre
    if scale is not None:
        return centre, scale
    _check_some(sample)
    gaps = sample.values - centre
    repeats = sample.repeats()
    if not gaps.any() or repeats.sum() <= ddof:
        raise UnfitSampleError("Its values are all the same, so it cannot be scaled.")
    size = _size_of(gaps)
    return centre, size * math.sqrt((repeats * (gaps / size) ** 2).sum() / (repeats.sum() - ddof))


class Factored(NamedTuple):
    """The polynomial ``leading * prod(t - root)``, where ``t = (x - origin) * scale``.

    Its coefficients would cancel in the tail of a skewed column, and its factors do not.
    """

    origin: float
    scale: float
    leading: float
    roots: list[float]


def orthogonal_polynomials(degree: int, sample: Sample) -> list[Factored]:
    """Of degrees 1 and up, each of unit length over the rows, by the three-term recurrence.

    The roots are the eigenvalues of the tridiagonal matrix of its shifts and lengths.
    """
    origin = mean_of(sample)
    scale = 1 / _size_of(sample.values - origin)
    x = (sample.values - origin) * scale
    repeats = sample.repeats()
    leading = float(repeats.sum() ** -0.5)
    values = np.full(len(x), leading)
    earlier = np.zeros(len(x))
    length = 0.0
    recurrence = np.zeros((degree + 1, degree))  # its lower half
    found = []
    for d in range(degree):
        shift = (repeats * x * values * values).sum()
        new = (x - shift) * values - length * earlier
        length = math.sqrt((repeats * new * new).sum())
        if length < 1e-9:
            raise UnfitSampleError(f"It needs over {degree} distinct values. Lower the degree.")
        earlier, values = values, new / length
        leading /= length
        recurrence[d : d + 2, d] = shift, length
        roots = np.linalg.eigvalsh(recurrence[: d + 1, : d + 1])
        found.append(Factored(origin, scale, leading, roots.tolist()))
        _check_roots(found[-1], x, values, repeats)
    return found


def _check_roots(last: Factored, x: Array, values: Array, repeats: Array) -> None:
    """A root closes in on each far value, until float64 cannot tell the two apart."""
    by_roots = np.full(len(x), last.leading)
    for root in last.roots:
        by_roots *= x - root
    if not (repeats * (by_roots - values) ** 2).sum() < _MOST_DRIFT**2:
        raise UnfitSampleError(
            "A few values lie too far from the rest for this degree. Lower it, take the column's "
            "log, or use bs."
        )


class Spline(NamedTuple):
    """The options of ``bs``. Those that are None are learned."""

    degree: int
    inner_knots: int
    knots: list[float] | None
    lower_bound: float | None
    upper_bound: float | None
    extrapolation: str

    @property
    def is_explicit(self) -> bool:
        return None not in (self.knots, self.lower_bound, self.upper_bound)


def _quantiles(sample: Sample, levels: Array) -> Array:
    if sample.counts is None:
        return np.quantile(sample.values, levels)
    order = np.argsort(sample.values)
    ends = sample.counts[order].cumsum()
    ranks = levels * (ends[-1] - 1)
    low, high = sample.values[
        order[np.searchsorted(ends, [np.floor(ranks), np.ceil(ranks)], "right")]
    ]
    return low + (high - low) * (ranks % 1)


def learn_spline(spline: Spline, sample: Sample) -> Spline:
    """The bounds are the least and greatest values, and the knots evenly spaced quantiles."""
    _check_some(sample)
    lower = float(sample.values.min()) if spline.lower_bound is None else spline.lower_bound
    upper = float(sample.values.max()) if spline.upper_bound is None else spline.upper_bound
    knots = spline.knots
    if knots is None:
        inside = (sample.values >= lower) & (sample.values <= upper)
        if spline.extrapolation != "extend" and not inside.all():
            sample = Sample(sample.values[inside], sample.repeats()[inside])
            _check_some(sample)
        knots = _quantiles(sample, np.linspace(0, 1, spline.inner_knots + 2)[1:-1]).tolist()
    return spline._replace(knots=knots, lower_bound=lower, upper_bound=upper)


def _on_interval(knots: list[float], last: int, degree: int, width: float) -> list[Array]:
    """The B-splines ``last - degree`` to ``last``, as polynomials in ``(x - knots[last]) / width``.

    By Cox and de Boor, each of one degree less is shared between two, by a line that rises from
    0 to 1 across its knots. SciPy's ``PPoly.from_spline`` does the same, but importing it adds
    0.16 s to the first fit, and it takes 1.5 times as long as all of `spline_basis`.
    """
    splines = [np.ones(1)]
    for d in range(1, degree + 1):
        higher = [np.zeros(d + 1) for _ in range(d + 1)]
        for place, lower in enumerate(splines):
            i = last - d + 1 + place
            rising = np.array([knots[last] - knots[i], width]) / (knots[i + d] - knots[i])
            share = np.convolve(rising, lower)
            higher[place + 1] += share
            higher[place] += np.append(lower, 0.0) - share
        splines = higher
    return splines


def spline_basis(spline: Spline) -> list[list[Piece]]:
    """Every B-spline, of which the first stands in for an intercept."""
    degree, _, inner, lower, upper, extrapolation = spline
    assert inner is not None and lower is not None and upper is not None
    if not lower < upper:
        raise UnfitSampleError(f"Its bounds are {lower:g} and {upper:g}, and must rise.")
    if any(not lower <= knot <= upper for knot in inner):
        raise UnfitSampleError(f"Its knots must lie between its bounds, {lower:g} and {upper:g}.")
    knots = [lower] * (degree + 1) + sorted(inner) + [upper] * (degree + 1)
    basis: list[list[Piece]] = [[] for _ in range(len(knots) - degree - 1)]
    for last in range(degree, len(basis)):
        width = knots[last + 1] - knots[last]
        for place, own in enumerate(_on_interval(knots, last, degree, width) if width else ()):
            piece = Piece(knots[last], knots[last], 1 / width, tuple(own[::-1].tolist()))
            basis[last - degree + place].append(piece)
    return [
        _with_outsides(pieces, knots[i + degree + 1], lower, upper, extrapolation)
        for i, pieces in enumerate(basis)
    ]


def _flat(start: float, value: float) -> Piece:
    return Piece(start, 0.0, 0.0, (value,))


def _with_outsides(
    pieces: list[Piece], end: float, lower: float, upper: float, extrapolation: str
) -> list[Piece]:
    """Complete a B-spline, whose ``pieces`` run up to ``end``, over the whole line."""
    from_lower = bool(pieces) and pieces[0].start == lower
    to_upper = bool(pieces) and end == upper
    # A fit refuses infinity as it does NaN, and layouts that hold it can still be equal.
    below = _flat(-math.inf, math.inf if extrapolation == "raise" else 0.0)
    above = below._replace(start=math.nextafter(upper, math.inf))
    if from_lower and extrapolation == "clip":
        below = _flat(-math.inf, pieces[0].coefficients[-1])
    if from_lower and extrapolation == "extend":
        below = pieces[0]._replace(start=-math.inf)
    if to_upper and extrapolation == "clip":
        above = _flat(above.start, math.fsum(pieces[-1].coefficients))
    if to_upper and extrapolation == "extend":
        above = pieces[-1]._replace(start=above.start)
    before = [] if from_lower else [_flat(lower, 0.0)]
    after = [] if to_upper else [_flat(end, 0.0)]
    return [below, *before, *pieces, *after, above]
