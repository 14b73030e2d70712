"""The figures, scores and summary of each kind of fit, against statsmodels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score
from statsmodels.stats.outliers_influence import OLSInfluence

import fastreg as fr
from tests import reference
from tests.problems import close, problem, quietly, some_weights

FILES = Path(__file__).parents[1] / "files"
FIGURES = {
    "adjusted_r2": "rsquared_adj",
    "aic": "aic",
    "bic": "bic",
    "log_likelihood": "llf",
    "fvalue": "fvalue",
    "f_pvalue": "f_pvalue",
}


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


@pytest.mark.pairwise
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
