"""Wald tests of linear hypotheses, against statsmodels."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastreg as fr
from tests.problems import close, problem


def same_test(found, expected):
    assert_allclose(found[:2], [np.squeeze(expected.statistic), expected.pvalue], rtol=1e-7)


def towns(m=60):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=m), "town": np.resize(list("ABCD"), m)})
    return X, X["size"] + (X["town"] == "B") + rng.normal(size=m)


@settings(max_examples=25)
@given(
    st.integers(0, 999), st.integers(1, 4), st.lists(st.integers(-99, 99), min_size=3, max_size=3)
)
def test_a_test_ignores_units_and_repeated_rows(seed, rows, powers):
    rng = np.random.default_rng(seed)
    X, y = problem(30, 3, seed=seed)
    units = 10.0 ** np.array([0, *powers])
    R = rng.normal(size=(rows, 4))
    q = rng.normal(size=rows)
    expected = sm.OLS(y, sm.add_constant(X)).fit().wald_test((R, q), scalar=True)
    mixing = np.vstack([np.eye(rows), rng.normal(size=(2, rows))])
    fit = fr.fit(X * units[1:], y)
    found = fit.test(mixing @ R * units, mixing @ q)
    same_test(found, expected)
    assert found.df == rows
    close(fit.vif, fr.fit(X, y).vif)


@pytest.mark.both_routes
def test_tests_keep_their_digits():
    X, y = problem(40, 2)
    X = X.round()
    X[0] -= X.sum(axis=0) % 40  # whole means, since a fit keeps its centre in float64
    fit = fr.fit(X, y)
    far = fr.fit(X + 1e13, y)
    close(far.test(far.names).statistic, fit.test(fit.names).statistic)
    close(far.test([1, 1e13, 1e13], 2).statistic, fit.test("intercept", 2).statistic)
    close(far.test("intercept").statistic, far.tvalues[0] ** 2)
    close(fr.fit(X * [1e-20, 1e20], y).test([[0, 1, 1], [0, 1, -1]]).statistic, fit.fvalue)
    years = np.arange(1980.0, 2020)
    cubic = fr.fit(years, y, expand=fr.Polynomial(3))
    centred = fr.fit(years - 2000, y, expand=fr.Polynomial(3))
    close(cubic.test(cubic.names[1:]).statistic, centred.fvalue, 1e-7)
    close(cubic.test("intercept").statistic, cubic.tvalues[0] ** 2, 1e-7)


def test_names_of_categories_and_mistakes():
    X, y = towns()
    fit = fr.fit(X, y, expand=fr.OneHot("town"))
    expected = sm.OLS.from_formula("y ~ town + size", X.assign(y=y)).fit()
    same_test(fit.test("town"), expected.wald_test(np.eye(5)[1:4], scalar=True))
    assert fit.test(["town", "town=B"]).df == 3
    for library in (pd.DataFrame, pl.DataFrame):
        assert fit.test(library({"town=C": [-1], "town=B": [1]})) == fit.test([0, 0, 1, -1, 0])
    assert fit.test(pd.Index(["size"])) == fit.test({"size"}) == fit.test("size")
    for arguments, message in [
        (["twon"], "closest to 'twon' is 'town'"),
        ([[1, 0]], "each of the 5 coefficients"),
        ([[]], "empty"),
        ([np.zeros(5)], "restricts nothing"),
        ([["size", "size"], [1, 2]], "contradicts"),
        (["size", [1, 2]], "values must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.test(*arguments)


def test_too_few_clusters_are_reported():
    X, y = problem(60, 4)
    fit = fr.fit(X, y).robust(X, y, "cluster", by=np.arange(60) % 3)
    with pytest.warns(fr.AccuracyWarning, match="more restrictions"):
        assert np.isnan(fit.test(["x1", "x2", "x3"]).statistic)
    assert "F is NaN: the robust covariance" in fit.summary()


@pytest.mark.parametrize("implied", [0, 40])
def test_many_dense_restrictions_all_count(implied):
    X, y = problem(600, 250)
    rng = np.random.default_rng(0)
    fit = fr.fit(X, y)
    matrix = rng.normal(size=(200, 251))
    values = matrix @ fit.theta + 0.1 * rng.normal(size=200)
    expected = sm.OLS(y, sm.add_constant(X)).fit().f_test((matrix, values))
    mixtures = np.vstack([np.eye(200), rng.normal(size=(implied, 200))])
    mixtures = rng.permutation(mixtures)
    found = fit.test(mixtures @ matrix, mixtures @ values)
    assert found.df == 200
    assert_allclose(found.statistic, expected.fvalue, rtol=1e-8)


def test_rounding_in_a_multiple_makes_no_restriction():
    X, y = problem(50, 3)
    fit = fr.fit(X * [1, 1, 100], y)
    matrix = np.array([[0, 1, 0.1, 0], [0, 0, 1, 1], [0, 3, 0.3, 0]])
    close(fit.test(matrix), fit.test(matrix[:2]))


def test_labelled_values_go_by_name():
    X, y = problem(40, 2)
    fit = fr.fit(X, np.column_stack([y, y**2]))
    expected = fit.test(["x1", "x2"], [1, 2]).statistic
    close(fit.test(["x1", "x2"], pd.Series({"x2": 2, "x1": 1})).statistic, expected)
    close(fit.test(pa.array(["x1", "x2"]), [1, 2]).statistic, expected)
    by_target = fit.test({"x1": pd.Series({"y2": 2, "y1": 1})})
    close(by_target.statistic, fit.test({"x1": [1, 2]}).statistic)
    with pytest.raises(ValueError, match="labelled 'x2', 'x3', but are needed for 'x1', 'x2'"):
        fit.test(["x1", "x2"], pd.Series({"x2": 2, "x3": 1}))


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("x1 = x2", "Equations are not read"),
        ({"x1": [1, 2]}, "'x1' must be one number"),
        ((np.eye(3)[1:], np.zeros(2)), "values as a second argument"),
    ],
)
def test_other_ways_to_write_a_hypothesis_are_shown_ours(hypothesis, message):
    with pytest.raises(ValueError, match=message):
        fr.fit(*problem(40, 2)).test(hypothesis)
