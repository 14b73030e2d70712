"""Frequency weights: every result is that of the repeated rows."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr
import fastreg.dask

STATISTICS = "theta stderr pvalues sigma r2 adjusted_r2 aic bic fvalue cost".split()  # noqa: SIM905


def sample(rows=60, features=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features)) + 2
    y = X @ np.linspace(1, 2, features) + rng.normal(size=rows) * X[:, 0]
    return X, y, rng.integers(0, 5, rows)


def assert_same(found, right):
    assert (found.n_samples, found.df_resid) == (right.n_samples, right.df_resid)
    for name in STATISTICS:
        assert_allclose(getattr(found, name), getattr(right, name), 1e-8, 1e-12, err_msg=name)


def assert_same_tables(found, right, rows=slice(None)):
    assert_array_equal(found.n_samples, right.n_samples[rows])
    for name in ("theta", "stderr", "sigma", "r2", "df_resid"):
        assert_allclose(getattr(found, name), getattr(right, name)[rows], 1e-8, 1e-10, err_msg=name)


@pytest.mark.pairwise
@pytest.mark.both_routes
@pytest.mark.parametrize(("rows", "features"), [(20, 2), (30_000, 4), (1500, 150)])
@pytest.mark.parametrize("precision", ["auto", "extended"])
def test_a_fit_is_statsmodels_of_the_repeated_rows(rows, features, precision):
    X, y, n = sample(rows, features)
    fit = fr.fit(X, y, weights=fr.Counts(n), precision=precision)
    right = sm.OLS(y.repeat(n), sm.add_constant(X.repeat(n, axis=0))).fit()
    assert (fit.n_samples, fit.df_resid) == (right.nobs, right.df_resid)
    assert_allclose(fit.stderr, right.bse, rtol=1e-9)
    assert_allclose([fit.aic, fit.bic, fit.fvalue], [right.aic, right.bic, right.fvalue], rtol=1e-9)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([{}, {"l2": 3.0}, {"l1": 0.1}]))
def test_any_options_and_gaps(seed, intercept, penalty):
    X, y, n = sample(40, seed=seed)
    y[3] = np.nan
    counts = pd.Series(n, dtype="Int64").mask(np.arange(40) == 7)
    n[7] = 0
    options = {"intercept": intercept, "missing": "drop", "standardize": True, **penalty}
    right = fr.fit(X.repeat(n, axis=0), y.repeat(n), **options)
    assert_same(fr.fit(X, y, weights=fr.Counts(counts), **options), right)


def test_the_other_solvers_count_observations():
    X, y, n = sample()
    counts = fr.Counts(n)
    assert fr.gradient_descent(X, y, weights=counts).n_samples == n.sum()
    assert fr.ridge_cv(X, y, weights=counts).n_samples == n.sum()
    assert fr.lasso_cv(X, y, weights=counts).n_samples == n.sum()
    assert_same(fr.fit(scipy.sparse.csr_array(X), y, weights=counts), fr.fit(X, y, weights=counts))
    wide, y, n = sample(30, 200)
    for options in ({"l2": 1.0}, {"l1": 0.5}):
        fit = fr.fit(wide, y, weights=fr.Counts(n), **options)
        assert_same(fit, fr.fit(wide.repeat(n, axis=0), y.repeat(n), **options))


@pytest.mark.both_routes
@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3", "cluster"])
def test_robust_errors(kind):
    X, y, n = sample()
    keys = np.arange(60) % 9
    by = {"by": keys} if kind == "cluster" else {}
    fit = fr.fit(X, y, weights=fr.Counts(n))
    groups = {"groups": keys.repeat(n)} if by else None
    model = sm.OLS(y.repeat(n), sm.add_constant(X.repeat(n, axis=0)))
    right = model.fit(cov_type=kind, cov_kwds=groups)
    assert_allclose(fit.robust(X, y, kind, weights=fr.Counts(n), **by).stderr, right.bse, rtol=1e-9)
    with pytest.raises(ValueError, match="as Counts if they were"):
        fit.robust(X, y, kind, weights=n, **by)


def test_influence_is_of_one_copy():
    X, y, n = sample()
    y[n.argmax()] += 1e4
    found = fr.fit(X, y, weights=fr.Counts(n)).influence(X, y, fr.Counts(n))
    right = sm.OLS(y.repeat(n), sm.add_constant(X.repeat(n, axis=0))).fit().get_influence()
    assert_allclose(found.leverage.repeat(n), right.hat_matrix_diag)
    assert_allclose(found.studentized.repeat(n), right.resid_studentized_external)
    assert_allclose(found.cooks_distance.repeat(n), right.cooks_distance[0])


@pytest.mark.pairwise
@pytest.mark.both_routes
@pytest.mark.parametrize("effects", ["", "| a", "| a + b"])
@pytest.mark.parametrize("terms", ["bs(x, df=5) + scale(z) + poly(d, 2)", "x + [d ~ z + scale(v)]"])
@pytest.mark.parametrize("errors", [{}, {"errors": "HC1"}, {"by": "b"}])
@pytest.mark.filterwarnings("ignore:The errors of")  # the ends of a spline rest on one cluster
def test_formulas_effects_and_instruments(terms, effects, errors):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(150, 5)), columns=list("yxzdv"))
    data["d"] += 3 * data.z
    # Many levels have one row, which is a singleton only if its count is 1.
    data = data.assign(a=rng.integers(0, 80, 150), b=rng.integers(0, 9, 150))
    data["n"] = rng.integers(0, 4, 150)
    formula = f"y ~ {terms} {effects}"
    fit = fr.fit_formula(formula, data, weights=fr.Counts("n"), **errors)
    right = fr.fit_formula(formula, data.loc[data.index.repeat(data.n)], **errors)
    assert_same(fit, right)
    if "~" in terms:
        assert_allclose(fit.sargan, right.sargan)
        assert_allclose(fit.first_stage_f["d"], right.first_stage_f["d"])


def test_a_saved_formula_finds_its_counts(tmp_path):
    X, y, n = sample()
    data = {"x": X[:, 0], "y": y, "n": n}
    fr.fit_formula("y ~ x", data, weights=fr.Counts("n")).save(tmp_path / "fit.json")
    right = sm.OLS(y.repeat(n), sm.add_constant(X[:, 0].repeat(n))).fit(cov_type="HC3")
    assert_allclose(fr.load(tmp_path / "fit.json").robust(data).stderr, right.bse)


@pytest.mark.parametrize("keyed", [False, True])
def test_batches_and_dask(keyed, tmp_path):
    X, y, n = sample()
    keys = np.arange(60) // 2 if keyed else None
    repeated_keys = keys.repeat(n) if keyed else None
    right = fr.fit(X.repeat(n, axis=0), y.repeat(n), absorb=repeated_keys)
    total = fr.Accumulator()
    for rows in np.array_split(np.arange(60), 4):
        total.update(X[rows], y[rows], fr.Counts(n[rows]), keys[rows] if keyed else None)
    total.save(tmp_path / "total.json")
    assert_same(fr.load(tmp_path / "total.json").solve(), right)
    X, y, n = (da.from_array(each, chunks=25) for each in (X, y, n))
    keys = da.from_array(keys, chunks=25) if keyed else None
    assert_same(fastreg.dask.fit(X, y, weights=fr.Counts(n), absorb=keys), right)


@pytest.mark.pairwise
@pytest.mark.both_routes
@pytest.mark.parametrize("options", [{}, {"l2": 2.0}, {"precision": "extended"}, {"l1": 0.1}])
@pytest.mark.parametrize("unit", [1, 1e160])
def test_groups_and_stacks(options, unit):
    X, y, n = sample(600, 2)
    X *= unit
    n += 1
    keys = np.arange(600) // 10
    right = fr.fit_groups(X.repeat(n, axis=0), y.repeat(n), keys.repeat(n), **options)
    assert_same_tables(fr.fit_groups(X, y, keys, weights=fr.Counts(n), **options), right)
    layers = X.reshape(60, 10, 2), y.reshape(60, 10)
    stacked = fr.fit_stacked(*layers, weights=fr.Counts(n.reshape(60, 10)), **options)
    assert_same_tables(stacked, right)


def test_min_rows_counts_a_groups_observations():
    counts = fr.Counts([3, 3, 1, 1])
    with pytest.warns(fr.FitStatusWarning):
        table = fr.fit_groups([0, 1, 0, 1], [1, 2, 3, 5], list("aabb"), weights=counts, min_rows=3)
    assert list(table.status) == ["ok", "too few rows"]
    assert_array_equal(table.n_samples, [6, 2])
    assert_allclose(table.stderr[0], 0, atol=1e-12)


@pytest.mark.parametrize("targets", [2, 20])
def test_each_target(targets):
    X, y, n = sample()
    rng = np.random.default_rng(2)
    Y = y[:, None] + rng.normal(size=(60, targets))
    Y[rng.random(Y.shape) < 0.2] = np.nan
    right = fr.fit_each(X.repeat(n, axis=0), Y.repeat(n, axis=0), missing="drop")
    assert_same_tables(fr.fit_each(X, Y, weights=fr.Counts(n), missing="drop"), right)


def test_windows_are_of_the_rows_as_given():
    X, y, n = sample(80, 2)
    n += 1
    table = fr.fit_rolling(X, y, 12, weights=fr.Counts(n))
    assert np.isnan(table.theta[:11]).all()
    for stop in (12, 47, 80):
        rows = np.arange(stop - 12, stop).repeat(n[stop - 12 : stop])
        right = sm.OLS(y[rows], sm.add_constant(X[rows])).fit()
        assert table.n_samples[stop - 1] == right.nobs
        assert_allclose(table.stderr[stop - 1], right.bse)
        assert_allclose(table.pvalues[stop - 1], right.pvalues)


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ([1, 2.5, 1, 1], "whole numbers, but row 1 has 2.5"),
        ([1, 1, -2, 1], "-2.0 in row 2"),
        ([1, 1, 1, np.nan], "nan in row 3"),
        ([1, 1, 1, np.inf], "inf in row 3"),
        ([1, 1, 1, 1e17], "over 2"),
        ([1, 1, 1], "has 3"),
    ],
)
def test_counts_that_are_not(counts, message):
    x, y = [0, 1, 2, 3], [1, 3, 5, 8]
    with pytest.raises(ValueError, match=message):
        fr.fit(x, y, weights=fr.Counts(counts))
    with pytest.raises(ValueError, match=message):
        fr.fit_groups(x, y, [0] * 4, weights=fr.Counts(counts))


def test_where_counts_have_no_meaning():
    X, y, n = sample()
    counts = fr.Counts(n)
    with pytest.raises(ValueError, match="which Counts do not have"):
        fr.fit(X, y, weights=counts).robust(X, y, "HAC", lags=2, weights=counts)
    with pytest.raises(ValueError, match="takes no Counts"):
        fr.fit_rolling(X, y, None, half_life=5, weights=counts)
    with pytest.raises(TypeError, match="only for weights"):
        fr.fit(X, counts)
    with pytest.raises(ValueError, match="names the column 'n', which X lacks"):
        fr.fit(X, y, weights=fr.Counts("n"))
    with pytest.raises(TypeError, match="for each row"):
        fr.Counts(3)
