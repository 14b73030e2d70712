"""Absorbed effects on hard numbers, against exact fractions."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastreg as fr
from tests.panels import Dummies, chain, data_for, dummies, effects_of, exact_fit, panel

pytestmark = pytest.mark.both_routes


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


@pytest.mark.pairwise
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


@pytest.mark.pairwise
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


@pytest.mark.pairwise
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


def test_wide_weights_with_columns_that_the_effects_explain():
    X, _, keys = panel("three")
    rng = np.random.default_rng(0)
    effects = effects_of(keys, rng, 2)
    Y = np.column_stack([effects[:, 0], X.sum(axis=1), np.full(len(X), 0.1)])
    X = np.column_stack([X, effects[:, 1], np.full(len(X), 0.3)])
    with pytest.warns(fr.CollinearityWarning, match="absorb 'x4'.* 'x5'") as caught:
        fit = fr.fit(X, Y, absorb=keys, weights=10 ** rng.uniform(-4, 4, len(X)))
    assert len(caught) == 1
    assert_allclose(fit.predict(X, absorb=keys), Y, atol=1e-9)


@pytest.mark.kernel_route
@pytest.mark.parametrize("sets", [2, 3])
@pytest.mark.parametrize("decades", [4, 6, 8])
def test_light_rows_that_link_heavy_ones_are_fitted_or_warn(decades, sets):
    rng = np.random.default_rng(0)
    workers, firms = chain(rng)
    keys = [workers, firms, workers // 3][:sets]
    X, y = data_for(keys, rng)
    weights = 10 ** rng.uniform(-decades, decades, len(y))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = fr.fit(X, y, absorb=keys, weights=weights)
    # Along a chain, the effects can fit the mean of each pair of rows, and no more.
    pairs = (y - X @ fit.coef).reshape(-1, 2)
    means = np.average(pairs, axis=1, weights=weights.reshape(-1, 2))
    errors = np.abs(y - fit.predict(X, absorb=keys) - (pairs - means[:, None]).ravel())
    assert decades > 6 if caught else errors.max() < 1e-6


@pytest.mark.parametrize("size", [1e8, 1e16])
@pytest.mark.parametrize("column", [0, -1])
def test_a_wild_singleton_changes_no_slope(column, size):
    X, y, keys = panel("cascade")
    right = Dummies(X, y, keys)
    data = np.column_stack([X, y])
    data[-1, column] = size
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = fr.fit(data[:, :-1], data[:, -1], absorb=keys)
    assert_allclose(fit.coef, right.coef, rtol=1e-10)
    assert_allclose(fit.stderr[1:], right.stderr, rtol=1e-8)
    assert len(caught) == (size > 1e14)
    if caught:  # the cure that it names
        rest = {"absorb": keys, "weights": np.abs(data).max(axis=1) < size}
        robust = fit.robust(data[:, :-1], data[:, -1], "HC1", **rest)
        assert_allclose(robust.cov[1:, 1:], right.heteroskedastic("HC1"), rtol=1e-8)


@pytest.mark.pairwise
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
