"""Figures, tests, diagnostics and comparisons of a fit, against statsmodels."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score
from statsmodels.stats.outliers_influence import OLSInfluence, variance_inflation_factor

import fastreg as fr
from tests import reference
from tests.problems import close, noting_warnings, problem, some_weights

FILES = Path(__file__).parents[1] / "files"
FIGURES = {
    "adjusted_r2": "rsquared_adj",
    "aic": "aic",
    "bic": "bic",
    "log_likelihood": "llf",
    "fvalue": "fvalue",
    "f_pvalue": "f_pvalue",
}


def quietly(function, *args, **options):
    return noting_warnings(function, *args, **options)[0]


def same_test(found, expected):
    assert_allclose(found[:2], [np.squeeze(expected.statistic), expected.pvalue], rtol=1e-7)


def same_influence(found, expected, rows=slice(None)):
    close(found.leverage[rows], expected.hat_matrix_diag)
    close(found.studentized[rows], expected.resid_studentized_external)
    close(found.studentized_internal[rows], expected.resid_studentized_internal)
    close(found.cooks_distance[rows], expected.cooks_distance[0])


def towns(m=60):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=m), "town": np.resize(list("ABCD"), m)})
    return X, X["size"] + (X["town"] == "B") + rng.normal(size=m)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("kind", ["nonrobust", "HC1", "cluster"])
@pytest.mark.parametrize("use_t", [True, False])
def test_figures_and_tests(intercept, weighted, kind, use_t, tmp_path):
    X, y = problem(70, 3)
    weights = some_weights(70) if weighted else np.ones(70)
    kept = weights > 0
    model = sm.WLS(y[kept], reference.with_ones(X, intercept)[kept], weights[kept])
    fit = fr.fit(X, y, weights=weights, intercept=intercept)
    expected = model.fit()
    if kind != "nonrobust":
        by = np.arange(70) % 13 if kind == "cluster" else None
        fit = fit.robust(X, y, kind, by=by, weights=weights, use_t=use_t)
        groups = {"groups": by[kept]} if kind == "cluster" else None
        expected = model.fit(cov_type=kind, cov_kwds=groups, use_t=use_t)
    fit.save(tmp_path / "fit.json")
    fit = fr.load(tmp_path / "fit.json")
    for ours, theirs in FIGURES.items():
        assert_allclose(getattr(fit, ours), getattr(expected, theirs), rtol=1e-7)
    close(fit.to_frame(0.9)[["lower", "upper"]].to_numpy(), expected.conf_int(0.1))
    eye = np.eye(len(fit.theta))
    same_test(fit.test(["x1", "x3"]), expected.wald_test(eye[[-3, -1]], scalar=True))
    same_test(fit.test({"x3": 0.5}), expected.wald_test((eye[-1:], [0.5]), scalar=True))
    R = np.random.default_rng(0).normal(size=(2, len(eye)))
    q = R @ fit.theta + 0.2
    same_test(fit.test(R, q), expected.wald_test((R, q), scalar=True))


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


@pytest.mark.parametrize("collinear", ["min_norm", "drop"])
def test_redundant_features(collinear):
    X, y = problem(50, 3)
    wide = np.column_stack([X, 2 * X[:, 0] + 5])
    fit = quietly(fr.fit, wide, y, collinear=collinear)
    plain = fr.fit(X, y)
    for name in FIGURES:
        close(getattr(fit, name), getattr(plain, name))
        close(getattr(fit.robust(wide, y), name), getattr(plain.robust(X, y), name))
    close(fit.test([0, 1, 0, 0, 2]).statistic, plain.test("x1").statistic)
    close(fit.test([1, 0, 0, 0, 5]).statistic, plain.test("intercept").statistic)
    close(fit.test("x2").statistic, plain.test("x2").statistic)
    with pytest.warns(fr.CollinearityWarning, match="'x4'"):
        assert np.isnan(fit.test(["x2", "x4"]).pvalue)
    close(fit.vif[1:3], plain.vif[1:])
    assert fit.vif[3] == np.inf
    close(fit.influence(wide, y).cooks_distance, plain.influence(X, y).cooks_distance)
    assert "'x4' are NaN: redundant" in fit.summary()


def test_too_few_clusters_are_told():
    X, y = problem(60, 4)
    fit = fr.fit(X, y).robust(X, y, "cluster", by=np.arange(60) % 3)
    with pytest.warns(fr.AccuracyWarning, match="more restrictions"):
        assert np.isnan(fit.test(["x1", "x2", "x3"]).statistic)
    assert "F is NaN: the robust covariance" in fit.summary()


@pytest.mark.parametrize("n", [1, 4, 40])
def test_vif(n, early_lapack):
    X, y = problem(90, n)
    X[:, 0] += X.sum(axis=1)
    matrix = sm.add_constant(X)
    close(fr.fit(X, y).vif, [variance_inflation_factor(matrix, j + 1) for j in range(n)])
    weights = some_weights(90)
    cov = np.atleast_2d(np.cov(X.T, aweights=weights))
    close(fr.fit(X, y, weights=weights).vif, cov.diagonal() * np.linalg.inv(cov).diagonal())
    close(fr.fit(X, y, intercept=False).vif, (X**2).sum(0) * np.linalg.inv(X.T @ X).diagonal())


@pytest.mark.parametrize("intercept", [True, False])
def test_influence_with_weights_and_missing_rows(intercept):
    X, y = problem(40, 2)
    weights = some_weights(40)
    X[3, 0] = np.nan
    kept = (weights > 0) & ~np.isnan(X[:, 0])
    fit = fr.fit(X, y, weights=weights, intercept=intercept, missing="drop")
    roots = np.sqrt(weights[kept])
    whitened = sm.OLS(y[kept] * roots, reference.with_ones(X, intercept)[kept] * roots[:, None])
    found = fit.influence(X, y, weights)
    same_influence(found, OLSInfluence(whitened.fit()), kept)
    assert found.to_frame()[~kept].isna().all(axis=None)
    with pytest.raises(ValueError, match="same weights"):
        fit.influence(X, y)


def test_influence_spans_chunks_and_keeps_the_index():
    X, y = problem(70_000, 3)
    frame = pd.DataFrame(X, index=np.arange(70_000)[::-1])
    found = fr.fit(frame, y).influence(frame, y)
    expected = OLSInfluence(sm.OLS(y, sm.add_constant(X)).fit())
    close(found.cooks_distance, expected.cooks_distance[0])
    assert found.to_frame().index.equals(frame.index)
    assert f"row {found.cooks_distance.argmax()}" in repr(pickle.loads(pickle.dumps(found)))


@pytest.mark.parametrize("absorbed", [True, False])
def test_a_wild_outlier_keeps_its_digits(absorbed):
    X, y = problem(40, 2)
    y[7] = 999_999_999
    keys = np.arange(40) % 4 if absorbed else None
    others = np.eye(4)[keys] if absorbed else np.ones(40)
    expected = sm.OLS(y, np.column_stack([np.arange(40) == 7, X, others])).fit().tvalues[0]
    close(fr.fit(X, y, absorb=keys).influence(X, y, absorb=keys).studentized[7], expected, 1e-5)


@pytest.mark.parametrize("intercept", [True, False])
def test_absorbed_fits_are_those_with_dummies(intercept):
    X, y = problem(41, 2)
    keys = np.append(np.arange(40) % 5, 9)  # the last row is a singleton
    dummies = np.eye(5)[keys[:40]]
    fit = fr.fit(X, y, absorb=keys, intercept=intercept)
    expected = sm.OLS(y[:40], np.column_stack([X[:40], dummies])).fit()
    for ours in ("adjusted_r2", "aic", "bic", "log_likelihood"):
        close(getattr(fit, ours), getattr(expected, FIGURES[ours]))
    slopes = expected.wald_test(np.eye(7)[:2], scalar=True)
    same_test((fit.fvalue, fit.f_pvalue), slopes)
    same_test(fit.test(["x1", "x2"]), slopes)
    found = fit.influence(X, y, absorb=keys)
    same_influence(found, OLSInfluence(expected), slice(40))
    assert np.isnan([found.leverage[40], found.studentized[40]]).all()
    within = X[:40] - dummies @ np.linalg.lstsq(dummies, X[:40], rcond=None)[0]
    close(fit.vif, np.linalg.inv(np.corrcoef(within.T)).diagonal())
    close(fit.score(X, y, absorb=keys), r2_score(y, fit.predict(X, absorb=keys)))
    robust = fit.robust(X, y, "cluster", by=keys, absorb=keys)
    close(robust.test(["x1", "x2"])[:2], (robust.fvalue, robust.f_pvalue))
    two = np.column_stack([keys, np.arange(41) % 3])
    with pytest.raises(fr.UnavailableError, match="several sets"):
        fr.fit(X, y, absorb=two).influence(X, y, absorb=two)


@pytest.mark.parametrize("keys", [None, np.arange(200) % 7])
def test_instrumented_fits(keys):
    X, y = problem(200, 2)
    z = X[:, 0] + np.random.default_rng(5).normal(size=200)
    fit = fr.fit_iv(X, y, 0, z, absorb=keys)
    for each in (fit, fit.robust(X, y, "HC1", instruments=z, absorb=keys)):
        wald = each.coef @ np.linalg.solve(each.cov[1:, 1:], each.coef) / 2
        close(each.test(["x1", "x2"])[:2], (wald, each.f_pvalue))
        close(each.fvalue, wald)
    assert np.isnan([fit.aic, fit.bic, fit.log_likelihood]).all()
    assert "no likelihood" in fit.summary() and "Sargan is NaN" in fit.summary()
    close(fit.score(X, y, absorb=keys), fit.r2)
    with pytest.raises(fr.UnavailableError, match="instruments"):
        fit.influence(X, y)


def test_several_targets_are_their_single_fits():
    X, y = problem(50, 2, 3)
    together = fr.fit(X, y).robust(X, y)
    alone = fr.fit(X, y[:, 1]).robust(X, y[:, 1])
    for name in FIGURES:
        close(getattr(together, name)[1], getattr(alone, name))
    close(together.test({"x1": [0, 1, 2]}).pvalue[1], alone.test("x1", 1).pvalue)
    close(together.score(X, y)[1], alone.score(X, y[:, 1]))
    close(
        together.influence(X, y).to_frame()["studentized_y2"],
        alone.influence(X, y[:, 1]).studentized,
    )


@pytest.mark.parametrize("name", ["v1-direct", "v1-robust"])
def test_old_files_have_the_new_statistics(name):
    fit = fr.load(FILES / f"{name}.json")
    statistic = fit.test(fit.names[-1]).statistic
    close(statistic, fit.tvalues[-1] ** 2)
    assert np.isfinite([fit.aic, fit.adjusted_r2, fit.fvalue]).all() and (fit.vif >= 1).all()
    assert np.isfinite(fit.f_pvalue).all() or "Call robust again" in fit.summary()


@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"l2": 3}])
def test_score(options):
    X, y = problem(60, 2)
    weights = some_weights(60)
    fit = fr.fit(X[:20], y[:20], missing="drop", **options)
    close(fit.score(X, y, weights), r2_score(y, fit.predict(X), sample_weight=weights))
    expected = r2_score(y[2:], fit.predict(X[2:]))
    X[0, 0] = y[1] = np.nan
    close(fit.score(X, y), expected)
    close(fit.score(scipy.sparse.csr_array(X), y), expected)
    assert np.isnan(fit.score(X, np.full(60, 0.1), weights))
    with pytest.raises(ValueError, match="missing value"):
        fr.gradient_descent(X[2:], y[2:]).score(X, y)
    with pytest.raises(ValueError, match="not negative"):
        fit.score(X, y, -weights)


def test_rows_of_no_weight_may_have_unseen_levels():
    X, y = towns()
    fit = fr.fit(X, y, expand=fr.OneHot("town"))
    expected = fit.score(X[1:], y[1:])
    X.loc[0, "town"] = "Z"
    close(fit.score(X, y, np.arange(60) > 0), expected)
    with pytest.raises(ValueError, match="unseen level 'Z'"):
        fit.score(X, y)


def test_intervals_for_weighted_observations():
    X, y = problem(30, 2)
    weights = some_weights(30) + 0.1
    fit = fr.fit(X, y, weights=weights)
    matrix = sm.add_constant(X)
    forecast = sm.WLS(y, matrix, weights).fit().get_prediction(matrix, weights=weights)
    close(fit.predict_interval(X, weights=weights), forecast.conf_int(obs=True))
    close(fit.predict_interval(X[:1], weights=weights[0]), forecast.conf_int(obs=True)[:1])
    assert fit.predict_interval(X[:1], weights=[0]).tolist() == [[-np.inf, np.inf]]
    for bad in ([-1], [np.nan], -1):
        with pytest.raises(ValueError, match="weights"):
            fit.predict_interval(X[:1], weights=bad)


def test_summaries_say_why():
    X, y = problem(30, 2)
    keys = np.arange(30) % 3
    for fit, reason in [
        (fr.fit(X, y, l2=1), "with a penalty"),
        (fr.fit(X, y, l1=0.1), "with a lasso penalty"),
        (fr.fit(X, y, bounds=(0, None)), "with bounds"),
        (fr.load(FILES / "v2-lasso_cv.json"), "with a lasso penalty"),
        (fr.fit(X[:3], y[:3]), "no residual degrees of freedom"),
        (fr.gradient_descent(X, y), "normal_equation"),
    ]:
        assert reason in fit.summary() and "classical" not in fit.summary()
        with pytest.raises(fr.UnavailableError, match=reason):
            fit.test(fit.names[0])
    assert "y is constant" in fr.fit(X, np.ones(30)).summary()
    assert "absorbed" in quietly(fr.fit, np.column_stack([X, keys]), y, absorb=keys).summary()
    assert "NaN" not in fr.fit(X, y).summary()


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_compare(library):
    X, y = problem(30, 2)
    frame = library({"<b>": X[:, 0], "a\nb": X[:, 1]})
    small = fr.fit(frame[["a\nb"]], y, absorb=pd.Series(np.arange(30) % 3, name="<firm>"))
    large = fr.fit(frame, y).robust(frame, y, "HC1")
    table = fr.compare({"<i>": small, "name": large, "descent": fr.gradient_descent(frame, y)})
    for shown in (f"({large.stderr[1]:.6g})", f"{small.r2:.6g}", "HC1", "<firm>", "'a\\nb'"):
        assert shown in str(table)
    assert not any(tag in table._repr_html_() for tag in ("<b>", "<i>", "<firm>"))
    found = table.to_frame()
    assert type(found) is library
    rows = list(found["name"])
    close(np.asarray(found["name stderr"])[:3], large.stderr[[0, 2, 1]])
    close(np.asarray(found["<i>"])[:4], [*small.theta, np.nan, 30])
    assert np.asarray(found["name_"])[rows.index("errors: HC1")] == 1
    assert "(2): y2" in repr(fr.compare([large, fr.fit(*problem(30, 2, 2))]))
    with pytest.raises(TypeError, match="of type int"):
        fr.compare([large, 3])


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
def test_other_ways_to_write_a_hypothesis_are_told_ours(hypothesis, message):
    with pytest.raises(ValueError, match=message):
        fr.fit(*problem(40, 2)).test(hypothesis)


def test_a_comparison_keeps_labels_and_the_order_of_figures():
    X, y = problem(40, 2)
    fits = pd.Series({"pooled": fr.fit(X, y), "within": fr.fit(X, y, absorb=np.arange(40) % 4)})
    table = fr.compare(fits)
    assert str(table).split()[:2] == ["pooled", "within"]
    assert str(table).index("within R²") < str(table).index("sigma")
    assert list(table.to_frame().name[5:8]) == ["adjusted R²", "within R²", "sigma"]
