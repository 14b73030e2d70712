"""A default grid goes on until the held-out error has stopped falling."""

import numpy as np
import pytest
from scipy import sparse

import fastreg as fr
from tests.problems import close, noting_warnings, quietly

SEARCHES = [(fr.lasso_cv, {}), (fr.lasso_cv, {"l1_ratio": 0.3}), (fr.ridge_cv, {})]


@pytest.mark.pairwise
@pytest.mark.both_routes
@pytest.mark.parametrize(("search", "options"), SEARCHES)
@pytest.mark.parametrize("units", [(1e4, 1, 1), (1e9, 1, 1e-9), (1, 1, 1e-6)])
def test_features_in_any_units_are_found(search, options, units):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(1000, 3))
    fit = search(Z * units, Z.sum(axis=1) + 0.1 * rng.normal(size=1000), **options)
    np.testing.assert_allclose(fit.coef * units, 1, atol=0.02)
    grid = fit.l1s[::-1] if search is fr.lasso_cv else fit.l2s
    np.testing.assert_allclose(grid[1:] / grid[:-1], grid[-1] / grid[-2])
    assert len(fit.path) == len(fit.cv_errors) == len(grid)


@pytest.mark.parametrize(("search", "options"), SEARCHES)
def test_the_difference_of_like_features_is_found(search, options):
    a, b, noise = np.random.default_rng(1).normal(size=(3, 300))
    Y = np.column_stack([a + b + 0.1 * noise, a - b])
    assert (search(np.column_stack([a, a + 1e-6 * b]), Y, **options).r2 > 0.99).all()


@pytest.mark.parametrize(("search", "options"), SEARCHES)
def test_a_plateau_far_below_the_first_error_is_crossed(search, options):
    a, b, noise = np.random.default_rng(2).normal(size=(3, 200))
    fit = search(np.column_stack([a, 1e-5 * b]), 1e6 * a + b + 0.01 * noise, **options)
    np.testing.assert_allclose(fit.coef, [1e6, 1e5], rtol=0.01)


@pytest.mark.parametrize(
    ("shape", "hold"),
    [((60, 90), np.asarray), ((50, 420), np.asarray), ((50, 420), sparse.csr_array)],
)
def test_wide_data_crosses_a_plateau(shape, hold):
    rng = np.random.default_rng(3)
    X = rng.normal(size=shape)
    y = X[:, :3].sum(axis=1) + 0.1 * rng.normal(size=len(X))
    X[:, 0] *= 1e5
    fit = fr.lasso_cv(hold(X), y, folds=3)
    assert (fit.coef[1:3] > 0.8).all() and fit.cv_errors.min() < 0.2


@pytest.mark.parametrize("seed", range(12))
def test_no_weaker_penalty_does_better(seed):
    rng = np.random.default_rng(seed)
    m, n = rng.integers(30, 200), rng.integers(2, 20)
    Z = rng.normal(size=(m, n))
    y = Z @ (rng.normal(size=n) * (rng.random(n) < 0.5)) + rng.normal(size=m) / 10 ** (seed % 3)
    X = Z * 10.0 ** rng.integers(-3, 4, n)
    options = {"weights": rng.random(m) + 0.1, "intercept": seed % 2 == 0}
    for search, name in ((fr.lasso_cv, "l1s"), (fr.ridge_cv, "l2s")):
        fit = search(X, y, **options)
        grid = getattr(fit, name)
        beyond = [10 * grid.max(), *grid.min() * np.geomspace(1, 1e-12, 40), 0]
        longer, _ = noting_warnings(search, X, y, beyond, **options)
        assert fit.cv_errors.min() < 1.01 * longer.cv_errors.min()


@pytest.mark.parametrize("options", [{"bounds": (0, None)}, {"sum_to": 2}, {"rule": "1se"}])
def test_other_options_cross_a_plateau(options):
    rng = np.random.default_rng(4)
    Z = rng.normal(size=(300, 3))
    y = Z.sum(axis=1) + 0.1 * rng.normal(size=300)
    assert fr.lasso_cv(Z * [1e6, 1, 1], y, **options).r2 > 0.99


@pytest.mark.parametrize("search", [fr.lasso_cv, fr.ridge_cv])
def test_the_cure_for_a_grid_beyond_float64(search):
    x = np.arange(20.0)
    y = 1e160 * (x + np.sin(x))
    with pytest.raises(ValueError, match="Divide X and y"):
        search(1e160 * x, y)
    np.testing.assert_allclose(search(x, y / 1e160).coef, 1, atol=0.1)


def few_matter(m, n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((m, n)) + rng.standard_normal((m, 1)) + 1
    return X, X[:, :3] @ [2.0, -3.0, 1.0] + 2 + rng.standard_normal(m)


@pytest.mark.parametrize("shape", [(300, 5), (12, 401)])
@pytest.mark.parametrize(
    "options",
    [
        {"standardize": True},
        {"standardize": True, "intercept": False},
        {"bounds": (None, 0)},
        {"bounds": (0.001, None), "l1_ratio": 0.5},
        {"sum_to": 0.0, "standardize": True},
        {"sum_to": 1.0},
    ],
)
def test_the_default_grid_starts_where_the_slopes_stop_moving(shape, options):
    X, y = few_matter(*shape)
    X *= np.geomspace(1, 10, shape[1])
    if "sum_to" not in options:
        X[:, 4] = 3.0
    fit = quietly(fr.lasso_cv, X, y, folds=2, weights=np.linspace(1, 3, len(y)), **options)
    options = options | {"weights": np.linspace(1, 3, len(y))}
    ridge = 2 * len(y) * (1 / options.pop("l1_ratio", 1) - 1)

    def slopes(share):
        l1 = share * fit.l1s[0]
        return quietly(fr.fit, X, y, l1=l1, l2=ridge * l1, **options).coef

    np.testing.assert_allclose(fit.path[0, -shape[1] :], slopes(2), rtol=1e-9)
    assert not np.allclose(slopes(0.999), slopes(2), rtol=1e-9, atol=0)


@pytest.mark.both_routes
@pytest.mark.parametrize("search", [fr.lasso_cv, fr.ridge_cv])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-60, 1.0), (1e9, 1e160)])
def test_default_grids_follow_the_units(search, x_unit, y_unit):
    X, y = few_matter(80, 5)
    close(search(X * x_unit, y * y_unit).coef * x_unit / y_unit, search(X, y).coef, 1e-8)


@pytest.mark.parametrize("search", [fr.lasso_cv, fr.ridge_cv])
def test_default_grids_are_quiet_where_nothing_lies_beyond(search):
    X, y = few_matter(3000, 3)
    for target in (y, np.ones(3000), np.random.default_rng(1).standard_normal(3000)):
        assert not noting_warnings(search, X, target)[1]


def test_edges_warn_where_something_may():
    X, y = few_matter(200, 3)
    with pytest.warns(fr.GridEdgeWarning, match="standardize=True"):
        fr.lasso_cv(X * [1e40, 1e-40, 1e-40], X.sum(axis=1))
    assert fr.lasso_cv(X * [1e40, 1e-40, 1e-40], X.sum(axis=1), standardize=True).r2 > 0.999
    with pytest.warns(fr.GridEdgeWarning, match="smaller"):
        fr.lasso_cv(X, y, [100, 200])
