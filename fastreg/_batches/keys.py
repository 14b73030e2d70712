"""Unite the levels of batches, whose keys may each have come in another type."""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from .._data.columns import NativeType
from .._data.encoding import Encoding, factorise_array
from .._data.labels import match, mixed_kinds, plain_labels, with_numpy_times
from .._data.panel import EffectSet
from .._types import Array

UNNAMED = "key"  # what a set is called if its keys have no name


def too_many_sets(count: int) -> ValueError:
    return ValueError(
        f"absorb has {count} sets of effects, but batches and partitions take only one, since "
        "more need the rows many times. Absorb the set with the most levels and give the others "
        "to expand= as OneHot, or use fr.fit on rows in memory."
    )


def joint_name(ours: str, theirs: str) -> str:
    """The name of two batches' keys. Keys without one take the other's."""
    if UNNAMED not in (ours, theirs) and ours != theirs:
        raise ValueError(
            f"Cannot add rows with the effects of {theirs!r} to those of {ours!r}. If they are "
            "the same keys, rename them."
        )
    return theirs if ours == UNNAMED else ours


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
