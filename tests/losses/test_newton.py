"""Logistic and Poisson fits without effects, against Newton's method in long double."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit

import fastreg as fr

pytestmark = pytest.mark.both_routes
each_loss = pytest.mark.parametrize("loss", ["logistic", "poisson"])
FAMILIES = {"logistic": sm.families.Binomial(), "poisson": sm.families.Poisson()}


def draw(loss, h, rng):
    if loss == "logistic":
        return (rng.random(len(h)) < expit(h)).astype(float)
    return rng.poisson(np.exp(h)).astype(float)


def problem(loss, rows=400, features=4, seed=0, level=0.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features))
    return X, draw(loss, level + X @ rng.normal(size=features) / features**0.5, rng)


def derivatives(loss, h, y):
    if loss == "poisson":
        return np.exp(h) - y, np.exp(h)
    with np.errstate(over="ignore"):
        yes, no = 1 / (1 + np.exp(-h)), 1 / (1 + np.exp(h))
    return (1 - y) * yes - y * no, yes * no


def assert_minimiser(fit, loss, X, y, weights=1.0, offset=0.0):
    """Polish the fit in long double, in a whitened basis. It must have been there already."""
    centre = np.median(X, axis=0)
    A = np.column_stack([np.ones(len(y)), X.astype(np.longdouble) - centre])
    slopes = fit.coef.astype(np.longdouble)
    theta = np.append(fit.intercept + slopes @ centre, slopes)
    for _ in range(4):
        scores, curvatures = derivatives(loss, A @ theta + offset, y)
        roots = np.sqrt(curvatures * weights)[:, None]
        inverse = np.linalg.inv(np.linalg.qr((A * roots).astype(float), mode="r"))
        theta -= inverse @ ((scores * weights) @ (A @ inverse))
    s = np.sqrt(np.average(A[:, 1:] ** 2, axis=0, weights=curvatures * weights))
    error = np.linalg.norm(s * (slopes - theta[1:])) / max(np.linalg.norm(s * theta[1:]), 1)
    assert error < 1e-10
    assert_allclose(fit.stderr[1:], np.hypot.reduce(inverse[1:], axis=1), rtol=1e-6)


def assert_optimal(fit, loss, X, y, l1=0.0, l2=0.0, low=-np.inf, high=np.inf, weights=None):
    """No slope that is free to move, up or down, lowers J by doing so."""
    shares = np.ones(len(y)) if weights is None else weights
    slopes = fit.coef
    scores = derivatives(loss, X @ slopes + np.longdouble(fit.intercept), y)[0] * shares
    gradient = (X.T @ scores.astype(float) + l2 * slopes) / shares.sum()
    assert abs(scores.mean()) < 1e-11
    assert ((low <= slopes) & (slopes <= high)).all()
    assert (gradient + np.where(slopes >= 0, l1, -l1) > -1e-11)[slopes < high].all()
    assert (gradient + np.where(slopes > 0, l1, -l1) < 1e-11)[slopes > low].all()


def test_spector():
    data = sm.datasets.spector.load_pandas()
    fit = fr.fit(data.exog, data.endog, loss="logistic")
    assert_allclose(fit.theta, [-13.02134686, 2.82611259, 0.09515766, 2.37868766], atol=1e-8)
    assert fit.stderr[1] == pytest.approx(1.26294108, abs=1e-8)


@each_loss
@pytest.mark.parametrize("intercept", [True, False])
def test_counts_and_offset_as_in_statsmodels(loss, intercept):
    X, y = problem(loss)
    rng = np.random.default_rng(1)
    counts, offset = rng.integers(0, 4, len(y)), rng.normal(size=len(y))
    fit = fr.fit(X, y, loss=loss, weights=fr.Counts(counts), offset=offset, intercept=intercept)
    X, y, offset = (np.repeat(values, counts, axis=0) for values in (X, y, offset))
    A = sm.add_constant(X) if intercept else X
    expected = sm.GLM(y, A, FAMILIES[loss], offset=offset).fit(tol=1e-14)
    minimum = fit._model.minimum
    assert_allclose(fit.theta, expected.params, atol=1e-12)
    assert_allclose(fit.stderr, expected.bse, rtol=1e-7)
    assert_allclose(minimum.deviance, expected.deviance, rtol=1e-12)
    assert_allclose(minimum.log_likelihood, expected.llf, rtol=1e-12)
    assert fit.cost == pytest.approx(-expected.llf / len(y), rel=1e-12)
    if intercept:
        assert_allclose(minimum.null_deviance, expected.null_deviance, rtol=1e-9)


def hard_case(name, loss):
    rng = np.random.default_rng(2)
    X, y = problem(loss, 2000)
    more = {}
    if name == "timestamps":
        X += [1.7e9, 0, -1e9, 0]
    elif name == "units":
        X *= [1e150, 1e-150, 1, 1e30]
    elif name == "collinear":
        X[:, 1] = X[:, 0] + 1e-7 * X[:, 1]
    elif name == "rare":
        y = draw(loss, X[:, 0] - 6, rng)
    elif name == "strong":
        y = draw(loss, X[:, 0] * (150 if loss == "logistic" else 8), rng)
    elif name == "fractions":
        y = expit(X[:, 0] + rng.normal(size=len(y)))
    elif name in ("outlier", "far outlier"):
        X[0, 0], y = -1e7 if name == "outlier" else -1e30, draw(loss, X[:, 0], rng)
        y[0] = 0
    elif name == "misfit":  # its working weight underflows, and its score does not
        more["offset"] = np.where(np.arange(len(y)) < 3, -2000.0, 0.0)
        y[:3] = 1
    elif name == "offset":
        more["offset"] = 1000 + 300 * X[:, 0]
    elif name == "weights":
        more["weights"] = 10.0 ** rng.uniform(-3, 3, len(y)) * 1e100
    return X, y, more


HARD = "timestamps,units,collinear,rare,strong,fractions,outlier,far outlier,misfit,offset,weights"


@each_loss
@pytest.mark.parametrize("name", HARD.split(","))
def test_hard_data(loss, name):
    X, y, more = hard_case(name, loss)
    assert_minimiser(fr.fit(X, y, loss=loss, **more), loss, X, y, **more)


@pytest.mark.parametrize("unit", [1e-150, 1e12, 1e150])
def test_the_unit_of_counts_moves_only_the_intercept(unit):
    X, y = problem("poisson")
    plain, fit = (fr.fit(X, y * size, loss="poisson") for size in (1, unit))
    assert_allclose(fit.theta - plain.theta, [np.log(unit), 0, 0, 0, 0], atol=1e-11)
    assert fit.r2 == pytest.approx(plain.r2, rel=1e-10)


def test_huge_counts_beside_small_ones():
    groups = np.arange(300) % 3
    y = np.random.default_rng(0).poisson(np.array([2, 1e13, 3e13])[groups])
    fit = fr.fit(np.eye(3)[groups, 1:], y, loss="poisson")
    logs = np.log([y[groups == group].mean() for group in range(3)])
    assert_allclose(fit.theta, [logs[0], *(logs[1:] - logs[0])], atol=1e-10)
    assert 200 < fit._model.minimum.deviance[0] < 450


@each_loss
@given(
    seed=st.integers(0, 1000),
    l1=st.sampled_from([0.0, 0.003, 0.05]),
    l2=st.sampled_from([0.0, 5.0]),
    bounds=st.sampled_from([(-np.inf, np.inf), (0.0, np.inf), (0.1, 0.3)]),
    standardize=st.booleans(),
)
@settings(max_examples=12)
def test_penalties_and_bounds(loss, seed, l1, l2, bounds, standardize):
    X, y = problem(loss, 200, 5, seed)
    X *= [1, 3, 0.2, 1, 1]
    weights = np.random.default_rng(seed).integers(0, 4, len(y)) / 2
    options = {"l1": l1, "l2": l2, "bounds": bounds, "standardize": standardize}
    fit = fr.fit(X, y, loss=loss, weights=weights, **options)
    s = np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal()) if standardize else 1.0
    assert_optimal(fit, loss, X, y, l1 * s, l2 * s**2, *bounds, weights)


@each_loss
def test_redundant_features_get_the_smallest_slopes(loss):
    X, y = problem(loss)
    twice = np.column_stack([X, 2 * X[:, 0]])
    with pytest.warns(fr.CollinearityWarning) as caught:
        fit = fr.fit(twice, y, loss=loss)
    slopes = fr.fit(X, y, loss=loss).coef
    assert len(caught) == 1
    assert_allclose(fit.coef, [slopes[0] / 5, *slopes[1:], 2 * slopes[0] / 5], atol=1e-10)
    with pytest.raises(fr.CollinearityError):
        fr.fit(twice, y, loss=loss, collinear="raise")


@each_loss
def test_many_levels_and_missing_values(loss):
    X, y = problem(loss, 4000, 2)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": pd.Categorical(np.arange(4000) % 40)})
    dummies = np.column_stack([X, np.eye(40)[frame.c.cat.codes, 1:]])
    frame.loc[:9, "a"] = y[10:20] = np.nan
    fit = fr.fit(frame, y, loss=loss, missing="drop", expand=fr.OneHot("c"))
    assert_minimiser(fit, loss, dummies[20:], y[20:])
    assert_minimiser(fr.fit(frame[["a", "b"]], y, loss=loss, missing="drop"), loss, X[20:], y[20:])


@each_loss
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_bad_value_is_named(loss, value):
    X, y = problem(loss)
    X[123, 2] = value
    with pytest.raises(ValueError, match="row 123"):
        fr.fit(X, y, loss=loss)
    with pytest.raises(ValueError, match="negative"):
        fr.fit(X[:99], y[:99], loss=loss, weights=np.arange(-1, 98))


@each_loss
def test_sparse_gives_the_dense_fit(loss):
    X, y = problem(loss, 600, 20)
    X[np.abs(X) < 1.8] = 0.0
    assert_minimiser(fr.fit(sparse.csr_array(X), y, loss=loss), loss, X, y)


@each_loss
@pytest.mark.kernel_route
@pytest.mark.parametrize("penalty", [{"l2": 1.0}, {"l1": 4e-4}, {"l1": 2e-4, "l2": 1.0}])
def test_wide_sparse(loss, penalty):
    rng = np.random.default_rng(0)
    places = np.repeat(np.arange(2500), 8), (3000 * rng.random(20_000) ** 3).astype(int)
    X = sparse.csr_array((rng.random(20_000), places), shape=(2500, 3000))
    y = draw(loss, X @ rng.normal(size=3000) / 2, rng)
    assert_optimal(fr.fit(X, y, loss=loss, **penalty), loss, X, y, **penalty)


@each_loss
@pytest.mark.kernel_route
@pytest.mark.parametrize("level", [0.0, -6.0])
def test_a_sample_changes_no_answer(loss, level):
    """Nor do threads, sorted rows, or a dummy that the sample misses."""
    X, y = problem(loss, 40_000, 3, level=level)
    order = np.argsort(y, kind="stable")
    X, y = X[order], y[order]
    X[:, 2] = np.isin(np.arange(len(y)), [5, 77, len(y) - 2])
    fit = fr.fit(X, y, loss=loss)
    assert_minimiser(fit, loss, X, y)
    previous = fr.set_threads(1)
    try:
        assert_array_equal(fr.fit(X, y, loss=loss).theta, fit.theta)
    finally:
        fr.set_threads(previous)


@each_loss
@pytest.mark.kernel_route
@pytest.mark.parametrize("gap", [1e-3, 1e-7])
def test_many_rows_of_nearly_redundant_features(loss, gap):
    X, y = problem(loss, 100_000, 3)
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    assert_minimiser(fr.fit(X, y, loss=loss), loss, X, y)


def test_a_likelihood_that_overflows_is_refused():
    X, y = problem("poisson")
    with pytest.raises(ValueError, match="overflows"):
        fr.fit(X, y, loss="poisson", bounds=(1000, None))


@pytest.mark.kernel_route
def test_many_dense_features():
    X, y = problem("poisson", 2500, 520)
    assert_optimal(fr.fit(X, y, loss="poisson"), "poisson", X, y)


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
@pytest.mark.parametrize(
    "case", ["plain", "correlated", "weak", "strong", "no intercept", "weighted", "units"]
)
def test_ridge_on_many_dense_features(loss, case):
    rng = np.random.default_rng(0)
    m, n = 901, 203
    X = rng.normal(size=(m, n))
    offset = rng.normal(size=m) / 4
    y = draw(loss, X[:, 0] - X[:, 1] / 2 + offset, rng)
    if case == "correlated":
        X = X @ rng.normal(size=(n, n)) / n**0.5 + 3
    if case == "units":
        X *= np.logspace(-3, 3, n)
    l2 = {"weak": 1e-6, "strong": 1e9}.get(case, 1.0)
    weights = rng.integers(3, size=m) if case == "weighted" else np.ones(m)
    intercept = case != "no intercept"
    holed = np.where(weights[:, None] > 0, X, np.nan)
    options = {"weights": weights, "missing": "drop"} if case == "weighted" else {}
    fit = fr.fit(holed, y, loss=loss, l2=l2, offset=offset, intercept=intercept, **options)

    A = np.column_stack([np.ones(m)] * intercept + [X])
    penalties = np.append([0.0] * intercept, np.full(n, l2))
    h = A @ fit.theta.astype(np.longdouble) + offset
    scores, curvatures = derivatives(loss, h, y)
    hessian = A.T * (curvatures * weights).astype(float) @ A + np.diag(penalties)
    gradient = (scores * weights) @ A + penalties * fit.theta
    step = np.linalg.solve(hessian, gradient.astype(float))
    s = np.sqrt((A * A).mean(axis=0))
    assert np.linalg.norm(s * step) < 1e-10 * np.linalg.norm(s * fit.theta)
