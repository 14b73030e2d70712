"""Unite the levels of batches, whose keys may each have another type, and pool their means.

A *remainder* is the moments, about zero, of rows less their levels' means. Where a level has the
weights ``v`` and ``w`` in two batches and its means differ by ``d``, the remainder of both is the
sum of theirs and ``d d' v w / (v + w)``. Nothing is subtracted, so nothing cancels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from .._data.columns import NativeType
from .._data.encoding import Encoding, factorise_array
from .._data.labels import match, mixed_kinds, plain_labels, with_numpy_times
from .._data.panel import EffectSet
from .._double_double import DoubleDouble
from .._moments.moments import Moments
from .._moments.promise import BLAS_ROUNDOFF, EXTENDED_ROUNDOFF, FLOAT_ROUNDOFF
from .._passes.in_numpy import gram, precise_gram
from .._source.source import Coordinates
from .._types import Array

_CELLS = 2**15  # means at a time, so that the steps of double-double stay in the cache


def check_same_kinds(ours: EffectSet, theirs: EffectSet) -> None:
    """Refuse such as 7 after "7", which would silently be another level."""
    for our_kinds, their_kinds in zip(ours.possible_kinds, theirs.possible_kinds, strict=False):
        if our_kinds and their_kinds and our_kinds.isdisjoint(their_kinds):
            raise mixed_kinds([max(their_kinds), max(our_kinds)], "absorb")


def _concatenate(first: Array, second: Array) -> Array:
    """In one dtype if that changes no level, and otherwise as objects."""
    parts = (first, second)
    kinds = {part.dtype.kind for part in parts}
    if kinds == {"i", "f"} or kinds == {"u", "f"}:  # as pandas reads integers with gaps
        whole = second.dtype if first.dtype.kind == "f" else first.dtype
        with np.errstate(invalid="ignore"):
            if all(part.astype(whole).tolist() == part.tolist() for part in parts):
                return np.concatenate([part.astype(whole) for part in parts])
    # A widened float32 must not pass for a float64, which would differ from the same decimal.
    two_precisions = kinds == {"f"} and first.dtype != second.dtype
    if (len(kinds) == 1 or kinds <= set("biuf")) and not two_precisions:
        common = np.result_type(*parts)
        if all(np.array_equal(part.astype(common).astype(part.dtype), part) for part in parts):
            return np.concatenate(parts)
    items = [list(part) if part.dtype.kind in "Mm" else part.tolist() for part in parts]
    return np.fromiter(items[0] + items[1], object)


def _in_order(levels: Array) -> Encoding:
    try:
        return factorise_array(levels, "absorb")
    except TypeError:  # objects beside the labels that a file made of others
        labels = plain_labels(levels)
        ordered = sorted(set(labels), key=lambda label: (isinstance(label, str), label))
        return Encoding(np.fromiter(ordered, object), match(levels, ordered))


def _number(parts: Sequence[Array]) -> tuple[Array, list[Array]]:
    levels, codes = _in_order(np.concatenate(parts))
    return levels, np.split(codes, np.cumsum([len(part) for part in parts[:-1]]))


def _unite_levels(parts: Sequence[Array]) -> tuple[Array, list[Array]]:
    alike: dict[object, list[int]] = {}  # parts whose levels are the same only if equal
    for p, part in enumerate(parts):
        of_any_precision = type(part[0]) is float
        alike.setdefault(p if of_any_precision else (part.dtype, type(part[0])), []).append(p)
    if len(alike) == 1:
        return _number(parts)

    known: Array | None = None
    places: dict[int, Array] = {}
    # Decimals come last, since they can find their labels but not be found by them.
    for members in sorted(alike.values(), key=lambda some: isinstance(parts[some[0]][0], Decimal)):
        levels, codes = _number([parts[p] for p in members])
        levels = with_numpy_times(levels)
        if known is None:
            known = levels
            found = np.arange(len(levels))
        else:
            found = match(levels, plain_labels(known))
            new = found < 0
            found[new] = len(known) + np.arange(np.count_nonzero(new))
            known = _concatenate(known, levels[new]) if new.any() else known
        places |= {p: found[own] for p, own in zip(members, codes, strict=True)}
    assert known is not None
    levels, ranks = _in_order(known)
    return levels, [ranks[places[p]] for p in range(len(parts))]


def _same_type(ours: NativeType | None, theirs: NativeType | None) -> bool:
    if ours is None or theirs is None or type(ours.dtype) is not type(theirs.dtype):
        return False
    return ours == theirs


def unite_sets(sets: Sequence[EffectSet]) -> tuple[EffectSet, list[Array]]:
    """The set of all their levels, and the places in it of each one's own."""
    for keys in sets[1:]:
        check_same_kinds(sets[0], keys)
    levels, places = _unite_levels([keys.levels for keys in sets])
    native = sets[0].native
    if not all(_same_type(native, keys.native) for keys in sets):
        native = None  # one batch's categories, say, would lack the others' levels
    kinds = next((keys.kinds for keys in sets if any(keys.kinds)), sets[0].kinds)
    return EffectSet(sets[0].name, levels, native, kinds), places


class LevelMeans(NamedTuple):
    """What is kept of each level of some rows, in the user's units."""

    keys: EffectSet
    counts: Array
    weights: Array
    means: tuple[Array, ...]  # for each chunk of the targets: (high and low, levels, columns)


def as_remainder(products: Array, total: Moments, extended: bool) -> Moments:
    """The ``products`` of rows less their means, in the scale of the same rows' ``total``."""
    roundoff = EXTENDED_ROUNDOFF if extended else FLOAT_ROUNDOFF
    scale = total.coordinates.scale
    return replace(
        total,
        products=np.tril(products),
        coordinates=Coordinates(np.zeros(len(scale)), scale),
        noise=roundoff * products[0].diagonal(),
        roundoff=roundoff,
    )


def _plus(remainder: Moments, products: DoubleDouble, noise: Array) -> Moments:
    sums = DoubleDouble(*remainder.products) + products
    noise = np.hypot(remainder.noise + noise, EXTENDED_ROUNDOFF / 8 * sums.high.diagonal())
    return replace(remainder, products=np.array([sums.high, sums.low]), noise=noise)


def add_remainders(first: Moments, second: Moments, total: Moments) -> Moments:
    """Their sum, in the scale of all their rows' ``total``."""
    first = first.rescaled(total.coordinates.scale)
    second = second.rescaled(total.coordinates.scale)
    return replace(
        _plus(first, DoubleDouble(*second.products), second.noise),
        count=total.count,
        log_weight=total.log_weight,
        roundoff=max(first.roundoff, second.roundoff),
    )


def _with_gaps(remainder: Moments, gaps: DoubleDouble, weights: Array) -> Moments:
    """Add the weighted products of ``gaps``, of shape (levels, columns)."""
    roots = np.sqrt(weights)
    products = DoubleDouble.of(np.zeros(remainder.products.shape[1:]))
    if remainder.extended:
        products[:-1, :-1] = precise_gram(gaps.T * roots)
        roundoff = EXTENDED_ROUNDOFF
    else:
        products[:-1, :-1] = gram(gaps.high.T * roots)
        roundoff = BLAS_ROUNDOFF
    return _plus(remainder, products, roundoff * products.high.diagonal())


def _rounds(places: Array) -> Iterator[Array]:
    """Split entries so that none of a round share a place. Nearly always there is one round."""
    waiting = np.arange(len(places))
    while not (np.diff(places[waiting]) > 0).all():
        firsts = np.unique(places[waiting], return_index=True)[1]
        yield waiting[firsts]
        waiting = np.delete(waiting, firsts)
    yield waiting


def _add_levels(
    pooled: LevelMeans, places: Array, table: LevelMeans, entries: Array, remainders: list[Moments]
) -> None:
    """Add some ``entries`` of a table to those at ``places``, and to the remainders, in place."""
    shared = pooled.counts[places] > 0
    ours = places[shared]
    theirs = entries[shared]
    our_weights = pooled.weights[ours]
    their_weights = table.weights[theirs]
    pooled.counts[places] += table.counts[entries]
    pooled.weights[places] += table.weights[entries]
    # Moving from the heavier mean keeps its digits, however far off the lighter one is.
    we_are_heavier = our_weights >= their_weights
    lighter = np.minimum(our_weights, their_weights)
    fractions = np.divide(lighter, pooled.weights[ours], out=np.zeros(len(ours)), where=lighter > 0)
    for c, (means, their_means) in enumerate(zip(pooled.means, table.means, strict=True)):
        means[:, places[~shared]] = their_means.take(entries[~shared], axis=1)
        if not len(ours):
            continue
        scale = remainders[c].coordinates.scale
        first = means.take(ours, axis=1) * scale[:-1]
        second = their_means.take(theirs, axis=1) * scale[:-1]
        heavy = DoubleDouble(*np.where(we_are_heavier[:, None], first, second))
        light = DoubleDouble(*np.where(we_are_heavier[:, None], second, first))
        gaps = light - heavy
        joint = heavy + gaps * fractions[:, None]
        means[0, ours] = joint.high / scale[:-1]
        means[1, ours] = joint.low / scale[:-1]
        remainders[c] = _with_gaps(remainders[c], gaps, lighter * scale[-1] * (1 - fractions))


def pool(
    tables: Sequence[LevelMeans], remainders: Sequence[Moments]
) -> tuple[LevelMeans, tuple[Moments, ...]]:
    """One table in place of several, and the remainders about its means."""
    keys, all_places = unite_sets([table.keys for table in tables])
    size = len(keys.levels)
    means = tuple(np.zeros((2, size, remainder.columns)) for remainder in remainders)
    pooled = LevelMeans(keys, np.zeros(size, np.int64), np.zeros(size), means)
    grown = list(remainders)
    step = max(_CELLS // remainders[0].columns, 1024)
    for table, places in zip(tables, all_places, strict=True):
        for entries in _rounds(places):
            for start in range(0, len(entries), step):
                some = entries[start : start + step]
                _add_levels(pooled, places[some], table, some, grown)
    return pooled, tuple(grown)
