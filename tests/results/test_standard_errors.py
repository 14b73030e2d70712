"""Classical and robust standard errors, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import fastreg as fr
from tests import reference
from tests.problems import close, problem, some_weights

pytestmark = [pytest.mark.both_routes, pytest.mark.usefixtures("early_lapack")]


def both(m, n, intercept, weighted):
    X, y = problem(m, n)
    weights = some_weights(m) if weighted else np.ones(m)
    kept = weights > 0
    model = sm.WLS(y[kept], reference.with_ones(X, intercept)[kept], weights[kept])
    weights = weights if weighted else None
    return X, y, weights, kept, fr.fit(X, y, weights=weights, intercept=intercept), model


def assert_same_statistics(fit, expected):
    close(fit.cov, expected.cov_params())
    close(fit.stderr, expected.bse)
    close(fit.tvalues, expected.tvalues)
    close(fit.pvalues, expected.pvalues, 1e-6)
    close(fit.conf_int(0.9), expected.conf_int(0.1))
    assert f"F {float(expected.fvalue):.6g}" in fit.summary()


@pytest.mark.pairwise
@pytest.mark.parametrize("shape", [(30, 2), (3000, 5), (600, 100)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_classical_statistics(shape, intercept, weighted):
    X, _, _, _, fit, model = both(*shape, intercept, weighted)
    expected = model.fit()
    assert_same_statistics(fit, expected)
    assert fit.df_resid == expected.df_resid
    close([fit.r2, fit.sigma], [expected.rsquared, expected.scale**0.5])
    for figure in (
        f"adjusted R² {expected.rsquared_adj:.6g}",
        f"AIC {expected.aic:.8g}",
        f"BIC {expected.bic:.8g}",
    ):
        assert figure in fit.summary()
    forecast = expected.get_prediction(reference.with_ones(X[:4], intercept), weights=1)
    close(fit.predict_interval(X[:4]), forecast.conf_int(obs=True))
    close(fit.predict_interval(X[:4], 0.5, kind="mean"), forecast.conf_int(alpha=0.5))


@pytest.mark.pairwise
@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3", "cluster", "HAC"])
@pytest.mark.parametrize("m", [80, 70_000])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_robust_errors(kind, m, intercept, weighted):
    X, y, weights, kept, fit, model = both(m, 3, intercept, weighted)
    by = np.arange(m) % 13
    ours, theirs = {
        "cluster": ({"by": by}, {"groups": by[kept]}),
        "HAC": ({"lags": 4}, {"maxlags": 4}),
    }.get(kind, ({}, {}))
    expected = model.fit().get_robustcov_results(kind, use_t=bool(ours), **theirs)
    if kind == "HAC":
        expected.df_resid_inference = np.ceil((kept.sum() - 1) / 5)
    assert_same_statistics(fit.robust(X, y, kind, weights=weights, **ours), expected)


def test_several_targets_are_their_single_fits():
    X, y = problem(50, 2, 3)
    together, alone = fr.fit(X, y).robust(X, y), fr.fit(X, y[:, 1]).robust(X, y[:, 1])
    close(together.cov[1], alone.cov)
    close(together.pvalues[:, 1], alone.pvalues)
    close(together.conf_int()[:, 1], alone.conf_int())
    close(together.predict_interval(X)[:, 1], alone.predict_interval(X))
    assert together.to_frame().shape == (9, 8) and "y3" in together.summary()


def test_intervals_survive_large_offsets_and_extreme_units():
    X, y = problem(50, 2)
    X, fit = X.round(), fr.fit(X.round(), y)
    close(fr.fit(X + 1e9, y).predict_interval(X + 1e9), fit.predict_interval(X), 1e-7)
    close(fr.fit(X * 1e-170, y).stderr[1:] * 1e-170, fit.stderr[1:])


def test_undefined_errors_are_nan():
    for fit in (fr.fit(*problem(30, 2), l2=1), fr.fit(*problem(3, 2))):
        assert np.isnan([*fit.stderr, *fit.pvalues, *fit.cov.flat]).all()
        assert "are NaN" in fit.summary()


def test_robust_needs_the_fitted_rows():
    X, y, _, _, fit, _ = both(50, 2, True, True)
    with pytest.raises(ValueError, match="same weights"):
        fit.robust(X, y)
    with pytest.raises(ValueError, match="rows that were fitted"):
        fr.fit(X, y).robust(X, y[::-1])
    with pytest.raises(ValueError, match="needs by="):
        fit.robust(X, y, "cluster")


@pytest.mark.kernel_route
def test_names_stay_text_in_html():
    X, y = problem(20, 1)
    fit = fr.fit(pd.DataFrame({"<script>&": X[:, 0]}), pd.DataFrame({"<img>": y}))
    for html in (fit._repr_html_(), fit.summary()._repr_html_()):
        assert "&lt;script&gt;&amp;" in html and "<script>" not in html and "<img>" not in html


@pytest.mark.kernel_route
@pytest.mark.parametrize("kind", ["HC1", "HAC", "cluster", "two ways"])
def test_robust_fits_can_use_t(kind, tmp_path):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(120, 2))
    y = X @ [0.3, 0.1] + rng.normal(size=120)
    keys = np.column_stack([np.arange(120) // 6, np.arange(120) % 11])
    ours, theirs = {
        "HC1": ({}, {}),
        "HAC": ({"lags": 2}, {"maxlags": 2}),
        "cluster": ({"by": keys[:, 0]}, {"groups": keys[:, 0]}),
        "two ways": ({"by": keys}, {"groups": keys}),
    }[kind]
    kind = kind.replace("two ways", "cluster")
    fit = fr.fit(X, y)
    for use_t in (True, None, False):  # each from the last, which must leave no trace
        expected = sm.OLS(y, sm.add_constant(X)).fit()
        uses_t = kind != "HC1" if use_t is None else use_t
        expected = expected.get_robustcov_results(kind, use_t=uses_t, **theirs)
        if kind == "HAC":
            expected.df_resid_inference = 40  # windows of three rows
        fit.robust(X, y, kind, use_t=use_t, **ours).save(tmp_path / "fit.json")
        fit = fr.load(tmp_path / "fit.json")
        np.testing.assert_allclose(fit.pvalues, expected.pvalues)
        np.testing.assert_allclose(fit.conf_int(), expected.conf_int())
        at_zero = fit.predict_interval([[0, 0]], kind="mean")
        np.testing.assert_allclose(at_zero, expected.conf_int()[:1])
    with pytest.raises(TypeError, match="use_t"):
        fit.robust(X, y, use_t="yes")
