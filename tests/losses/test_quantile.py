"""Quantile fits, against SciPy's linear program and the conditions for a minimum."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from scipy.stats import norm

import fastreg as fr
from fastreg._losses.quantile import band


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def pinball(residuals, q):
    return residuals * (q - (residuals < 0))


def least_cost(X, y, q, weights=None, l1=0.0, intercept=True):
    """By the dual program, whose variables are the rows' pulls."""
    weights = np.ones(len(y)) if weights is None else weights
    l1 = np.broadcast_to(l1, X.shape[1]) * weights.sum()
    A, l1 = (with_ones(X), np.append(0.0, l1)) if intercept else (X, l1)
    found = linprog(
        np.append(-y, 0 * l1),
        A_eq=sparse.hstack([A.T, sparse.eye(len(l1))]),
        b_eq=0 * l1,
        bounds=np.c_[np.append((q - 1) * weights, -l1), np.append(q * weights, l1)],
    )
    return -found.fun / weights.sum()


def assert_minimum(X, y, q, theta):
    """Some pulls of the rows on the plane must balance those of all the others."""
    A = with_ones(X)
    residuals = y - A @ theta
    on_plane = np.abs(residuals) <= 1e-11 * (1 + np.abs(y))
    force = A[~on_plane].T @ (q - (residuals[~on_plane] < 0))
    distinct, counts = np.unique(A[on_plane], axis=0, return_counts=True)
    assert np.linalg.matrix_rank(distinct) == A.shape[1]  # a vertex
    bounds = np.c_[(q - 1) * counts, q * counts]
    assert linprog(0.0 * counts, A_eq=distinct.T, b_eq=-force, bounds=bounds).status == 0


def make(kind, m, n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(m, n))
    slopes = rng.normal(size=n)
    noise = rng.normal(size=m)
    if kind in ("binary", "whole"):
        X = (X > 0).astype(float)
        slopes = slopes.round() if kind == "whole" else slopes
        return X, np.round(X @ slopes + noise)
    if kind == "rare":
        X[:, :2] = 0.0
        X[5:8, 0] = X[-1, 1] = 1.0
    if kind == "correlated":
        X[:, 1:] = X[:, :1] + 1e-3 * X[:, 1:]
    if kind == "levels":
        codes = np.append(np.arange(n + 1), rng.zipf(1.5, m - n - 1) % (n + 1))
        X = (codes[:, None] == np.arange(n)).astype(float)
    if kind == "cauchy":
        noise = rng.standard_cauchy(m)
    if kind == "heteroskedastic":
        noise *= np.exp(X[:, 0])
    if kind == "exact":
        noise *= 0
    if kind == "mostly exact":
        noise *= rng.random(m) < 0.4
    y = X @ slopes + noise
    if kind == "zeros":
        y = np.exp(noise) * (rng.random(m) < 0.3)
    order = np.arange(m)
    if kind == "sorted":
        order = y.argsort()
    if kind == "duplicated":
        order = order % max(m // 20, 2 * n)
    return X[order], y[order]


KINDS = [
    "normal", "binary", "whole", "rare", "correlated", "levels", "cauchy", "heteroskedastic",
    "exact", "mostly exact", "zeros", "sorted", "duplicated",
]  # fmt: skip


@pytest.mark.both_routes
@pytest.mark.parametrize("kind", KINDS)
def test_the_cost_is_the_linear_programs(kind):
    X, y = make(kind, 60, 3)
    q = [0.001, 0.5, 0.8]
    fit = fr.fit(X, y, loss=fr.Quantile(q))
    costs = pinball(y[:, None] - with_ones(X) @ fit.theta, np.array(q)).mean(axis=0)
    assert costs == pytest.approx([least_cost(X, y, level) for level in q], rel=1e-9, abs=1e-13)
    assert fit.cost == pytest.approx(costs, rel=1e-11, abs=1e-14)


@pytest.mark.parametrize("kind", KINDS)
def test_many_rows_give_a_vertex_that_is_a_minimum(kind):
    X, y = make(kind, 3000, 5)
    for q in (0.5, 0.995):
        assert_minimum(X, y, q, fr.fit(X, y, loss=fr.Quantile(q)).theta)


@pytest.mark.both_routes
@pytest.mark.parametrize("seed", range(13))
def test_a_band_that_is_far_too_narrow_changes_no_cost(seed, monkeypatch):
    monkeypatch.setattr(band, "_band_size", lambda rows: 12)
    rng = np.random.default_rng(seed)
    X, y = make(KINDS[seed], 300, 4, seed)
    q = rng.choice([0.03, 0.5, 0.75])
    weights = rng.exponential(size=300) * (rng.random(300) < 0.9) if seed % 2 else None
    options = {"l1": rng.random(4) * [0, 0.1, 0.01, 0.1] * (seed % 3 == 0), "intercept": seed != 4}
    if KINDS[seed] == "rare":
        weights = None
    fit = fr.fit(X, y, weights=weights, loss=fr.Quantile(q), **options)
    cost = np.average(pinball(y - fit.predict(X), q), weights=weights)
    cost += options["l1"] @ np.abs(fit.coef)
    assert cost == pytest.approx(least_cost(X, y, q, weights, **options), rel=1e-9, abs=1e-13)


def test_engels_data_gives_the_published_coefficients_and_errors():
    engel = pytest.importorskip("statsmodels.datasets.engel").load_pandas().data
    fit = fr.fit_formula("foodexp ~ income", engel, loss=fr.Quantile([0.5, 0.9]))
    expected = [[81.48224742, 67.35087208], [0.56018055, 0.68629948]]
    np.testing.assert_allclose(fit.theta, expected, rtol=1e-8)
    in_r = [[19.2506603, 22.3953831], [0.0282772097, 0.0284907224]]
    np.testing.assert_allclose(fit.stderr, in_r, rtol=1e-7)


# From summary(rq(y ~ X, tau, weights = w), se = "nid"), for the quantiles 0.1, 0.5 and 0.9.
PLAIN_IN_R = [
    [0.759949977, 0.351349726, 0.374200883, 0.374963516],
    [0.44306987, 0.247078267, 0.259973813, 0.254037228],
    [1.08603707, 0.514709126, 0.542716041, 0.514570326],
]
WEIGHTED_IN_R = [
    [0.266947188, 0.172715318, 0.16441735, 0.164999306],
    [0.147765194, 0.0947187853, 0.0884566179, 0.0883607307],
    [0.314996293, 0.18451926, 0.182470461, 0.182497782],
]


@pytest.mark.parametrize(("seed", "m", "in_r"), [(0, 400, PLAIN_IN_R), (1, 3000, WEIGHTED_IN_R)])
def test_errors_are_those_of_rs_quantreg(seed, m, in_r):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 2, (m, 3))
    y = X @ [1, -2, 0.5] + (1 + X[:, 0]) * rng.standard_t(4, m)
    weights = rng.uniform(0.5, 3, m) if in_r is WEIGHTED_IN_R else None
    fit = fr.fit(X, y, weights=weights, loss=fr.Quantile([0.1, 0.5, 0.9]))
    np.testing.assert_allclose(fit.stderr.T, in_r, rtol=1e-6)


def test_neighbours_that_cross_in_half_the_rows_give_no_errors():
    X, y = make("normal", 301, 3)
    assert np.isnan(fr.fit(X, y + 0.3, loss=fr.Quantile(0.3), intercept=False).stderr).all()


def test_a_y_that_is_mostly_zero_gets_exact_zeros():
    X, y = make("normal", 301, 3)
    assert not fr.fit(X, y * (y > 3), loss=fr.Quantile()).theta.any()


@pytest.mark.parametrize("l1", [0.0, 0.01])
@pytest.mark.parametrize("kind", ["normal", "whole", "zeros", "exact", "mostly exact"])
def test_many_slopes_start_from_the_interior_and_reach_the_minimum(kind, l1, monkeypatch):
    monkeypatch.setattr(band, "_MANY_AXES", 0)
    X, y = make(kind, 150, 8)
    fit = fr.fit(X, y, loss=fr.Quantile(0.4), l1=l1)
    assert fit.cost == pytest.approx(least_cost(X, y, 0.4, l1=l1), rel=1e-9, abs=1e-13)


@pytest.mark.both_routes
@pytest.mark.parametrize("formula", ["y ~ x + C(g)", "y ~ C(g)"])
def test_many_levels_give_the_fit_of_their_dummies(formula):
    rng = np.random.default_rng(0)
    g, x, w = rng.integers(70, size=5000), rng.normal(size=5000), rng.random(5000)
    y = np.sin(g) + x + rng.normal(size=5000)
    X = 1.0 * (g[:, None] == np.arange(1, 70))
    X = np.c_[x, X] if "x" in formula else X
    plain = fr.fit(X[9:], y[9:], weights=w[9:], loss=fr.Quantile(0.4))
    y[:5] = np.nan
    data = {"y": y, "x": x, "g": np.where(np.isin(np.arange(5000), range(5, 9)), np.nan, g)}
    fit = fr.fit_formula(formula, data, weights=w, loss=fr.Quantile(0.4), missing="drop")
    np.testing.assert_allclose(np.sort(fit.theta), np.sort(plain.theta), rtol=1e-9)
    np.testing.assert_allclose(np.sort(fit.stderr), np.sort(plain.stderr), rtol=1e-7)


@pytest.mark.both_routes
@pytest.mark.parametrize("weighted", [False, True])
def test_errors_follow_hendricks_and_koenkers_formula(weighted):
    m, q = 8000, 0.3
    X, y = make("heteroskedastic", m, 2)
    w = np.random.default_rng(1).uniform(0.5, 30, m) if weighted else np.ones(m)
    x = norm.ppf(q)
    h = (norm.ppf(0.975) ** 2 * 1.5 * norm.pdf(x) ** 2 / (2 * x**2 + 1) / m) ** (1 / 3)
    fit = fr.fit(X, y, weights=w if weighted else None, loss=fr.Quantile([q, q - h, q + h]))
    A = with_ones(X) * w[:, None]
    gaps = A @ (fit.theta[:, 2] - fit.theta[:, 1])
    bread = np.linalg.inv(A.T @ (A * np.where(gaps > 1e-11, 2 * h / gaps, 0.0)[:, None]))
    np.testing.assert_allclose(fit.cov[0], q * (1 - q) * bread @ A.T @ A @ bread, rtol=1e-6)


@pytest.mark.numpy_route
def test_intervals_cover_under_heteroskedasticity():
    rng = np.random.default_rng(0)
    truth = np.array([norm.ppf(0.75), 1 + norm.ppf(0.75)])
    covered = []
    for _ in range(100):
        x = rng.random(200)
        fit = fr.fit(x, x + (1 + x) * rng.normal(size=200), loss=fr.Quantile(0.75))
        covered.append(np.abs(fit.theta - truth) < 1.97 * fit.stderr)
    assert 0.9 <= np.mean(covered) < 0.99


@pytest.mark.parametrize(("kind", "q"), [("binary", 0.5), ("zeros", 0.5), ("normal", 0.999)])
def test_ties_and_empty_tails_give_no_errors_and_say_why(kind, q):
    fit = fr.fit(*make(kind, 3000, 2), loss=fr.Quantile(q))
    assert np.isnan(fit.stderr).all()
    assert "density" in str(fit.summary())


def test_only_rare_dummies_lose_their_errors():
    fit = fr.fit(*make("rare", 3000, 3), loss=fr.Quantile())
    assert np.isnan(fit.stderr).tolist() == [False, True, True, False]
    assert "too few rows" in " ".join(str(fit.summary()).split())


@pytest.mark.parametrize("m", [200, 6000])
def test_counts_are_repeated_rows(m):
    X, y = make("normal", m, 2)
    counts = np.random.default_rng(1).integers(0, 7, m)
    loss = fr.Quantile(0.37)
    counted = fr.fit(X, y, weights=fr.Counts(counts), loss=loss)
    repeated = fr.fit(X.repeat(counts, axis=0), y.repeat(counts), loss=loss)
    for name in ("theta", "stderr", "cost", "r2", "deviance", "df_resid"):
        np.testing.assert_allclose(getattr(counted, name), getattr(repeated, name), 1e-8)
    assert np.isfinite(counted.stderr).all()


@pytest.mark.both_routes
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e150, 1e150), (1e-150, 1e-150), (1e-80, 1e70)])
def test_units_do_not_matter(x_unit, y_unit):
    X, y = make("normal", 6000, 2)
    plain = fr.fit(X, y, loss=fr.Quantile(0.8))
    fit = fr.fit(X * x_unit, y * y_unit, loss=fr.Quantile(0.8))
    units = y_unit / np.array([1, x_unit, x_unit])
    np.testing.assert_allclose(fit.theta / units, plain.theta, rtol=1e-12)
    np.testing.assert_allclose(fit.stderr / units, plain.stderr, rtol=1e-9)


@pytest.mark.both_routes
def test_offsets_and_near_redundancy_lose_no_digits():
    X, y = (np.round(values * 2**16) / 2**16 for values in make("normal", 6000, 2))
    plain = fr.fit(X, y, loss=fr.Quantile(0.3))
    moved = fr.fit(X + 1e9, y - 1e9, loss=fr.Quantile(0.3))
    np.testing.assert_allclose(moved.coef, plain.coef, rtol=1e-13)
    np.testing.assert_allclose(moved.stderr[1:], plain.stderr[1:], rtol=1e-6)
    mixing = np.array([[1, 1], [0, 2.0**-26]])
    mixed = fr.fit(X @ mixing, y, loss=fr.Quantile(0.3))
    np.testing.assert_allclose(mixed.coef, np.linalg.solve(mixing, plain.coef), rtol=1e-12)
    assert mixed.stderr[2] == pytest.approx(plain.stderr[2] * 2**26, rel=1e-4)


@pytest.mark.both_routes
def test_how_far_an_outlier_lies_does_not_matter():
    X, y = make("normal", 6000, 2)
    y[::50] = 100.0
    near = fr.fit(X, y, loss=fr.Quantile())
    y[::50] = 1e100
    far = fr.fit(X, y, loss=fr.Quantile())
    np.testing.assert_allclose(far.theta, near.theta, rtol=1e-13)
    np.testing.assert_allclose(far.stderr, near.stderr, rtol=1e-9)
    np.testing.assert_allclose(far.pvalues, near.pvalues, rtol=1e-5)


def test_redundant_columns_get_the_smallest_slopes_or_are_dropped():
    X, y = make("normal", 500, 2)
    loss = fr.Quantile([0.3, 0.6])
    plain = fr.fit(X, y, loss=loss)
    level, first, second = plain.theta
    wider = np.c_[X, 2 * X[:, 0]]
    with pytest.warns(fr.CollinearityWarning):
        fit = fr.fit(wider, y, loss=loss)
        dropped = fr.fit(wider, y, loss=loss, collinear="drop")
    np.testing.assert_allclose(fit.theta, [level, first / 5, second, first * 2 / 5], rtol=1e-10)
    np.testing.assert_allclose(dropped.theta, [level, first, second, 0 * first], rtol=1e-10)
    np.testing.assert_allclose(fit.stderr[2], plain.stderr[2], rtol=1e-8)
    np.testing.assert_allclose(fit.fvalue, plain.fvalue, rtol=1e-8)
    assert np.isnan(fit.stderr[[1, 3]]).all()


@pytest.mark.both_routes
@pytest.mark.parametrize("shape", [(30, 200), (400, 6), (5, 8)])
def test_the_lasso_is_the_linear_programs_with_exact_zeros(shape):
    X, y = make("normal", *shape)
    X = X * np.arange(1, shape[1] + 1) + 5
    X[:, 1] = 0.0 if shape[0] < 400 else X[:, 0]
    fit = fr.fit(X, y, loss=fr.Quantile(0.4), l1=0.08, standardize=True)
    l1 = 0.08 * X.std(axis=0)
    cost = pinball(y - fit.predict(X), 0.4).mean() + l1 @ np.abs(fit.coef)
    assert cost == pytest.approx(least_cost(X, y, 0.4, l1=l1), rel=1e-9)
    assert fit.cost == pytest.approx(cost, rel=1e-11)
    assert 0 < np.count_nonzero(fit.coef) < min(shape)
    assert np.isnan(fit.stderr).all()


def test_with_no_feature_that_varies_the_lasso_gives_the_quantile():
    fit = fr.fit(np.ones((3, 4)), [1.0, 7.0, 2.0], loss=fr.Quantile(), l1=1.0)
    assert fit.theta.tolist() == [2, 0, 0, 0, 0]


def test_terms_and_missing_rows_give_the_fit_of_their_columns():
    X, y = make("normal", 9000, 1)
    X[::7] = y[3::11] = np.nan
    loss = fr.Quantile(0.9)
    fit = fr.fit(X, y, loss=loss, expand=fr.Polynomial(2), missing="drop")
    kept = ~np.isnan(X[:, 0] + y)
    plain = fr.fit(np.c_[X, X**2][kept], y[kept], loss=loss)
    for name in ("theta", "stderr", "cost", "r2"):
        np.testing.assert_allclose(getattr(fit, name), getattr(plain, name), rtol=1e-9)
    null = pinball(y[kept] - np.quantile(y[kept], 0.9, method="inverted_cdf"), 0.9).mean()
    assert fit.r2 == pytest.approx(1 - fit.cost / null, rel=1e-12)


@pytest.mark.parametrize("l1", [0.0, 0.1])
def test_values_that_are_not_finite_are_refused(l1):
    X, y = make("normal", 50, 2)
    X[7, 1] = np.inf
    with pytest.raises(ValueError, match="row 7"):
        fr.fit(X, y, loss=fr.Quantile(), l1=l1)


def test_threads_do_not_change_a_bit():
    X, y = make("whole", 60_000, 14)
    previous = fr.set_threads(1)
    try:
        one = fr.fit(X, y + X[:, 0] / 3, loss=fr.Quantile(0.7))
        fr.set_threads(3)
        three = fr.fit(X, y + X[:, 0] / 3, loss=fr.Quantile(0.7))
    finally:
        fr.set_threads(previous)
    assert one.theta.tobytes() == three.theta.tobytes()
    assert one.cost == three.cost


@pytest.mark.both_routes
@pytest.mark.parametrize(("kind", "l1"), [("zeros", 0.0), ("cauchy", 0.0), ("whole", 0.01)])
def test_the_interior_point_method_leads_to_the_same_minimum(kind, l1, monkeypatch):
    X, y = make(kind, 6000, 3)
    options = {"loss": fr.Quantile(0.6), "weights": np.arange(6000) % 4, "l1": l1}
    expected = fr.fit(X, y, **options).cost
    monkeypatch.setattr(band, "_is_near", lambda descent, size: False)
    assert fr.fit(X, y, **options).cost == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("l1", [0.0, 0.1])
@pytest.mark.filterwarnings("ignore::fastreg.CollinearityWarning")
def test_features_that_are_all_zero_get_no_slopes(l1):
    fit = fr.fit(np.zeros((3, 2)), [1.0, 7, -2], loss=fr.Quantile(), intercept=False, l1=l1)
    assert fit.theta.tolist() == [0, 0]
    assert fit.cost == pytest.approx(5 / 3)


def test_far_more_features_than_rows_need_a_penalty():
    with pytest.raises(ValueError, match="Pass l1="):
        fr.fit(*make("normal", 20, 200), loss=fr.Quantile())
