"""Groups and stacks."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastreg as fr
from tests import reference
from tests.many.tables import assert_is_single_fit
from tests.problems import OPTIONS, close, hard_problem, noting_warnings, problem


@given(
    st.integers(0, 10**6),
    st.sampled_from([1, 2, 5, 9, 17]),
    st.sampled_from([None, 2]),
    st.sampled_from(OPTIONS),
    st.booleans(),
    st.booleans(),
)
def test_each_group_is_its_single_fit(seed, n, k, options, weighted, shuffled):
    rng = np.random.default_rng(seed)
    by = np.repeat(np.arange(11) * 3, rng.choice([2, 3, 20, 50, 129, 700], 11))
    by = rng.permutation(by) if shuffled else by
    (X, y), weights = (
        problem(len(by), n, k, seed),
        rng.uniform(0.5, 2, len(by)) if weighted else None,
    )
    table, _ = noting_warnings(fr.fit_groups, X, y, by, weights=weights, **options)
    assert table.keys.tolist() == list(range(0, 33, 3))
    for i, key in enumerate(table.keys):
        rows = by == key
        assert_is_single_fit(
            table, i, X[rows], y[rows], weights=weights[rows] if weighted else None, **options
        )


@pytest.mark.parametrize("trouble", [(), ("offset",), ("scales", "close"), ("outlier",)])
def test_hard_groups_keep_the_promise_or_say_so(trouble):
    problems = [hard_problem(seed, 30, 3, seed % 15, trouble)[:2] for seed in range(150)]
    table, _ = noting_warnings(fr.fit_stacked, *zip(*problems, strict=True))
    assert (table.status.reshape(10, 15)[:, :4] == "ok").all()  # a flag on these is needless
    for (X, y), theta, status in zip(problems, table.theta, table.status, strict=True):
        if status == "ok":
            assert (
                reference.promised_error(theta[1:], reference.solve_exactly(X, y)[0][1:], X, y)
                < 1e-10
            )


@pytest.mark.both_routes
@pytest.mark.parametrize("copies", [1, 40])
def test_a_bad_group_does_not_stop_the_others(copies):
    x, y = np.tile([1, 2, 3, 4, 4, 4, 5, np.nan], copies), np.tile([3, 5, 7, 1, 2, 3, 9, 1], copies)
    by = [f"{copy:02}{key}" for copy in range(copies) for key in "AAABBBCD"]
    table, warned = noting_warnings(fr.fit_groups, x, y, by, missing="drop")
    assert warned == [fr.FitStatusWarning]
    assert table.status.tolist() == ["ok", "redundant", "redundant", "too few rows"] * copies
    close(table.theta[-4:], [[1, 2], [2, 0], [9, 0], [np.nan] * 2])
    strict, _ = noting_warnings(fr.fit_groups, x, y, by, missing="drop", collinear="raise")
    assert np.isnan(strict.theta[1:4]).all()


@pytest.mark.both_routes
def test_extreme_huge_and_wide_groups():
    table = fr.fit_stacked(np.outer([1e160, 1, 1e-170], [1, 2, 4]), [[3, 5, 9]] * 3)
    close(table.theta[:, 1] * [1e160, 1, 1e-170], [2, 2, 2])
    for m, n in ((200_000, 2), (1000, 170)):
        (X, y), by = problem(m, n), np.arange(m) % (m // 250) == 0
        table = fr.fit_groups(X, y, by)
        for i in (0, 1):
            assert_is_single_fit(table, i, X[by == i], y[by == i])


@pytest.mark.parametrize(
    "make",
    [
        lambda c: c * 10**12,
        lambda c: c / 2,
        lambda c: pa.array(c.astype(str)).dictionary_encode(),
        lambda c: pd.Series(c, dtype="category"),
        lambda c: pl.Series(c.astype(str), dtype=pl.Enum(list("2103"))),
        lambda c: np.array(["a", "b", "c"])[c],
        lambda c: c.astype("M8[D]"),
        lambda c: pd.Series(pd.Categorical.from_codes(c, ["a", "b", "c", "unused"])),
        lambda c: pl.Series(c).cast(pl.String),
        lambda c: pl.Series(c).cast(pl.Date),
        lambda c: pd.Series(pd.to_datetime(c, unit="D", utc=True)),
        lambda c: [c // 2, c % 2],
        lambda c: pl.DataFrame({"p": (c // 2).astype(str), "q": c % 2}),
    ],
)
def test_kinds_of_key(make):
    (X, y), codes = problem(90, 2), np.arange(90)[::-1] % 3
    table = pickle.loads(pickle.dumps(fr.fit_groups(X, y, make(codes))))
    expected = np.array([reference.solve(X[codes == c], y[codes == c]) for c in range(3)])
    close(table.theta, expected)
    close(
        table.predict(X[:5], make(codes[:5])), (reference.with_ones(X) * expected[codes]).sum(1)[:5]
    )
    assert len(table.to_frame()) == 3


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames(library):
    X = library({"shop": list("bbbaaa"), "r2": [1, 2, 4] * 2})
    table = fr.fit_groups(X, [1, 2, 4, 3, 5, 9], "shop")
    frame = table.to_frame()
    assert type(frame) is type(X) and np.asarray(frame["shop"]).tolist() == ["a", "b"]
    close(np.asarray(frame["r2"]), [2, 1])
    close(table.predict(X, "shop"), [1, 2, 4, 3, 5, 9])
    assert repr(table) == "<FitTable of 2 groups by 2 parameters: 2 ok>"


def test_bad_keys_and_rows():
    x, by = [1, 2, 3, 4, 5], ["a", "b", None, "a", "b"]
    with pytest.raises(ValueError, match="missing key in row 2"):
        fr.fit_groups(x, x, by)
    table = fr.fit_groups(x, x, by, missing="drop")
    close(table.predict(x, by), [1, 2, np.nan, 4, 5])
    with pytest.raises(ValueError, match="keys 'z'"):
        table.predict([1], ["z"])
    with pytest.raises(ValueError, match="by has 4"):
        fr.fit_groups(x, x, by[:4])
    with pytest.raises(ValueError, match="row 3"):
        fr.fit_groups([1, 2, 3, np.nan, 5], x, [1, 0, 1, 0, 1])


def test_names_and_data_mix_in_by():
    X = pd.DataFrame({"shop": list("aaaabbbb"), "x": [1, 2] * 4})
    assert len(fr.fit_groups(X, X.x, ["shop", np.arange(8) // 2 % 2])) == 4
    with pytest.raises(ValueError, match="no column 'day'"):
        fr.fit_groups(X, X.x, ["shop", "day"])
    months = (np.arange(8) // 4).astype("M8[M]")
    assert fr.fit_groups(pl.from_pandas(X[["x"]]), X.x, months).to_frame().height == 2


def test_a_colon_joins_the_names_of_keys():
    X, y = problem(60, 1)
    data = pd.DataFrame({"x": X[:, 0], "a": np.arange(60) % 2, "b": np.arange(60) % 3})
    listed = fr.fit_groups(data, y, ["a", "b"])
    close(fr.fit_groups(data, y, "a:b").predict(data, "a:b"), listed.predict(data, ["a", "b"]))
    close(fr.fit_rolling(data, y, 10, by="a:b").theta[-6:], listed.theta[[0, 4, 2, 3, 1, 5]])


def test_groups_on_both_sides_of_the_largest_running_sum():
    lengths = [8192, 8193, 10, 2**18, 2**18 + 1, 5]
    X, y = problem(sum(lengths), 1)
    keys = np.repeat(np.arange(6), lengths)
    table = fr.fit_groups(X, y, keys)
    for key in range(6):
        close(table.theta[key], reference.solve(X[keys == key], y[keys == key]))


@pytest.mark.parametrize("weighted", [False, True])
def test_long_groups_of_few_distinct_values_keep_the_promise(weighted):
    """Their roundings all fall the same way. Repeating rows does not change a fit."""
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.5, 2, 8) if weighted else np.ones(8)
    for closeness in (0.3, 0.1, 0.03, 0.01):
        X = rng.normal(size=(8, 1)) + closeness * rng.normal(size=(8, 2))
        y = rng.normal(size=8)
        rows = np.arange(2**18) % 8
        table = fr.fit_stacked(
            X[None, rows], y[None, rows], weights=weights[None, rows] if weighted else None
        )
        exact = reference.solve_exactly(X, y, weights=weights)[0]
        assert reference.promised_error(table.theta[0, 1:], exact[1:], X, y, True, weights) < 1e-10
