"""The summary and the file of a fit with absorbed effects."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr
from tests.panels import check_warns_if_undetermined, independent_dummies, panel


def test_summary_has_a_line_for_each_set():
    X, y, keys = panel("disconnected")
    fit = fr.fit(X, y, absorb=pd.DataFrame({"worker": keys[0], "<firm>": keys[1]}))
    summary = fit.summary()
    assert [line for line in summary.splitlines() if "Absorbed" in line] == [
        "Absorbed worker: 30 levels, 2 of them with only singletons",
        "Absorbed <firm>: 12 levels, in 3 unconnected parts with the set before",
    ]
    assert "within R²" in summary
    assert "&lt;firm&gt;" in summary._repr_html_()
    assert len(fit.to_frame()) == 4


@pytest.mark.parametrize("intercept", [True, False])
def test_figures_agree_with_statsmodels(intercept):
    X, y, keys = panel("balanced")
    right = sm.OLS(y, np.hstack([X, independent_dummies(keys)])).fit()
    f = right.f_test(np.eye(3, len(right.params))).fvalue
    figures = fr.fit(X, y, absorb=keys, intercept=intercept)._inference.goodness()
    found = [figures[name][0] for name in ("R²", "adjusted R²", "F", "AIC", "BIC")]
    assert_allclose(found, [right.rsquared, right.rsquared_adj, f, right.aic, right.bic])


@pytest.mark.parametrize("kind", ["plain", "robust", "instrumented", "lasso", "targets"])
@pytest.mark.parametrize("shape", ["one with singletons", "three in parts"])
def test_saved_and_pickled(shape, kind, tmp_path):
    X, y, keys = panel(shape)
    keys[0] = keys[0].astype(str)
    given = {"absorb": keys}
    if kind == "instrumented":
        given["instruments"] = X[:, 0] + np.random.default_rng(1).normal(size=len(y))
        fit = fr.fit_iv(X, y, 0, **given)
    elif kind == "targets":
        y = np.column_stack([y, y**2])
        fit = fr.fit(X, y, intercept=False, **given)
    else:
        fit = fr.fit(X, y, l1=0.1 * (kind == "lasso"), **given)
    if kind == "robust":
        fit = fit.robust(X, y, "cluster", by=keys[0], **given)
    fit.save(tmp_path / "fit.json")
    for copy in (fr.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert copy.summary() == fit.summary()
        assert_array_equal(copy.predict(X, absorb=keys), fit.predict(X, absorb=keys))
        for name, effects in fit.effects.items():
            assert list(copy.effects[name]) == list(effects)
            assert_array_equal(copy.effects[name].estimates, effects.estimates)
        check_warns_if_undetermined(copy, X, keys)
        if kind != "lasso":
            errors = [f.robust(X, y, "cluster", by=keys[0], **given).stderr for f in (copy, fit)]
            assert_allclose(*errors, rtol=1e-12)
