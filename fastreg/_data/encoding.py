"""The one key encoder, for categories, groups, effects, clusters and folds alike.

`factorise` numbers a column, and `combine` numbers several together. Values are compared in their
own type, never through float64. `labels.Lookup` finds new keys among the levels that were fitted.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from .._types import Array
from .columns import Columns
from .labels import kinds_of
from .values import is_absent
from .zones import declared_zone, in_zone

_NUMPY_TIMES = frozenset({np.datetime64, np.timedelta64})
_SAMPLE = 128  # keys at the start, and as many throughout, which expose most that are not sorted


class Encoding:
    """Keys as their distinct levels and a code for each row. It unpacks as ``levels, codes``.

    Rows in key order give the ``bounds`` of each level's run, and make codes only if asked.
    """

    def __init__(
        self,
        levels: Array,
        codes: Array | None = None,
        counts: Array | None = None,
        bounds: Array | None = None,
    ) -> None:
        self.levels = levels
        self.bounds = bounds
        self._codes = codes
        self._counts = counts

    @property
    def codes(self) -> Array:
        """Each row's place among the levels, or -1 for a missing key."""
        if self._codes is None:
            self._codes = np.repeat(np.arange(len(self.levels)), self.counts)
        return self._codes

    @property
    def counts(self) -> Array:
        """The rows of each level."""
        if self._counts is not None:
            return self._counts
        if self.bounds is not None:
            return np.diff(self.bounds)
        return count_codes(self.codes, len(self.levels))

    def __iter__(self) -> Iterator[Array]:
        return iter((self.levels, self.codes))

    def relabelled(self, levels: Array) -> "Encoding":
        return Encoding(levels, self._codes, self._counts, self.bounds)

    def with_missing(self, absent: Array | None) -> "Encoding":
        """The same among more rows, of which ``absent`` marks those that have no key."""
        if absent is None:
            return self
        codes = np.full(len(absent), -1)
        codes[~absent] = self.codes
        return Encoding(self.levels, codes, self._counts)


IntegerEncoder: TypeAlias = Callable[[Array], Encoding]


def count_codes(codes: Array, levels: int) -> Array:
    """How often each of so many levels occurs. The code -1 is not counted."""
    if codes.min(initial=0) >= 0:
        return np.bincount(codes, minlength=levels)
    return np.bincount(codes + 1, minlength=levels + 1)[1:]


def _objects(items: Sequence[object]) -> Array:
    return np.fromiter(items, object, len(items))  # np.array would unpack tuples


def distinct_objects(values: Array, where: str) -> tuple[Array, Array]:
    """The distinct objects as they first appear, and each one's place among them, or -1."""
    items = values.tolist()
    try:
        places = dict.fromkeys(items, -1)
    except TypeError:  # not every missing value can be hashed
        items = [None if is_absent(item) else item for item in items]
        try:
            places = dict.fromkeys(items, -1)
        except TypeError as error:
            raise TypeError(f"{where} cannot be labels ({error}). Use text or numbers.") from error
    present = [item for item in places if not is_absent(item)]
    places.update(zip(present, range(len(present)), strict=True))
    return _objects(present), np.fromiter(map(places.__getitem__, items), np.int64, len(items))


def _unsortable(items: Sequence[object], where: str, kinds: str = "") -> TypeError:
    types = " and ".join(sorted({type(item).__name__ for item in items}))
    return TypeError(
        f"{where} has labels that cannot be sorted, of type {types}{kinds}. Give them one type or, "
        "for OneHot, pass levels=."
    )


def _sort_objects(values: Array, where: str) -> Encoding:
    distinct, codes = distinct_objects(values, where)
    items = distinct.tolist()
    kinds = sorted(kinds_of(distinct))
    if kinds[1:]:  # some of which would sort, as NumPy's durations do among integers
        raise _unsortable(items, where, f": {' and '.join(kinds)}")
    try:
        order = sorted(range(len(items)), key=items.__getitem__)
    except TypeError as error:
        raise _unsortable(items, where) from error
    ranks = np.full(len(items) + 1, -1)
    ranks[order] = np.arange(len(items))
    return Encoding(distinct[order], ranks[codes])


def _may_be_sorted(values: Array) -> bool:
    sample = np.concatenate([values[:_SAMPLE], values[_SAMPLE :: len(values) // _SAMPLE + 1]])
    if values.dtype != object:
        return bool((sample[1:] >= sample[:-1]).all())
    hash(sample[0])  # a list is no key, sorted or not
    # NumPy's times would take other objects for times without a unit, which is deprecated.
    return bool(
        _NUMPY_TIMES.isdisjoint(map(type, sample))
        and (sample[1:] >= sample[:-1]).all()
        and _NUMPY_TIMES.isdisjoint(map(type, values))
    )


def _find_runs(values: Array) -> Encoding | None:
    """Keys that are already sorted, and none missing. Others give None."""
    try:
        with np.errstate(invalid="ignore"):  # from NaN among objects
            if not _may_be_sorted(values):
                return None
            # A missing value equals nothing, so it starts a run, and then is not in order.
            edges = np.flatnonzero(~(values[1:] == values[:-1])) + 1
            bounds = np.concatenate([[0], edges, [len(values)]])
            levels = values[bounds[:-1]]
            in_order = (levels[1:] > levels[:-1]).all()
    except (TypeError, ValueError, ArithmeticError):  # objects that do not compare
        return None
    if not in_order or is_absent(levels[0]):
        return None
    return Encoding(levels + 0 if levels.dtype.kind == "f" else levels, bounds=bounds)  # no -0


def _encode_integers(values: Array) -> Encoding:
    if (runs := _find_runs(values)) is not None:
        return runs
    low = int(values.min())
    high = int(values.max())
    if high - low >= 4 * len(values) or high >= 2**63:  # otherwise counting beats sorting
        return Encoding(*np.unique(values, return_inverse=True))
    codes = np.subtract(values, low, dtype=np.int64, casting="unsafe")
    present = np.zeros(high - low + 1, bool)
    present[codes] = True
    levels = (np.flatnonzero(present) + low).astype(values.dtype)
    return Encoding(levels, codes if present.all() else (np.cumsum(present) - 1)[codes])


def _as_integers(values: Array) -> tuple[Array, Array | None] | None:
    """The keys that are not missing as integers, if they are whole, and marks for the others."""
    kind = values.dtype.kind
    if kind == "b":
        return values.astype(np.uint8), None
    if kind not in "fMm":
        return None
    absent = np.isnan(values)
    gaps = absent if absent.any() else None
    present = values if gaps is None else values[~absent]
    if not len(present) or (kind == "f" and (np.rint(present) != present).any()):
        return None
    if kind == "f" and max(-float(present.min()), float(present.max())) >= 2**52:
        return None
    return present.astype(np.int64), gaps


def factorise_array(
    values: Array, where: str, sort: bool = True, encode_integers: IntegerEncoder = _encode_integers
) -> Encoding:
    """`factorise` for a 1-D array, which ``where`` names in messages."""
    if not len(values):
        return Encoding(values.copy(), np.zeros(0, np.int64))
    if values.dtype.kind in "iu":
        return encode_integers(values)
    if values.dtype == object and not sort:
        return Encoding(*distinct_objects(values, where))
    if (runs := _find_runs(values)) is not None:
        return runs
    if values.dtype == object:
        return _sort_objects(values, where)
    if (whole := _as_integers(values)) is not None:
        integers, absent = whole
        found = encode_integers(integers)
        return found.relabelled(found.levels.astype(values.dtype)).with_missing(absent)
    levels, codes = np.unique(values, return_inverse=True)
    count = np.count_nonzero(levels == levels)  # NaN and NaT sort last
    codes[codes >= count] = -1
    return Encoding(levels[:count], codes)


def factorise(
    columns: Columns,
    j: int,
    *,
    sort: bool = True,
    encode_integers: IntegerEncoder = _encode_integers,
) -> Encoding:
    """A column's sorted levels, and each row's place among them.

    Without ``sort``, text and objects keep any order, which is quicker, and may mix types.
    Dates and whole floats are encoded as integers, for which a compiled way may be passed.
    """
    if not columns.is_text(j):
        values, absent = columns.values(j)
        return factorise_array(values, columns.where(j), sort, encode_integers).with_missing(absent)
    distinct, codes = columns.encode(j)
    levels, places = factorise_array(distinct, columns.where(j), sort)
    if np.array_equal(places, np.arange(len(places))):
        return Encoding(levels, codes.astype(np.int64, copy=False))
    return Encoding(levels, np.append(places, -1)[codes])


def combine(columns: Sequence[Encoding]) -> Encoding:
    """The combinations of several columns that occur. A row that lacks any key has none.

    The levels have shape (combinations, columns): places among each column's own, sorted by row.
    """
    absent = np.any([column.codes < 0 for column in columns], axis=0)
    gaps = absent if absent.any() else None
    first, *others = (own.codes if gaps is None else own.codes[~absent] for own in columns)
    joint = Encoding(np.arange(len(columns[0].levels))[:, None], first)
    for column, codes in zip(columns[1:], others, strict=True):
        size = np.int64(max(1, len(column.levels)))
        pairs = factorise_array(joint.codes * size + codes, "")
        earlier, latest = np.divmod(pairs.levels, size)
        joint = pairs.relabelled(np.column_stack([joint.levels[earlier], latest]))
    return joint.with_missing(gaps)


class Categories:
    """The columns of ``X`` as categories, each of which is factorised only once."""

    def __init__(self, X: Columns) -> None:
        self.X = X
        self._found: dict[int, Encoding] = {}

    def factorised(self, j: int) -> Encoding:
        """With the levels in any order, and times in their own zone."""
        if j not in self._found:
            found = factorise(self.X, j, sort=False)
            zone = declared_zone(self.X.native_type(j)) if found.levels.dtype.kind == "M" else None
            self._found[j] = found.relabelled(in_zone(found.levels, zone)) if zone else found
        return self._found[j]

    def tally(self, j: int, kept: Array | None) -> tuple[Array, Array]:
        """The sorted values of a column in the kept rows, and how often each occurs."""
        found = self.factorised(j)
        counts = found.counts if kept is None else count_codes(found.codes[kept], len(found.levels))
        present = counts > 0
        ordered, places = factorise_array(found.levels[present], self.X.where(j))
        return ordered, np.bincount(places, counts[present], len(ordered))


def unite_levels(parts: Iterable[Array], where: str) -> Array:
    """The sorted levels of a column, from those of its parts."""
    return factorise_array(_objects([level for part in parts for level in part]), where).levels
