"""The statistics of logistic and Poisson fits, against statsmodels and plain NumPy."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics

import fastreg as fr

pytestmark = pytest.mark.numpy_route
FAMILIES = {"logistic": sm.families.Binomial, "poisson": sm.families.Poisson}
ROWS = 600


class Case:
    def __init__(self, loss):
        rng = np.random.default_rng(0)
        self.loss = loss
        self.X = rng.normal(size=(ROWS, 3))
        self.offset = rng.normal(size=ROWS) / 3
        h = 0.3 + self.X @ [0.5, -0.3, 0.0] + self.offset
        self.y = rng.poisson(np.exp(h)) if loss == "poisson" else rng.logistic(h) > 0
        self.weights = rng.integers(1, 4, ROWS)
        self.groups = rng.integers(0, 60, ROWS)
        self.design = sm.add_constant(self.X)

    def fit(self, **options):
        return fr.fit(self.X, self.y, loss=self.loss, offset=self.offset, **options)

    def model(self, **options):
        family = FAMILIES[self.loss]()
        return sm.GLM(self.y * 1.0, self.design, family, offset=self.offset, **options)


@pytest.fixture(params=FAMILIES, scope="module")
def case(request):
    return Case(request.param)


def converged(model, **options):
    """Twice, since statsmodels' covariance is that of the step before the last."""
    return model.fit(model.fit(tol=1e-13).params, **options)


@pytest.mark.parametrize("kind", ["none", "var_weights", "freq_weights"])
def test_statistics(case, kind):
    weights = {"var_weights": case.weights, "freq_weights": fr.Counts(case.weights)}.get(kind)
    fit = case.fit(weights=weights)
    expected = converged(case.model(**({} if weights is None else {kind: case.weights})))
    assert (fit.loss, fit.scale, fit.df_resid) == (case.loss, 1.0, expected.df_resid)
    assert_allclose(fit.cov, expected.cov_params(), 1e-7)
    assert_allclose(fit.pvalues, expected.pvalues, 1e-6)
    assert_allclose(fit.conf_int(0.9), expected.conf_int(0.1), 1e-7)
    assert_allclose(fit.deviance, expected.deviance)
    assert_allclose(fit.r2, 1 - expected.deviance / expected.null_deviance, 1e-6)
    assert_allclose(fit.score(case.X, case.y, weights, offset=case.offset), fit.r2)
    assert_allclose(fit.residuals(case.X, case.y, offset=case.offset), expected.resid_response)
    if kind != "var_weights":
        assert_allclose(fit.log_likelihood, expected.llf)
        assert_allclose([fit.aic, fit.bic], [expected.aic, expected.bic_llf])
    wald = expected.wald_test(np.eye(4)[1:], scalar=True)
    assert_allclose(fit.test(["x1", "x2", "x3"]), [wald.statistic, wald.pvalue, 3], 1e-5)
    assert_allclose([3 * fit.fvalue, fit.f_pvalue], [wald.statistic, wald.pvalue], 1e-5)


def test_intervals_of_the_mean_go_through_the_link(case):
    fit, expected = case.fit(), converged(case.model())
    for rows in (slice(3), slice(None)):
        X, offset = case.X[rows], case.offset[rows]
        ends = expected.get_prediction(case.design[rows], offset=offset).conf_int()
        assert_allclose(fit.predict_interval(X, kind="mean", offset=offset), ends, 1e-7)
        assert_allclose(fit.predict(X, offset=0, link=True), case.design[rows] @ expected.params)
    with pytest.raises(fr.UnavailableError, match='kind="mean"'):
        fit.predict_interval(case.X, offset=0)


@pytest.mark.parametrize("kind", ["HC0", "cluster", "HAC"])
def test_robust_errors(case, kind):
    ours = {"cluster": {"by": case.groups}, "HAC": {"lags": 3}}.get(kind, {})
    theirs = {"cluster": {"groups": case.groups}, "HAC": {"maxlags": 3}}.get(kind, {})
    fit = case.fit().robust(case.X, case.y, kind, offset=case.offset, **ours)
    expected = converged(case.model(), cov_type=kind, cov_kwds=theirs)
    assert_allclose(fit.cov, expected.cov_params(), 1e-6)
    assert_allclose(fit.pvalues, 2 * stats.norm.sf(np.abs(expected.tvalues)), 1e-5)


@pytest.mark.parametrize("kind", ["HC1", "HC2", "HC3"])
def test_corrections_for_leverage(case, kind):
    """statsmodels gives HC0 under all these names."""
    fit = case.fit(weights=case.weights)
    mean = fit.predict(case.X, offset=case.offset)
    curvature = case.weights * FAMILIES[case.loss]().variance(mean)
    bread = np.linalg.inv(case.design.T * curvature @ case.design)
    room = 1 - curvature * ((case.design @ bread) * case.design).sum(axis=1)
    factor = {"HC1": ROWS / (ROWS - 4), "HC2": 1 / room, "HC3": 1 / room**2}[kind]
    meat = case.design.T * (factor * (case.weights * (case.y - mean)) ** 2) @ case.design
    robust = fit.robust(case.X, case.y, kind, weights=case.weights, offset=case.offset)
    assert_allclose(robust.cov, bread @ meat @ bread, 1e-7)


@pytest.mark.parametrize("kind", ["HC1", "HC3", "cluster"])
def test_counts_are_repeated_rows(case, kind):
    data = {"x": case.X[:, 0], "y": case.y, "o": case.offset, "g": case.groups}
    repeated = {name: np.repeat(values, case.weights) for name, values in data.items()}
    options = {"loss": case.loss, "offset": "o", "errors": kind}
    options |= {"by": "g"} if kind == "cluster" else {}
    counted = fr.fit_formula("y ~ x", data, weights=fr.Counts(case.weights), **options)
    assert_allclose(counted.cov, fr.fit_formula("y ~ x", repeated, **options).cov, 1e-8)


def test_robust_errors_of_large_means(case):
    X = case.X.round(2) * 100 // 1
    near, far = (
        fr.fit(X + shift, case.y, loss=case.loss).robust(X + shift, case.y, "HC1")
        for shift in (0, 1e12)
    )
    assert_allclose(far.stderr[1:], near.stderr[1:], 1e-6)


def test_other_rows_are_refused(case):
    fit = case.fit()
    for y, offset in ((case.y[::-1], case.offset), (case.y, 0)):
        with pytest.raises(ValueError, match="rows that were fitted"):
            fit.robust(case.X, y, offset=offset)


def test_influence(case):
    found = case.fit().influence(case.X, case.y, offset=case.offset)
    expected = converged(case.model()).get_influence()
    assert_allclose(found.leverage, expected.hat_matrix_diag, 1e-6)
    assert_allclose(found.studentized, expected.resid_studentized, 1e-6)
    assert_allclose(found.cooks_distance, expected.cooks_distance[0], 1e-6)


def test_score_of_other_rows(case):
    fit = fr.fit(case.X[:300], case.y[:300], loss=case.loss)
    X, y, weights = case.X[300:], case.y[300:], case.weights[300:]
    if case.loss == "poisson":
        expected = metrics.d2_tweedie_score(y, fit.predict(X), sample_weight=weights, power=1)
    else:
        expected = metrics.d2_log_loss_score(y, fit.predict(X), sample_weight=weights)
    assert_allclose(fit.score(X, y, weights), expected)


def test_a_penalty_leaves_a_likelihood_but_no_tests(case):
    fit = case.fit(l2=5.0)
    mean = fit.predict(case.X, offset=case.offset)
    assert_allclose(fit.log_likelihood, FAMILIES[case.loss]().loglike(case.y * 1.0, mean))
    assert np.isnan([fit.aic, *fit.stderr]).all()
    assert "do not hold with a penalty" in fit.summary()
    with pytest.raises(ValueError, match="l2=0"):
        fit.robust(case.X, case.y, offset=case.offset)


def test_levels_that_are_predicted_perfectly(case):
    y = np.where(case.groups < 2, 0, case.y)
    fit = fr.fit(case.X, y, loss=case.loss, absorb=case.groups // 2)
    assert fit.score(case.X, y, absorb=case.groups // 2) > fit.r2  # which leaves them out
    with pytest.warns(fr.AccuracyWarning, match="predicted perfectly"):
        ends = fit.predict_interval(case.X, kind="mean", absorb=case.groups // 2)
    assert (np.isnan(ends[:, 0]) == (case.groups < 2)).all()
