"""Fits that absorb effects, against explicit dummies and exact fractions."""

import signal
import warnings
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastreg as fr
from fastreg._effects import conjugate, equations, preconditioners
from tests.panels import (
    SHAPES,
    Dummies,
    chain,
    data_for,
    dummies,
    effects_of,
    exact_fit,
    independent_dummies,
    panel,
    random_panels,
    ring,
)


def check(fit, right):
    assert_allclose(fit.coef, right.coef, rtol=1e-10, atol=1e-12)
    assert_allclose(fit.intercept, right.intercept, rtol=1e-9, atol=1e-10)
    assert (fit.n_samples, fit.rank, fit.df_resid) == (right.count, right.rank, right.freedom)
    assert_allclose(fit.stderr[1:], right.stderr, rtol=1e-9)
    assert_allclose([fit.r2, fit.r2_within], [right.r2, right.r2_within], rtol=1e-9, atol=1e-12)


def small_panel(sets, seed=0):
    """Few enough rows and levels for fractions."""
    rng = np.random.default_rng(seed)
    keys = [rng.permutation(48) % size for size in (6, 4, 3)[:sets]]
    return *data_for(keys, rng, 2), keys, rng


def check_exactly(X, y, keys, weights=None, **options):
    fit = fr.fit(X, y, absorb=keys, weights=weights, **options)
    coef, squares = exact_fit(X, y, keys, weights)
    assert_allclose(fit.coef, coef, rtol=2e-10)
    assert_allclose(fit.sigma**2 * fit.df_resid, squares, rtol=1e-6)
    return fit


# The shapes of panels


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_equals_the_fit_with_dummies(shape, weighted):
    X, y, keys = panel(shape)
    rng = np.random.default_rng(1)
    weights = rng.lognormal(size=len(y)) * (rng.random(len(y)) > 0.1) if weighted else None
    right = Dummies(X, y, keys, weights)
    check(fr.fit(X, y, absorb=keys, weights=weights), right)
    check(fr.normal_equation(X, y, absorb=keys, weights=weights, precision="extended"), right)


@settings(max_examples=40)
@given(random_panels())
def test_random_panels_in_any_order(drawn):
    X, y, keys, weights = drawn
    right = Dummies(X, y, keys, weights)
    check(fr.fit(X, y, absorb=keys, weights=weights), right)
    order = np.argsort(keys[-1])
    weights = None if weights is None else weights[order]
    check(fr.fit(X[order], y[order], absorb=np.transpose(keys)[order], weights=weights), right)


@pytest.mark.parametrize("shape", ["one", "disconnected", "nested", "duplicated", "cascade"])
def test_agrees_with_statsmodels(shape):
    X, y, keys = panel(shape)
    right = sm.OLS(y, np.hstack([X, independent_dummies(keys)])).fit()
    fit = fr.fit(X, y, absorb=keys)
    assert fit.df_resid == right.df_resid
    assert_allclose(fit.conf_int()[1:], right.conf_int()[:3], rtol=1e-9)
    assert_allclose(fit.pvalues[1:], right.pvalues[:3], rtol=1e-7)
    assert_allclose(fit.cov[1:, 1:], right.cov_params()[:3, :3], rtol=1e-8)
    assert_allclose(fit.cost, right.ssr / (2 * len(y)), rtol=1e-10)


def test_a_cascade_of_singletons_is_not_counted():
    X, y, keys = panel("cascade")
    fit = fr.fit(X, y, absorb=keys)
    assert fit.n_samples == 180
    assert_allclose(fit.residuals(X, y, keys)[180:], 0, atol=1e-9)


@pytest.mark.parametrize("keys", [[np.arange(8)], [np.arange(8) // 2, np.arange(1, 9) // 2]])
def test_only_singletons_are_refused(keys):
    with pytest.raises(ValueError, match=r"fit every row exactly.*coarser"):
        fr.fit(np.arange(8.0) ** 2, np.arange(8.0), absorb=keys)


def test_no_freedom_gives_no_errors():
    fit = fr.fit([1, 2, 4, 8], [1, 5, 2, 3], absorb=[[0, 0, 1, 1], [0, 1, 0, 1]])
    assert_allclose(fit.coef, [-1])
    assert fit.df_resid == 0
    assert np.isnan(fit.stderr).all()


def test_sets_with_more_levels_than_there_are_rows_leave_their_true_freedom():
    rng = np.random.default_rng(0)
    pairs = np.arange(40) // 2
    keys = [pairs % 2, pairs % 3, pairs, pairs, pairs]
    X, y = data_for(keys, rng)
    fit = fr.fit(X, y, absorb=keys)
    assert_allclose(fit.coef, Dummies(X, y, keys).coef, rtol=1e-10)
    assert fit.df_resid == 40 - 20 - 3


# Keys

DAY = np.datetime64("2020-01-01")
KINDS = {
    "list": lambda k: k.tolist(),
    "text": lambda k: np.array([f"firm é{i}" for i in k]),
    "list of text": lambda k: [f"0{i}" for i in k],
    "bytes": lambda k: k.astype("S"),
    "negative": lambda k: (k * 12 - 120).astype(np.int8),
    "sparse": lambda k: (k - 10) * 2**59 + 1,
    "neighbours": lambda k: k + (2**63 - 20),
    "unsigned": lambda k: np.uint64(2**64 - 1) - k.astype(np.uint64),
    "sparse unsigned": lambda k: k.astype(np.uint64) * np.uint64(2**59 + 2**58),
    "beyond 64 bits": lambda k: [2**70 + int(i) for i in k],
    "swapped bytes": lambda k: k.astype(">i4"),
    "strided": lambda k: np.repeat(k[::-1], 2)[::-2],
    "floats": lambda k: k / 10,
    "infinite": lambda k: np.where(k == 3, np.inf, k),
    "float32": lambda k: (k / 10).astype(np.float32),
    "signed zeros": lambda k: np.where(k == 0, np.resize([0.0, -0.0], len(k)), k),
    "days": lambda k: DAY + k,
    "nanoseconds": lambda k: DAY + k.astype("m8[ns]"),
    "durations": lambda k: k.astype("m8[h]"),
    "dates": lambda k: [date(2020, 1, 1) + timedelta(int(i)) for i in k],
    "decimals": lambda k: [Decimal(int(i)) / 4 for i in k],
    "pandas text": lambda k: pd.Series(k).astype(str),
    "pandas categories": lambda k: pd.Series(pd.Categorical(k, np.arange(40)[::-1])),
    "pandas nullable": lambda k: pd.Series(k + 2**60, dtype="Int64"),
    "pandas zoned": lambda k: pd.Series(DAY + k.astype("m8[s]")).dt.tz_localize("Asia/Tokyo"),
    "pandas periods": lambda k: pd.Series(DAY + k.astype("m8[D]")).dt.to_period("D"),
    "pandas intervals": lambda k: pd.Series(pd.cut(k, np.arange(-1, 30))),
    "pandas index": lambda k: pd.Index(k),
    "polars text": lambda k: pl.Series(k).cast(pl.String),
    "polars categories": lambda k: pl.Series(k).cast(pl.String).cast(pl.Categorical),
    "polars dates": lambda k: pl.Series(DAY + k),
    "arrow chunks": lambda k: pa.chunked_array([k[:50], k[50:]]),
    "arrow dictionary": lambda k: pa.array(k.astype(str)).dictionary_encode(),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_key(kind, tmp_path):
    X, y, (codes,) = panel("one")
    right = Dummies(X, y, [codes])
    fit = fr.fit(X, y, absorb=KINDS[kind](codes))
    check(fit, right)
    fit.save(tmp_path / "fit.json")
    for model in (fit, fr.load(tmp_path / "fit.json")):
        residuals = model.residuals(X[:60], y[:60], KINDS[kind](codes[:60]))
        assert_allclose(residuals, right.weighted_residuals[:60], atol=1e-10)
        (effects,) = model.effects.values()
        assert_array_equal([effects[level] for level in effects], effects.estimates)
        assert len(effects.to_frame()) == 20


def test_boolean_keys():
    X, y, (workers, years) = panel("balanced")
    keys = [workers, years > 3]
    check(fr.fit(X, y, absorb=keys), Dummies(X, y, keys))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_named_keys_are_not_features(frame):
    X, y, keys = panel("three")
    columns = {"firm": keys[0].astype(str), "a": X[:, 0], "worker": keys[1], "b": X[:, 1]}
    data = frame(columns | {"c": X[:, 2]})
    fit = fr.fit(data, y, absorb=["firm", "worker", keys[2]])
    assert fit.names[1:] == ("a", "b", "c")
    check(fit, Dummies(X, y, keys))
    apart = frame({"firm": columns["firm"], "worker": keys[1]})
    check(fr.fit(X, y, absorb=apart), Dummies(X, y, keys[:2]))


GAPS = {
    "nan": lambda k, gaps: np.where(gaps, np.nan, k),
    "none": lambda k, gaps: np.where(gaps, None, k.astype(str)).tolist(),
    "nat": lambda k, gaps: np.where(gaps, np.datetime64("NaT", "D"), DAY + k),
    "masked": lambda k, gaps: np.ma.array(k, mask=gaps),
    "pandas": lambda k, gaps: pd.Series(k, dtype="Int64").mask(gaps),
    "categories": lambda k, gaps: pd.Series(k).astype("category").mask(gaps),
    "polars": lambda k, gaps: pl.Series(pa.array(k, mask=gaps)),
    "arrow": lambda k, gaps: pa.array(k.astype(str), mask=gaps),
}


@pytest.mark.parametrize("kind", GAPS)
def test_missing_keys_are_refused_or_dropped(kind):
    X, y, (workers, years) = panel("balanced")
    gaps = np.arange(len(y)) % 13 == 4
    keys = [workers, GAPS[kind](years, gaps)]
    with pytest.raises(ValueError, match=r'missing key in row 4\b.*missing="drop"'):
        fr.fit(X, y, absorb=keys)
    right = Dummies(X, y, [workers, years], 1.0 * ~gaps)
    check(fr.fit(X, y, absorb=keys, weights=~gaps), right)
    fit = fr.fit(X, y, absorb=keys, missing="drop")
    check(fit, right)
    assert_array_equal(np.isnan(fit.predict(X, absorb=keys)), gaps)
    robust = fit.robust(X, y, "cluster", by=keys[1], absorb=keys)
    assert_allclose(robust.cov[1:, 1:], right.clustered(years)[0], rtol=1e-8)


def test_dropped_rows_take_their_levels_and_leave_singletons():
    X, y, keys = panel("balanced")
    weights = np.random.default_rng(0).uniform(1, 2, len(y))
    kept = np.arange(len(y)) > 10
    right = Dummies(X, y, keys, weights * kept)
    X[:6, 1] = np.nan
    y[6:9] = np.nan
    weights[9:11] = np.nan
    fit = fr.fit(X, y, absorb=keys, weights=weights, missing="drop")
    assert_allclose(fit.coef, right.coef, rtol=1e-10)
    assert (fit.n_samples, len(fit.effects["key1"])) == (168, 29)
    robust = fit.robust(X, y, "HC1", absorb=keys, weights=weights)
    assert_allclose(robust.cov[1:, 1:], right.heteroskedastic("HC1"), rtol=1e-8)


@pytest.mark.parametrize(
    ("absorb", "message"),
    [
        ("frim", "no column 'frim'.*firm"),
        (np.arange(5), "rows"),
        ([np.arange(6) % 2, np.arange(5)], "absorb"),
        ([], "absorb"),
        (["x", "firm"], "no columns left for features"),
        (pd.Series([0, 1] * 3, index=np.arange(6)[::-1]), "index"),
        ([1, "a"] * 3, "one type"),
    ],
)
def test_bad_keys_are_named(absorb, message):
    X = pd.DataFrame({"x": np.arange(6.0) ** 2, "firm": [0, 1] * 3})
    with pytest.raises((ValueError, TypeError), match=message):
        fr.fit(X, np.arange(6.0), absorb=absorb)


def test_bad_values_are_named():
    X, y, keys = panel("balanced")
    with pytest.raises(ValueError, match=r"missing|no rows"):
        fr.fit(X, y, absorb=np.full(len(y), np.nan), missing="drop")
    with pytest.raises(ValueError, match=r"weights.*negative|negative.*weight"):
        fr.fit(X, y, absorb=keys, weights=np.arange(len(y)) - 1)
    X[7, 1] = np.nan
    with pytest.raises(ValueError, match="row 7"):
        fr.fit(X, y, absorb=keys)


def test_too_many_categories_point_to_absorb():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=14_000), "id": np.arange(14_000) // 2})
    y = rng.normal(size=14_000)
    with pytest.raises(fr.SizeError, match="absorb="):
        fr.fit(data, y, expand=fr.OneHot("id"))
    steps = np.diff(data["x"])[::2]
    slope = steps @ np.diff(y)[::2] / (steps @ steps)
    assert_allclose(fr.fit(data, y, absorb="id").coef, [slope], rtol=1e-10)


# Options


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("l2", [7.0, np.array([0.0, 30.0, 2.0])])
@pytest.mark.parametrize("shape", ["one with singletons", "three"])
def test_ridge_spares_the_effects(shape, l2, standardize):
    X, y, keys = panel(shape)
    weights = np.random.default_rng(0).uniform(1, 5, len(y))
    variances = np.cov(X.T, aweights=weights, ddof=0).diagonal() if standardize else 1.0
    right = Dummies(X, y, keys, weights, l2 * variances)
    fit = fr.fit(X, y, absorb=keys, weights=weights, l2=l2, standardize=standardize)
    assert_allclose(fit.theta, [right.intercept, *right.coef], rtol=1e-10)
    assert_allclose(fit.residuals(X, y, keys) * weights**0.5, right.weighted_residuals, atol=1e-9)
    assert np.isnan(fit.stderr).all()


@pytest.mark.parametrize("penalty", [{"l2": 20.0}, {"l1": 0.05}])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_standardised_penalties_ignore_units(unit, penalty):
    X, y, keys = panel("balanced")
    units = np.array([unit, 1, 1])
    right = fr.fit(X, y, absorb=keys, standardize=True, **penalty)
    fit = fr.fit(X * units, y, absorb=keys, standardize=True, **penalty)
    assert_allclose(fit.coef * units, right.coef, rtol=1e-10)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_an_elastic_net_refuses_units_that_it_cannot_standardise(unit):
    X, y, keys = panel("balanced")
    with pytest.raises(ValueError, match="Rescale"):
        fr.fit(X * unit, y, absorb=keys, standardize=True, l1=0.1, l2=1)


@pytest.mark.parametrize("standardize", [False, True])
def test_lasso_meets_its_conditions(standardize):
    X, y, keys = panel("three with singletons", features=6)
    right = Dummies(X, y, keys)
    fit = fr.fit(X, y, absorb=keys, l1=0.1, standardize=standardize)
    pulls = right.within_X.T @ (right.within_y - right.within_X @ fit.coef) / len(y)
    pulls /= X.std(axis=0) if standardize else 1.0
    active = fit.coef != 0
    assert 0 < active.sum() < 6
    assert_allclose(pulls[active], 0.1 * np.sign(fit.coef[active]), rtol=1e-9)
    assert (np.abs(pulls[~active]) <= 0.1).all()
    assert fit.l1 == 0.1


def test_bounds_and_sums():
    X, y, keys = panel("disconnected")
    fit = fr.fit(X, y, absorb=keys, bounds={"x1": (None, 0.6)})
    right = Dummies(X[:, 1:], y - 0.6 * X[:, 0], keys)
    assert_allclose(fit.coef, [0.6, *right.coef], rtol=1e-10)
    assert_allclose(fit.residuals(X, y, keys), right.weighted_residuals, atol=1e-9)
    free = Dummies(X[:, 1:] - X[:, :1], y - X[:, 0], keys).coef
    assert_allclose(fr.fit(X, y, absorb=keys, sum_to=1).coef, [1 - free.sum(), *free], rtol=1e-9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("levels", [3, 20])
def test_terms(levels, intercept):
    X, y, keys = panel("three")
    kind = np.random.default_rng(5).integers(levels, size=len(y))
    data = pd.DataFrame({"worker": keys[1], "a": X[:, 0], "kind": kind, "firm": keys[0]})
    expand = [fr.Polynomial(2, columns="a"), fr.OneHot("kind")]
    fit = fr.fit(data, y, absorb=["firm", "worker"], expand=expand, intercept=intercept)
    terms = np.column_stack([X[:, 0], X[:, 0] ** 2, dummies([kind])[:, 1:]])
    right = Dummies(terms, y, keys[:2])
    assert_allclose(np.sort(fit.coef), np.sort(right.coef), rtol=1e-9)
    assert_allclose(fit.residuals(data, y), right.weighted_residuals, atol=1e-9)
    errors = fit.robust(data, y, "cluster", by="firm").stderr[int(intercept) :]
    assert_allclose(np.sort(errors**2), np.sort(right.clustered(keys[0])[0].diagonal()), rtol=1e-8)


@pytest.mark.parametrize("targets", [1, 3, 100])
@pytest.mark.parametrize("shape", ["one with singletons", "three with singletons"])
def test_several_targets(shape, targets):
    X, y, keys = panel(shape)
    Y = y[:, None] + np.random.default_rng(3).normal(size=(len(y), targets))
    fit = fr.fit(X, Y, absorb=keys)
    residuals = fit.residuals(X, Y, keys)
    robust = fit.robust(X, Y, "cluster", by=keys[0], absorb=keys)
    for t in {0, targets - 1}:
        right = Dummies(X, Y[:, t], keys)
        assert_allclose(fit.theta[:, t], [right.intercept, *right.coef], rtol=1e-9)
        assert_allclose(fit.stderr[1:, t], right.stderr, rtol=1e-9)
        assert_allclose([fit.r2[t], fit.r2_within[t]], [right.r2, right.r2_within], rtol=1e-9)
        assert_allclose(residuals[:, t], right.weighted_residuals, atol=1e-9)
        assert_allclose(robust.cov[t, 1:, 1:], right.clustered(keys[0])[0], rtol=1e-8)


@pytest.mark.parametrize("shape", ["one", "disconnected"])
def test_without_an_intercept_the_effects_hold_the_level(shape):
    X, y, keys = panel(shape)
    right = Dummies(X, y, keys)
    fit = fr.fit(X, y, absorb=keys, intercept=False)
    assert_allclose([fit.theta, fit.stderr], [right.coef, right.stderr], rtol=1e-9)
    assert_allclose(fit.r2, right.r2)
    assert_allclose(fit.residuals(X, y, keys), right.weighted_residuals, atol=1e-9)
    pairs = zip(fit.effects.values(), keys, strict=True)
    levels = sum(np.array([effects[level] for level in key]) for effects, key in pairs)
    assert_allclose(X @ fit.coef + levels, fit.predict(X, absorb=keys), atol=1e-9)


@pytest.mark.parametrize(
    "container", [sparse.csr_array, sparse.csc_matrix, np.asfortranarray, np.float32, np.int16]
)
def test_containers_of_features(container):
    X, y, keys = panel("three with singletons")
    X = np.rint(X * 3) * (np.random.default_rng(0).random(X.shape) < 0.3)
    right = Dummies(X, y, keys)
    fit = fr.fit(container(X), y, absorb=keys)
    check(fit, right)
    assert_allclose(fit.residuals(container(X), y, keys), right.weighted_residuals, atol=1e-9)
    robust = fit.robust(container(X), y, "cluster", by=keys[1], absorb=keys)
    assert_allclose(robust.cov[1:, 1:], right.clustered(keys[1])[0], rtol=1e-8)


def test_many_features():
    rng = np.random.default_rng(0)
    keys = [rng.integers(size, size=400) for size in (20, 5)]
    X, y = data_for(keys, rng, 70)
    check(fr.fit(X, y, absorb=keys), Dummies(X, y, keys))


# What the effects explain


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e12])
@pytest.mark.parametrize("shape", ["one", "chain", "disconnected", "four"])
def test_a_feature_that_the_effects_explain(shape, unit):
    X, y, keys = panel(shape)
    explained = (effects_of(keys, np.random.default_rng(1)) + 5) * unit
    wider = np.hstack([explained, X])
    with pytest.warns(fr.CollinearityWarning, match="absorb 'x1'") as told:
        fit = fr.fit(wider, y, absorb=keys)
    assert len(told) == 1
    right = Dummies(X, y, keys)
    assert_allclose(fit.theta, [right.intercept, 0, *right.coef], rtol=1e-9)
    assert_allclose(fit.stderr[1:], [np.nan, *right.stderr], rtol=1e-9)
    assert fit.df_resid == right.freedom
    assert_allclose(y - fit.predict(wider, absorb=keys), right.weighted_residuals, atol=1e-9)
    robust = fit.robust(wider, y, "HC1", absorb=keys)
    assert_allclose(robust.cov[2:, 2:], right.heteroskedastic("HC1"), rtol=1e-8)
    with pytest.raises(fr.CollinearityError, match="absorb 'x1'"):
        fr.fit(wider, y, absorb=keys, collinear="raise")


@pytest.mark.parametrize("options", [{}, {"l2": 1.0}, {"l1": 0.1}, {"collinear": "drop"}])
def test_every_feature_explained(options):
    _, y, keys = panel("balanced")
    X = np.column_stack([keys[0] / 7, np.full(len(y), 0.1), keys[0] - keys[1]])
    with pytest.warns(fr.CollinearityWarning, match="absorb 'x1', 'x2'.* 'x3'") as told:
        fit = fr.fit(X, y, absorb=keys, **options)
    assert len(told) == 1
    assert_array_equal(fit.coef, 0)
    assert_allclose(fit.predict(X, absorb=keys), sm.OLS(y, dummies(keys)[:, 1:]).fit().fittedvalues)
    assert "Absorbed" in fit.summary()


def test_an_explained_feature_keeps_to_its_bounds():
    X, y, keys = panel("balanced")
    right = Dummies(X[:, 1:], y, keys)
    X[:, 0] = keys[0] / 7
    with pytest.warns(fr.CollinearityWarning, match="absorb 'x1'") as told:
        fit = fr.fit(X, y, absorb=keys, bounds={"x1": (2, 3)})
    assert "slope 0" not in str(told[0].message)
    assert 2 <= fit.coef[0] <= 3
    assert_allclose(fit.residuals(X, y, keys), right.weighted_residuals, atol=1e-9)


@pytest.mark.parametrize("collinear", ["min_norm", "drop"])
@pytest.mark.parametrize("size", [1.0, 1e6])
@pytest.mark.parametrize("shape", ["one", "chain", "three"])
def test_features_that_the_effects_explain_jointly(shape, size, collinear):
    X, y, keys = panel(shape)
    right = Dummies(X, y, keys)
    wider = np.hstack([X, X[:, :1] + size * effects_of(keys, np.random.default_rng(1))])
    with pytest.warns(fr.CollinearityWarning, match="'x1'.*'x4' are redundant") as told:
        fit = fr.fit(wider, y, absorb=keys, collinear=collinear)
    assert len(told) == 1
    assert_allclose([fit.coef[0] + fit.coef[3], *fit.coef[1:3]], right.coef, rtol=1e-8)
    assert_allclose(fit.stderr[2:4], right.stderr[1:], rtol=1e-8)
    assert fit.df_resid == right.freedom
    assert_allclose(y - fit.predict(wider, absorb=keys), right.weighted_residuals, atol=1e-8 * size)


@pytest.mark.parametrize("shape", ["one", "chain", "three"])
def test_targets_that_are_fitted_exactly(shape):
    X, _, keys = panel(shape)
    effects = effects_of(keys, np.random.default_rng(1))[:, 0]
    Y = np.column_stack([effects + X @ [1, -2, 3], effects, np.full(len(X), 0.1)])
    fit = fr.fit(X, Y, absorb=keys)
    assert_allclose(fit.coef.T, [[1, -2, 3], [0, 0, 0], [0, 0, 0]], atol=1e-12)
    assert_allclose(fit.sigma, 0, atol=1e-13)
    assert_allclose(fit.r2, [1, 1, np.nan])
    assert_allclose(fit.predict(X, absorb=keys), Y, atol=1e-9)
    assert_allclose(fit.robust(X, Y, "HC1", absorb=keys).stderr, 0, atol=1e-9)
    assert_allclose(fit.robust(X, Y, "cluster", by=keys[0], absorb=keys).stderr[1:], 0, atol=1e-9)


# Hard numbers


@pytest.mark.parametrize("size", [1e4, 1e9])
@pytest.mark.parametrize("sets", [1, 2, 3])
def test_effects_far_larger_than_what_they_leave(sets, size):
    X, y, keys, rng = small_panel(sets)
    check_exactly(X + size * effects_of(keys, rng, 2), y, keys)
    check_exactly(X, y + size * effects_of(keys, rng)[:, 0], keys)


@pytest.mark.parametrize("sets", [1, 2])
def test_timestamps(sets):
    X, y, keys, _ = small_panel(sets)
    X[:, 0] = 1.7e9 + 86400 * keys[0] + X[:, 0]
    check_exactly(X, y + 1.7e9, keys)


@pytest.mark.parametrize("gap", [1e-3, 1e-6, 1e-9])
@pytest.mark.parametrize("sets", [1, 3])
def test_nearly_collinear_features(sets, gap):
    X, y, keys, rng = small_panel(sets)
    X[:, 1] = X[:, 0] + gap * X[:, 1] + effects_of(keys, rng)[:, 0]
    check_exactly(X, y, keys)


@pytest.mark.parametrize("sets", [1, 3])
def test_little_noise(sets):
    X, _, keys, rng = small_panel(sets)
    y = X @ [1, 2] + effects_of(keys, rng)[:, 0] + 1e-10 * rng.normal(size=len(X))
    check_exactly(X, y, keys)


@pytest.mark.parametrize("by_level", [False, True])
@pytest.mark.parametrize("decades", [4, 8])
@pytest.mark.parametrize("sets", [1, 2, 3])
def test_weights_of_a_wide_range(sets, decades, by_level):
    X, y, keys, rng = small_panel(sets)
    weights = 10 ** rng.uniform(-decades, decades, len(y))
    if by_level:
        weights = weights[keys[-1]]
    fit = check_exactly(X, y, keys, weights)
    # However light a level is, its own effect leaves its rows' residuals no mean.
    shares = dummies(keys) * weights[:, None]
    assert_allclose(fit.residuals(X, y, keys) @ shares / shares.sum(axis=0), 0, atol=1e-6)


def test_uneven_weights_with_columns_that_the_effects_explain():
    X, _, keys = panel("three")
    rng = np.random.default_rng(0)
    effects = effects_of(keys, rng, 2)
    Y = np.column_stack([effects[:, 0], X.sum(axis=1), np.full(len(X), 0.1)])
    X = np.column_stack([X, effects[:, 1], np.full(len(X), 0.3)])
    with pytest.warns(fr.CollinearityWarning, match="absorb 'x4'.* 'x5'") as told:
        fit = fr.fit(X, Y, absorb=keys, weights=10 ** rng.uniform(-4, 4, len(X)))
    assert len(told) == 1
    assert_allclose(fit.predict(X, absorb=keys), Y, atol=1e-9)


@pytest.mark.one_route
@pytest.mark.parametrize("sets", [2, 3])
@pytest.mark.parametrize("decades", [4, 6, 8])
def test_light_rows_that_link_heavy_ones_are_fitted_or_told(decades, sets):
    rng = np.random.default_rng(0)
    workers, firms = chain(rng)
    keys = [workers, firms, workers // 3][:sets]
    X, y = data_for(keys, rng)
    weights = 10 ** rng.uniform(-decades, decades, len(y))
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        fit = fr.fit(X, y, absorb=keys, weights=weights)
    # Along a chain, the effects can fit the mean of each pair of rows, and no more.
    pairs = (y - X @ fit.coef).reshape(-1, 2)
    means = np.average(pairs, axis=1, weights=weights.reshape(-1, 2))
    errors = np.abs(y - fit.predict(X, absorb=keys) - (pairs - means[:, None]).ravel())
    assert decades > 6 if told else errors.max() < 1e-6


@pytest.mark.parametrize("size", [1e8, 1e16])
@pytest.mark.parametrize("column", [0, -1])
def test_a_wild_singleton_changes_no_slope(column, size):
    X, y, keys = panel("cascade")
    right = Dummies(X, y, keys)
    data = np.column_stack([X, y])
    data[-1, column] = size
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        fit = fr.fit(data[:, :-1], data[:, -1], absorb=keys)
    assert_allclose(fit.coef, right.coef, rtol=1e-10)
    assert_allclose(fit.stderr[1:], right.stderr, rtol=1e-8)
    assert len(told) == (size > 1e14)
    if told:  # the cure that it names
        rest = {"absorb": keys, "weights": np.abs(data).max(axis=1) < size}
        robust = fit.robust(data[:, :-1], data[:, -1], "HC1", **rest)
        assert_allclose(robust.cov[1:, 1:], right.heteroskedastic("HC1"), rtol=1e-8)


@pytest.mark.parametrize(
    ("x_unit", "y_unit", "weight"),
    [(1e-6, 1, 1), (1e-200, 1e-150, 1), (1e200, 1e150, 1), (1, 1, 1e-200), (1e100, 1, 1e200)],
)
@pytest.mark.parametrize("shape", ["one with singletons", "three with singletons"])
def test_units_never_matter(shape, x_unit, y_unit, weight):
    X, y, keys = panel(shape)
    right = Dummies(X, y, keys)
    units = np.array([x_unit, 1, 1])
    X = X * units
    y = y * y_unit
    weights = None if weight == 1 else np.full(len(y), weight)
    fit = fr.fit(X, y, absorb=keys, weights=weights)
    assert_allclose(fit.coef * units / y_unit, right.coef, rtol=1e-10)
    assert_allclose(fit.stderr[1:] * units / y_unit, right.stderr, rtol=1e-9)
    assert_allclose([fit.r2, fit.r2_within], [right.r2, right.r2_within], rtol=1e-9)
    assert_allclose((y - fit.predict(X, absorb=keys)) / y_unit, right.weighted_residuals, atol=1e-9)
    robust = fit.robust(X, y, "cluster", by=keys[0] % 9, absorb=keys, weights=weights)
    variances = right.clustered(keys[0] % 9)[0].diagonal()
    assert_allclose((robust.stderr[1:] * units / y_unit) ** 2, variances, rtol=1e-8)


# Panels that few rows link


def three_large_sets(rng):
    row = np.arange(900)
    return [row // 4, (row + 2) // 6, (row + rng.integers(4, size=900)) // 7]


def broken_chain(rng):
    workers, firms = chain(rng, 150)
    return [workers, firms + workers // 50]


@pytest.mark.one_route
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("make", "stage"),
    [
        (lambda rng: chain(rng, 150), "by_set"),
        (broken_chain, "by_set"),
        (lambda rng: ring(rng, 160, 133), "by_set"),
        (three_large_sets, "by_pair"),
    ],
    ids=["chain", "broken chain", "ring", "three large sets"],
)
def test_the_stronger_preconditioners(make, stage, weighted, monkeypatch):
    reached = []

    def stages(*arguments):
        for each in preconditioners.stages(*arguments):
            reached.append(each.precondition.__name__)
            yield each

    monkeypatch.setattr(equations, "stages", stages)
    monkeypatch.setattr(preconditioners, "_CHEAP_ROWS", 0)
    monkeypatch.setattr(preconditioners, "_PATIENCE", 2)
    monkeypatch.setattr(preconditioners, "_EDGE_COST", 0)
    rng = np.random.default_rng(0)
    keys = make(rng)
    X, y = data_for(keys, rng)
    weights = rng.lognormal(size=len(y)) if weighted else np.ones(len(y))
    right = Dummies(X, y, keys, weights)
    for precision in ("auto", "extended"):
        fit = fr.fit(X, y, absorb=keys, weights=weights, precision=precision)
        assert reached[-1] == stage
        assert_allclose(fit.coef, right.coef, rtol=1e-10)
        residuals = y - fit.predict(X, absorb=keys)
        assert_allclose(residuals * weights**0.5, right.weighted_residuals, atol=1e-8)


@pytest.mark.one_route
def test_a_long_chain():
    """Each pair of rows has a worker and a firm to itself, in effect, so differences suffice."""
    rng = np.random.default_rng(0)
    keys = chain(rng, 10_000)
    X, y = data_for(keys, rng)
    right = np.linalg.lstsq(X[1::2] - X[::2], y[1::2] - y[::2], rcond=None)[0]
    assert_allclose(fr.fit(X, y, absorb=keys).coef, right, rtol=1e-10)
    wider = np.hstack([X, effects_of(keys, rng)])
    with pytest.warns(fr.CollinearityWarning, match="absorb 'x4'"):
        assert_allclose(fr.fit(wider, y, absorb=keys).coef, [*right, 0], rtol=1e-10)


def test_a_solve_that_runs_out_of_steps_is_told(monkeypatch):
    monkeypatch.setattr("fastreg._effects.conjugate.MOST_STEPS", 3)
    X, y, keys = panel("chain")
    with pytest.warns(fr.AccuracyWarning, match="under ten digits"):
        fr.fit(X, y, absorb=keys)


@pytest.mark.one_route
def test_the_same_bits_on_any_number_of_threads():
    rng = np.random.default_rng(0)
    keys = [rng.integers(size, size=120_000) for size in (30_000, 900, 10)]
    X, y = data_for(keys, rng)

    def results(threads):
        previous = fr.set_threads(threads)
        try:
            fit = fr.fit(X, y, absorb=keys)
            robust = fit.robust(X, y, "cluster", by=keys[:2], absorb=keys)
            return np.concatenate([fit.theta, robust.stderr, fit.predict(X, absorb=keys)])
        finally:
            fr.set_threads(previous)

    assert_array_equal(results(1), results(3))


@pytest.mark.one_route
def test_ctrl_c_stops_the_solve_at_its_next_step_and_spoils_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50_000, 2)), rng.normal(size=50_000)
    keys = [np.arange(50_000) // 4, rng.integers(5000, size=50_000)]
    right = fr.fit(X, y, absorb=keys).theta
    dots = conjugate._dots
    calls = []

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 6:
            signal.raise_signal(signal.SIGINT)
        return dots(*arguments)

    monkeypatch.setattr(conjugate, "_dots", interrupted)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            fr.fit(X, y, absorb=keys)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(calls) == 6
    assert_array_equal(fr.fit(X, y, absorb=keys).theta, right)
