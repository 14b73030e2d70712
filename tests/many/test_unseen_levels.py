"""Rows that a table's fit has no grounds to predict."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastreg as fr
from tests.problems import close

pytestmark = pytest.mark.filterwarnings("ignore::fastreg.FitStatusWarning")

DATA = pd.DataFrame({"x": np.sin(np.arange(24) ** 2), "g": list("abc" * 4 + "bc" * 6)})
Y = DATA["x"] + DATA["g"].map({"a": 5, "b": 0, "c": 1})
BY = np.arange(24) // 12


def copies(table, folder):
    table.save(folder / "table.json")
    return table, fr.load(folder / "table.json"), pickle.loads(pickle.dumps(table))


@pytest.mark.parametrize("expand", [fr.OneHot("g"), fr.Terms("x * g")])
@pytest.mark.parametrize("options", [{}, {"l2": 0.1}, {"l1": 0.01}, {"intercept": False}])
def test_a_level_that_the_group_never_had(expand, options, tmp_path):
    new = pd.DataFrame({"x": [1.0, 1, 1], "g": list("aab")})
    by = [0, 1, 1]
    for table in copies(fr.fit_groups(DATA, Y, BY, expand=expand, **options), tmp_path):
        with pytest.raises(ValueError, match="unseen level 'a' in row 1"):
            table.predict(new, by)
        with pytest.raises(ValueError, match="unseen level 'a' in row 1"):
            table.residuals(new, [0, 0, 0], by)
        found = table.predict(new, by, unseen="nan")
        assert np.isnan(found).tolist() == [False, True, False]
        close(table.residuals(new, [0, 0, 0], by, unseen="nan"), -found)
        assert np.isfinite(table.predict(DATA, BY)).all()


def test_a_level_that_the_window_never_had():
    X = DATA[::-1]
    table = fr.fit_rolling(X, Y[::-1], 6, gap=1, expand=fr.OneHot("g"))
    with pytest.raises(ValueError, match="unseen level 'a' in row 14"):
        table.predict(X)
    close(table.residuals(X, Y[::-1], unseen="nan")[6:] + 1, [1] * 8 + [np.nan] + [1] * 9)


def test_a_level_that_the_target_never_had():
    targets = np.column_stack([Y, Y.where(DATA["g"] != "a")])
    table = fr.fit_each(DATA, targets, missing="drop", expand=fr.OneHot("g"))
    with pytest.raises(ValueError, match="unseen level 'a' in row 0"):
        table.predict(DATA)
    close(table.predict(DATA, unseen="nan"), targets)
    close(table.residuals(DATA, targets) + targets, targets)


def test_a_given_level_without_rows_is_undetermined():
    table = fr.fit_groups(DATA, Y, BY, expand=fr.OneHot("g", levels=list("abc")))
    with pytest.warns(fr.CollinearityWarning, match="does not determine 4 of these rows"):
        found = table.predict(DATA, 1 - BY)
    close(found, Y.where(DATA["g"] != "a").to_numpy())


@pytest.mark.both_routes
@settings(max_examples=60)
@given(
    st.integers(0, 10**6),
    st.sampled_from([(3, 5), (20, 4), (9, 200)]),
    st.sampled_from([1, 60]),
    st.sampled_from(["zero", "constant", "sum"]),
    st.sampled_from([1.0, 1e150, 1e-150]),
    st.sampled_from(["groups", "stacks", "targets", "windows"]),
    st.sampled_from([{}, {"intercept": False}, {"collinear": "drop"}, "l2", "l1"]),
)
def test_just_the_rows_in_the_span_are_predicted(seed, shape, fits, flaw, unit, kind, options):
    rng = np.random.default_rng(seed)
    m, n = shape
    fits = 1 if n > 100 else fits
    if isinstance(options, str):  # on a feature outside the dependency
        options = {options: np.eye(n)[-1] / 10}
    X = rng.integers(-9, 10, shape) + 0.0
    X[:, 0] = {"zero": 0, "constant": 7, "sum": X[:, 1] + X[:, 2]}[flaw]
    if flaw == "constant" and "intercept" in options:
        X[:, 1] = 1
    new = np.array([X[0], X[0] + 3 * (X[1] - X[2]), X[0] + np.eye(n)[0]])
    X[:, 2] *= unit
    new[:, 2] *= unit
    y = rng.normal(size=m)
    if kind == "groups":
        by = np.arange(fits).repeat(m)
        table = fr.fit_groups(np.tile(X, (fits, 1)), np.tile(y, fits), by, **options)
        found = table.predict(new, [fits - 1] * 3, unseen="nan")
    elif kind == "stacks":
        table = fr.fit_stacked(np.tile(X, (fits, 1, 1)), np.tile(y, (fits, 1)), **options)
        found = table.predict(np.tile(new, (fits, 1, 1)), unseen="nan")[-1]
    elif kind == "targets":
        table = fr.fit_each(X, np.tile(y, (fits, 1)).T, **options)
        found = table.predict(new, unseen="nan")[:, -1]
    else:
        rows = np.arange(m + fits + 1) % m
        table = fr.fit_rolling(X[rows], y[rows], m, half_life=9, **options)
        found = table.predict(np.vstack([X[rows[:-3]], new]), unseen="nan")[-3:]
    assert np.isnan(found).tolist() == [False, False, True]


@pytest.mark.both_routes
def test_a_loaded_table_knows_what_it_determines(tmp_path):
    X = np.column_stack([DATA["x"], 1.7e9 + (BY == 0) * np.arange(24)])
    for table in copies(fr.fit_groups(X, DATA["x"], BY), tmp_path):
        with pytest.warns(fr.CollinearityWarning, match="1 of these rows, from row 2"):
            found = table.predict([[2, 1.7e9 + 1], [2, 1.7e9], [2, 1.7e9 + 1]], [0, 1, 1])
        close(found, [2, 2, np.nan])


def test_a_file_without_null_vectors_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("fastreg._io.table._OPTIONAL", ())
    loaded = copies(fr.fit_groups(DATA["x"] * BY, Y, BY), tmp_path)[1]
    loaded.predict([1.0], [1])
    with pytest.warns(fr.CollinearityWarning, match="Fit it again"):
        close(loaded.predict([0.0], [0]), [Y[:12].mean()])


@pytest.mark.parametrize("constant", [0.0, 0.1, 1e9])
def test_a_slope_that_a_group_does_not_determine_has_no_error(constant):
    """The Fama-MacBeth recipe leaves such slopes out by their errors."""
    rng = np.random.default_rng(0)
    month = np.arange(60).repeat(20)
    X = rng.normal(size=(1200, 2))
    X[month % 2 == 0, 0] = constant
    monthly = fr.fit_groups(X, X @ [2, 1] + rng.normal(size=1200) / 100, month)
    assert (np.isfinite(monthly.stderr[:, 1]) == (monthly.keys % 2 == 1)).all()
    assert np.isfinite(monthly.stderr[:, 2]).all()
    assert monthly.theta[np.isfinite(monthly.stderr[:, 1]), 1].mean() == pytest.approx(2, 0.01)
