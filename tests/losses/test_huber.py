"""Huber's loss, against exact fractions, statsmodels and a linear program."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog, minimize_scalar
from scipy.stats import norm

import fastreg as fr
from tests import reference
from tests.problems import close

SCALES = ["mad", "joint", 0.7]
QUARTILE = norm.ppf(0.75)


def noisy(m=200, n=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((m, n))
    return X, X @ np.arange(1, n + 1) + 3 + rng.standard_t(2, m) + 8 * (rng.random(m) < 0.1)


def certify(fit, X, y, weights=None, l2=0.0, intercept=True):
    """The gradient is zero, and the scale is that of the residuals."""
    weights = np.ones(len(y)) if weights is None else weights
    A = reference.with_ones(X, intercept)
    residuals = y - A @ fit.theta
    rounding = 1e-13 * (np.abs(A) @ np.abs(fit.theta) + 1)
    limit = fit.loss.threshold * fit.scale
    scores = residuals.clip(-limit, limit)
    shrinkage = l2 * (fit.scale if fit.loss.scale == "joint" else 1) * fit.theta
    shrinkage[: int(intercept)] = 0.0
    allowed = 1e-10 * np.abs(scores) + rounding * (np.abs(residuals) < limit + rounding)
    gradient = A.T @ (weights * scores) - shrinkage
    assert (np.abs(gradient) <= np.abs(A).T @ (weights * allowed) + 1e-12 * l2).all()
    slack = 1e-10 * fit.scale + np.median(rounding)
    if fit.loss.scale == "mad":
        gaps = np.abs(residuals) / QUARTILE - fit.scale
        assert max(weights @ (gaps > slack), weights @ (gaps < -slack)) <= weights.sum() / 1.999999
    elif fit.loss.scale == "joint":
        assert abs(np.average(scores**2, weights=weights) ** 0.5 - fit.scale) <= slack
    else:
        assert fit.scale == fit.loss.scale


def exact_theta(fit, X, y):
    """In fractions, with the fit's outliers and its scale. They must prove to be the right ones."""
    A, targets = reference.fractions(reference.with_ones(X)), reference.fractions(y)
    limit = Fraction(fit.loss.threshold) * Fraction(fit.scale)
    residuals = fit.residuals(X, y)
    sides = (np.sign(residuals) * (np.abs(residuals) > float(limit))).astype(int)
    inliers = A[sides == 0]
    right = inliers.T @ targets[sides == 0] + limit * (A.T @ sides.astype(object))
    theta = reference.solve_system(np.column_stack([inliers.T @ inliers, right]))
    residuals = targets - A @ theta
    assert np.array_equal(1 * (residuals > limit) - 1 * (residuals < -limit), sides)
    if fit.loss.scale == "mad":
        close(fit.scale, np.median(np.abs(residuals).astype(float)) / QUARTILE, 1e-10)
    return theta.astype(float)


def least_absolute_cost(X, y):
    A = reference.with_ones(X)
    return -linprog(-y, A_eq=A.T, b_eq=np.zeros(A.shape[1]), bounds=(-1, 1)).fun


@pytest.mark.both_routes
def test_stackloss_is_as_in_statsmodels():
    data = sm.datasets.stackloss.load_pandas()
    ours = fr.fit(data.exog, data.endog, loss="huber")
    theirs = sm.RLM(data.endog, sm.add_constant(data.exog)).fit(
        conv="coefs", tol=1e-13, maxiter=500
    )
    close(ours.theta, theirs.params.to_numpy(), 1e-10)
    close(ours.scale, theirs.scale, 1e-10)
    close(ours.stderr, theirs.bse.to_numpy(), 1e-10)


@pytest.mark.numpy_route
@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(0, 10**6),
    st.sampled_from([12, 40, 300]),
    st.sampled_from(SCALES),
    st.sampled_from([1e-5, 0.5, 1.345, 3.0, 1e200]),
    st.sampled_from([0.0, 2.0]),
    st.sets(st.sampled_from(["tied", "weighted", "leverage", "rare", "no intercept"])),
)
def test_the_gradient_is_zero(seed, m, scale, threshold, l2, traits):
    X, y = noisy(m, seed=seed)
    if "tied" in traits:
        X, y = np.round(X), np.round(y)
    if "leverage" in traits:
        X[:2, 0] = 1e7, -3e5
    if "rare" in traits:  # whose rows are all outliers
        X[:, 1] = np.arange(m) < 4
        y[:4] += [100, -100, 200, -200]
    weights = np.random.default_rng(seed).exponential(size=m) if "weighted" in traits else None
    options = {"weights": weights, "l2": l2, "intercept": "no intercept" not in traits}
    certify(fr.fit(X, y, loss=fr.Huber(threshold, scale), **options), X, y, **options)


@pytest.mark.pairwise
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("l2", [0.0, 50.0])
@pytest.mark.parametrize("trait", ["plain", "weighted", "sorted", "tied", "rare", "heavy", "close"])
def test_a_sample_does_not_change_the_answer(trait, scale, l2):
    X, y = noisy(20_000)
    weights = np.random.default_rng(1).integers(0, 4, len(y)) if trait == "weighted" else None
    if trait == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    elif trait == "tied":
        X, y = 1.0 * (X > 0), np.round(y)
    elif trait == "rare":
        X[:, 0] = 0.0
        X[[5, 6, 7], 0], y[[5, 6, 7]] = 1.0, [100, 200, 300]
    elif trait == "heavy":
        X[:, 0] = X[:, 0] ** 7
    elif trait == "close":
        X[:, 0] = X[:, 1] + X[:, 0] / 1000
    fit = fr.fit(X, y, loss=fr.Huber(scale=scale), weights=weights, l2=l2)
    certify(fit, X, y, weights, l2)


@pytest.mark.both_routes
@pytest.mark.parametrize("trait", ["outliers", "offsets", "nearly redundant", "wild row", "close"])
def test_hard_data_keeps_its_digits(trait):
    X, y = noisy(61)
    if trait == "outliers":
        y[:6] = 1e12, -1e15, 1e30, 1e100, 1e200, -1e300
    elif trait == "offsets":
        X, y = X + 1e9, y + 1e9
    elif trait == "nearly redundant":
        X[:, 0] = X[:, 1] + X[:, 0] * 1e-8
    elif trait == "wild row":
        X[3] = 1e9
    else:
        y = X @ [1, 2, 3] + y * 1e-9
    fit = fr.fit(X, y, loss="huber")
    np.testing.assert_allclose(fit.coef, exact_theta(fit, X, y)[1:], rtol=1e-10)


@pytest.mark.both_routes
@pytest.mark.parametrize("scale", ["mad", "joint"])
def test_units_do_not_matter(scale):
    X, y = noisy()
    weights = np.linspace(1, 2, len(y))
    loss = fr.Huber(scale=scale)
    usual = fr.fit(X, y, weights=weights, loss=loss)
    for units, unit, heavy in [
        ([1e-150, 1, 1e150], 1, 1e100),
        (1e150, 1e150, 1),
        (1, 1e-150, 1e-9),
    ]:
        fit = fr.fit(X * units, y * unit, weights=weights * heavy, loss=loss)
        close(fit.coef * units / unit, usual.coef, 1e-11)
        close(fit.stderr[1:] * units / unit, usual.stderr[1:], 1e-10)
        close([fit.scale / unit, fit.r2], [usual.scale, usual.r2], 1e-10)


@pytest.mark.parametrize("scale", SCALES)
def test_counts_are_repeated_rows(scale):
    X, y = noisy(40)
    counts = np.random.default_rng(0).integers(0, 4, 40)
    loss = fr.Huber(scale=scale)
    repeated = fr.fit(X.repeat(counts, axis=0), y.repeat(counts), loss=loss)
    X[counts == 0] = np.nan
    counted = fr.fit(X, y, weights=fr.Counts(counts), loss=loss)
    for name in ("theta", "stderr", "scale", "r2", "cost", "deviance"):
        close(getattr(counted, name), getattr(repeated, name), 1e-10)


@pytest.mark.parametrize("m", [30, 15_000])
@pytest.mark.parametrize("scale", ["mad", "joint"])
def test_a_scale_of_zero_gives_the_exact_fit(m, scale):
    X, noise = noisy(m)
    y = X @ [1, 2, 3] + 4 + noise * (np.arange(m) % 7 == 0)
    fit = fr.fit(X, y, loss=fr.Huber(scale=scale))
    close(fit.theta, [4, 1, 2, 3], 1e-14)
    assert fit.scale == 0
    constant = fr.fit(X, np.full(m, 0.1), loss=fr.Huber(scale=scale))
    assert (constant.theta.tolist(), constant.scale) == ([0.1, 0, 0, 0], 0)


@pytest.mark.parametrize("m", [100, 15_000])
def test_a_bare_majority_that_fits_exactly_is_found(m):
    X, noise = noisy(m)
    y = X @ [1, 2, 3] + 4 + (10 + np.abs(noise)) * (np.arange(m) % 5 < 2)
    fit = fr.fit(X, y, loss="huber")
    close(fit.theta, [4, 1, 2, 3], 1e-14)
    assert fit.scale == 0


def test_a_slope_that_is_only_rounding_has_no_p_value():
    X, _ = noisy(50)
    fit = fr.fit(X, 1 + 0.3 * X[:, 0] + 1e12 * (np.arange(50) < 5), loss="huber")
    with pytest.warns(fr.FastregWarning, match="rounding"):
        np.testing.assert_array_equal(fit.pvalues, [0, 0, np.nan, np.nan])


def test_a_plane_through_a_few_rows_is_no_exact_fit():
    X, y = noisy(7)
    theirs = sm.RLM(y, reference.with_ones(X)).fit(conv="coefs", tol=1e-13, maxiter=5000)
    close(fr.fit(X, y, loss="huber").theta, theirs.params, 1e-9)


@pytest.mark.parametrize("scale", SCALES)
def test_extreme_thresholds_give_least_squares_and_least_absolute_deviations(scale):
    X, y = noisy()
    wide, plain = fr.fit(X, y, loss=fr.Huber(1e300, scale)), fr.fit(X, y)
    for name in ("theta", "stderr", "r2", "cost"):
        close(getattr(wide, name), getattr(plain, name), 1e-12)
    for threshold in (1e-14, 1e-300):
        narrow = fr.fit(X, y, loss=fr.Huber(threshold, scale))
        close(np.abs(narrow.residuals(X, y)).sum(), least_absolute_cost(X, y), 1e-11)


def test_redundant_features_get_the_smallest_slopes():
    X, y = noisy()
    slopes = fr.fit(X, y, loss="huber").coef
    doubled = np.column_stack([X, 2 * X[:, 0]])
    with pytest.warns(fr.CollinearityWarning, match="smallest"):
        fit = fr.fit(doubled, y, loss="huber")
    close(fit.coef, [slopes[0] / 5, *slopes[1:], 2 * slopes[0] / 5], 1e-12)
    assert np.isnan(fit.stderr).tolist() == [False, True, False, False, True]
    with pytest.warns(fr.CollinearityWarning, match="Dropped"):
        close(fr.fit(doubled, y, loss="huber", collinear="drop").coef, [*slopes, 0], 1e-12)


@pytest.mark.parametrize("m", [200, 15_000])
def test_terms_sparse_rows_and_gaps_are_read_as_plain_rows(m):
    X, y = noisy(m)
    X[np.abs(X) < 1] = 0
    expected = fr.fit(X, y, loss="huber")
    close(fr.fit(scipy.sparse.csr_array(X), y, loss="huber").theta, expected.theta, 1e-11)
    gappy = fr.fit(np.vstack([X, X[:1]]), np.append(y, np.nan), loss="huber", missing="drop")
    close(gappy.stderr, expected.stderr, 1e-11)
    level = np.arange(m) % 20
    made = np.column_stack([level[:, None] == np.arange(1, 20), X[:, 0] ** 2])
    fit = fr.fit_formula("y ~ C(g) + I(x**2)", {"y": y, "x": X[:, 0], "g": level}, loss="huber")
    certify(fit, made, y)


def test_standardize_penalises_scaled_slopes():
    X, y = noisy()
    X *= [1, 100, 0.01]
    fit = fr.fit(X, y, loss="huber", l2=30, standardize=True)
    close(fit.coef * X.std(axis=0), fr.fit(X / X.std(axis=0), y, loss="huber", l2=30).coef, 1e-11)


@pytest.mark.parametrize("m", [200, 40_000])
def test_the_null_fit_is_the_best_constant_at_the_same_scale(m):
    X, y = noisy(m)
    fit = fr.fit(X, y, loss="huber")
    null = minimize_scalar(lambda level: fit.loss.deviance(level, y, fit.scale).sum()).fun
    close(fit.r2, 1 - fit.loss.deviance(fit.predict(X), y, fit.scale).sum() / null, 1e-11)


def test_values_that_are_not_finite_are_named():
    X, y = noisy()
    y[7] = np.nan
    with pytest.raises(ValueError, match="row 7"):
        fr.fit(X, y, loss="huber")
    with pytest.raises(ValueError, match="weight"):
        fr.fit(X, y, loss="huber", weights=np.zeros(len(y)))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("l2", [1e-3, 50.0, np.arange(90.0)])
def test_wide_data_with_a_penalty(l2, intercept):
    X, y = noisy(20, 90)
    weights = np.arange(1.0, 21)
    fit = fr.fit(X, y, loss=fr.Huber(scale=0.01), l2=l2, weights=weights, intercept=intercept)
    scores = weights * (y - fit.predict(X)).clip(-0.01345, 0.01345)
    assert np.abs(X.T @ scores - l2 * fit.coef).max() < 1e-8
    assert not intercept or abs(scores.sum()) < 1e-8


def test_mostly_zero_targets_give_true_zeros():
    X, y = noisy()
    assert not fr.fit(X, y * (y > 8), loss="huber").theta.any()
