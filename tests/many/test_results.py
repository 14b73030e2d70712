"""A table's tests and residuals."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm

import fastreg as fr
from tests.many.tables import few_and_many, kinds
from tests.problems import close

pytestmark = pytest.mark.filterwarnings("ignore::fastreg.FitStatusWarning")
ARRAYS = ["theta", "stderr", "tvalues", "pvalues", "r2", "sigma", "n_samples", "df_resid", "status"]


def problem(rows=20):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    return X, X @ [1, 0.3, 0] + rng.normal(size=rows), rng.uniform(1, 3, rows)


def single(*data, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return fr.fit(*data, **options)


def reloaded(fits, folder):
    fits.save(folder / "table.json")
    return fr.load(folder / "table.json")


@kinds
@few_and_many
def test_tests_match_statsmodels(kind, copies):
    X, y, weights = problem()
    fits = kind(X, y, copies, weights=weights)[0]
    expected = sm.WLS(y, sm.add_constant(X), weights).fit()
    close(fits.tvalues[-1], expected.tvalues)
    close(fits.pvalues[-1], expected.pvalues)
    assert fits.df_resid[-1] == expected.df_resid
    assert np.array_equal(np.isnan(fits.df_resid), fits.status == "too few rows")


@pytest.mark.pairwise
@pytest.mark.both_routes
@kinds
@few_and_many
@pytest.mark.parametrize("rows", [2, 4, 20])
@pytest.mark.parametrize("redundant", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"intercept": False}, {"collinear": "drop"}, {"l2": 2.0}, {"l1": 0.3}]
)
def test_tests_match_a_single_fit(kind, copies, rows, redundant, options):
    X, y, _ = problem(rows)
    if redundant:
        X[:, 2] = 2 * X[:, 1]
    fits = kind(X, y, copies, **options)[0]
    fit = single(X, y, **options)
    assert fits.df_resid[-1] == fit.df_resid
    close(fits.tvalues[-1], fit.tvalues)
    close(fits.pvalues[-1], fit.pvalues)


@pytest.mark.pairwise
@pytest.mark.both_routes
@kinds
@few_and_many
@pytest.mark.parametrize(("unit", "mix"), [(1e-200, 0), (1e200, 0), (1, 1e8)])
def test_a_fit_that_is_redone_forgets_its_first_rank(kind, copies, unit, mix):
    X, y, _ = problem()
    X[:, 2] = X[:, 2] * unit + X[:, 1] * mix
    assert kind(X, y, copies)[0].df_resid[-1] == 16


@pytest.mark.both_routes
def test_targets_under_constraints_have_their_own_freedom():
    X, y, _ = problem()
    Y = np.column_stack([y, y / 100])
    expected = [single(X, column, l1=0.1).df_resid for column in Y.T]
    assert fr.fit_each(X, Y, l1=0.1).df_resid.tolist() == expected


def test_many_targets_under_constraints_share_their_freedom():
    X, y, _ = problem()
    Y = np.column_stack([y, np.zeros((20, 149))])
    assert fr.fit_groups(X, Y, np.zeros(20), l1=0.1).df_resid[0] == single(X, Y, l1=0.1).df_resid


def of_each_kind(y, **options):
    """Each table, with its arguments for residuals."""
    X = problem(40)[0]
    by = np.arange(40) % 2
    stack = X.reshape(2, 20, 3), y.reshape(2, 20, *y.shape[1:])
    yield fr.fit_groups(X, y, by, **options), (X, y, by)
    yield fr.fit_stacked(*stack, **options), stack
    yield fr.fit_rolling(X, y, 10, min_rows=8, **options), (X, y)
    yield fr.fit_each(X, y.reshape(40, -1), **options), (X, y.reshape(40, -1))


@pytest.mark.parametrize("shape", [(40,), (40, 2)])
def test_residuals_and_files_of_each_kind(shape, tmp_path):
    y = np.random.default_rng(1).normal(size=shape)
    y[25] = np.nan
    for fits, (X, observed, *by) in of_each_kind(y, missing="drop"):
        expected = observed - fits.predict(X, *by)
        loaded = reloaded(fits, tmp_path)
        for copy in (fits, loaded, pickle.loads(pickle.dumps(loaded))):
            np.testing.assert_array_equal(copy.residuals(X, observed, *by), expected, strict=True)
            for name in [*ARRAYS, "keys"]:
                np.testing.assert_array_equal(getattr(copy, name), getattr(fits, name), strict=True)
            assert copy.to_frame().equals(fits.to_frame())


@pytest.mark.parametrize(("fault", "missing"), [(np.nan, "raise"), (np.inf, "drop")])
def test_residuals_refuse_bad_targets(fault, missing):
    for fits, (X, y, *by) in of_each_kind(problem(40)[1], missing=missing):
        spoilt = y.copy()
        spoilt.flat[3] = fault
        with pytest.raises(ValueError, match=r"y.* in row 3"):
            fits.residuals(X, spoilt, *by)
        with pytest.raises(ValueError, match="y"):
            fits.residuals(X, y[1:], *by)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_residuals_match_targets_by_name(frame):
    X, y, other = problem()
    fits = fr.fit_each(X, frame({"a": y, "b": other}))
    expected = np.column_stack([sm.OLS(t, sm.add_constant(X)).fit().resid for t in (y, other)])
    close(fits.residuals(X, frame({"b": other, "note": ["x"] * 20, "a": y})), expected)
    with pytest.raises(ValueError, match="lacks the targets"):
        fits.residuals(X, frame({"a": y, "c": other}))


def test_residuals_mind_the_index():
    X, y, _ = problem()
    data = pd.DataFrame({"x": X[:, 0], "key": np.arange(20) % 2})
    backwards = pd.Series(y)[::-1]
    with pytest.raises(ValueError, match="different pandas indexes"):
        fr.fit_groups(data, y, "key").residuals(data, backwards, "key")
    with pytest.raises(ValueError, match="y has the index"):
        fr.fit_rolling(data, y, 9).residuals(data.to_numpy(), backwards)


def test_unseen_keys_and_levels_can_predict_nan():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=24), "town": list("abc") * 8})
    y = rng.normal(size=24)
    by = np.repeat([1, 2], 12)
    new = X.assign(town=X.town.mask(X.index == 20, "z"))
    expand = fr.OneHot("town")
    groups = fr.fit_groups(X, y, by, expand=expand)
    windows = fr.fit_rolling(X, y, 9, expand=expand)
    targets = fr.fit_each(X, np.column_stack([y, -y]), expand=expand)
    for fits, keys in ((groups, by), (windows, None), (targets, None)):
        expected = fits.predict(X, keys)
        expected[20] = np.nan
        np.testing.assert_array_equal(fits.predict(new, keys, unseen="nan"), expected)
        with pytest.raises(ValueError, match="unseen level 'z' in row 20"):
            fits.predict(new, keys)

    assert np.isnan(groups.predict(X[:2], [3, 1], unseen="nan")).tolist() == [True, False]
    with pytest.raises(ValueError, match=r'not fitted.*unseen="nan"'):
        groups.predict(X[:2], [3, 1])
    with pytest.raises(ValueError, match="missing key"):
        groups.predict(X[:2], [np.nan, 1], unseen="nan")
    with pytest.raises(ValueError, match="unseen must be"):
        groups.predict(X, by, unseen="average")
