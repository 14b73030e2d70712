"""The key encoder's fast paths, against plain Python's sorting and searching."""

import numpy as np
import pytest

from fastreg._data.containers import as_columns
from fastreg._data.encoding import combine, factorise
from fastreg._data.labels import Lookup, cast_times

KEYS = {
    "near": lambda n: n - 3,
    "narrow": lambda n: (n * 25 - 120).astype("i1"),
    "far": lambda n: n * 10**17,
    "unsigned": lambda n: n.astype("u8") + np.uint64(2**63 - 4),
    "flags": lambda n: n > 4,
    "whole floats": lambda n: n.astype("f4") * 1000,
    "fractions": lambda n: n / 3,
    "infinite": lambda n: np.where(n > 7, np.inf, n),
    "dates": lambda n: n.astype("M8[D]"),
    "durations": lambda n: n.astype("m8[ns]"),
    "text": lambda n: n.astype(str),
    "objects": lambda n: n.astype(str).astype(object),
}
GAPS = {"f": np.nan, "M": "NaT", "m": "NaT", "O": None}


def draw(order, seed=0):
    numbers = np.random.default_rng(seed).integers(0, 10, 1000)
    if order != "shuffled":
        numbers.sort()
    if order == "all but one":  # where a sample of the rows does not look
        numbers[701] = 0
    return numbers


@pytest.mark.parametrize("order", ["sorted", "all but one", "shuffled"])
@pytest.mark.parametrize("kind", KEYS)
def test_keys_are_numbered_in_sorted_order(kind, order):
    keys = KEYS[kind](draw(order))
    for absent in (np.zeros(len(keys), bool), np.arange(len(keys)) % 400 == 131):
        given = np.ma.array(keys, mask=absent, copy=True)
        if keys.dtype.kind in GAPS:
            given = keys.copy()
            given[absent] = GAPS[keys.dtype.kind]
        found = factorise(as_columns(given, "by"), 0)
        levels = sorted(set(keys.tolist()))
        codes = np.where(absent, -1, [levels.index(key) for key in keys.tolist()]).tolist()
        assert found.levels.dtype == keys.dtype
        assert found.levels.tolist() == levels
        assert found.counts.tolist() == [codes.count(code) for code in range(len(levels))]
        assert found.codes.tolist() == codes


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("order", ["sorted", "shuffled"])
def test_combinations_are_those_that_complete_rows_have(order, width):
    table = np.column_stack([draw(order, seed) for seed in range(width)]).astype(float)
    table[::97, -1] = np.nan
    each = [factorise(as_columns(table, "by"), j) for j in range(width)]
    joint = combine(each)
    complete = ~np.isnan(table).any(axis=1)
    levels = np.column_stack([own.levels[joint.levels[:, j]] for j, own in enumerate(each)])
    np.testing.assert_array_equal(levels, np.unique(table[complete], axis=0))
    np.testing.assert_array_equal(levels[joint.codes[complete]], table[complete])
    assert (joint.codes[~complete] == -1).all()


@pytest.mark.parametrize("kind", [kind for kind in KEYS if kind not in ("flags", "infinite")])
def test_levels_and_their_labels_find_the_same_keys(kind):
    keys = KEYS[kind](np.arange(10))
    lookup = Lookup(keys[[1, 4, 8]])
    expected = [-1, 0, -1, -1, 1, -1, -1, -1, 2, -1]
    assert lookup.find(keys).tolist() == expected
    assert Lookup(lookup.labels).find(keys).tolist() == expected


def test_only_times_of_the_same_kind_are_cast():
    durations = np.array([1500, 2500], "m8[ns]")
    assert cast_times(durations, "m8[us]").astype(int).tolist() == [1, 2]
    for other in (np.array([1500]), np.array([1500], "M8[ns]")):
        assert cast_times(other, "m8[us]").dtype == other.dtype
