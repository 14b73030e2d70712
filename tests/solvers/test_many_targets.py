"""Many targets share one pass, one factor and matrix products."""

import pickle

import numpy as np
import pandas as pd
import pytest

import fastreg as fr
from fastreg._moments.many import ManyMoments
from fastreg._passes.compiled import many, panels
from fastreg._solvers.direct.outcome import moments_behind
from fastreg.sklearn import LinearRegression
from tests import reference


def problem(m=300, n=6, k=70, condition=3.0, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    rotation = np.linalg.qr(rng.normal(size=(n, n)))[0]
    X = rng.normal(size=(m, n)) * np.geomspace(1, 1 / condition, n) @ rotation
    Y = X @ rng.normal(size=(n, k)) + noise * rng.normal(size=(m, k))
    return X + rng.normal(size=n), Y + 100 * rng.normal(size=k)


def is_shared(model):
    return isinstance(moments_behind(model._result)[0], ManyMoments)


LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "float32": np.float32,
    "integers": lambda values: (10 * values).astype(int),
    "frame": lambda values: pd.DataFrame(values).astype({0: "Float64", 3: "float32"}),
}


@pytest.mark.pairwise
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("l2", [0.0, 3.0])
@pytest.mark.parametrize("n", [6, 101])
def test_the_fit_matches_numpy(n, layout, weighted, intercept, l2, monkeypatch):
    monkeypatch.setattr(many, "_LONGEST_SUM", 512)
    monkeypatch.setattr(many, "_TILE_COLUMNS", 40)
    monkeypatch.setattr(panels, "_PANEL_CELLS", 2**15)
    monkeypatch.setattr(panels, "_LONGEST_SUM", 1024)
    monkeypatch.setattr(panels, "_TALLEST", 100)
    X, Y = map(LAYOUTS[layout], problem(m=1301, n=n))
    weights = np.arange(1301.0) % 4 if weighted else None
    options = {"intercept": intercept, "weights": weights, "l2": l2}
    model = fr.fit(X, Y, **options)
    assert is_shared(model)
    plain_X, plain_Y = np.array(X, dtype=float), np.array(Y, dtype=float)
    expected = reference.solve(plain_X, plain_Y, **options)
    np.testing.assert_allclose(model.theta, expected, rtol=1e-9, atol=1e-9)
    alone = fr.fit(plain_X, plain_Y[:, -1], **options)
    for name in ("r2", "sigma", "stderr"):
        np.testing.assert_allclose(getattr(model, name)[..., -1], getattr(alone, name), rtol=1e-9)
    predictions = reference.hypothesis(plain_X, expected, intercept)
    np.testing.assert_allclose(model.predict(X), predictions, atol=1e-8)
    np.testing.assert_allclose(model.residuals(X, Y), plain_Y - predictions, atol=1e-8)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("condition", "noise"), [(30, 1), (2000, 1), (3, 1e-5), (3, 0), (1e7, 1)])
def test_hard_columns_keep_the_promise(condition, noise, weighted):
    X, Y = problem(m=600, n=12, k=180, condition=condition, noise=noise)
    weights = 1 + np.arange(600.0) % 3 if weighted else None
    model = fr.fit(X, Y, weights=weights)
    assert is_shared(model) == (condition < 1e7)
    for t in (0, 179):
        exact = reference.solve_exactly(X, Y[:, t], weights=weights)[0][1:]
        assert reference.promised_error(model.coef[:, t], exact, X, Y[:, t], True, weights) < 1e-11
        alone = fr.fit(X, Y[:, t], weights=weights, precision="extended")
        np.testing.assert_allclose(model.sigma[t], alone.sigma, rtol=1e-6, atol=1e-13)


def test_ridge_repeats_its_refinement():
    X, Y = problem(m=600, n=12, k=180, condition=6e4)
    model = fr.fit(X, Y, l2=1e-7)
    assert is_shared(model)
    assert model._result.solved.error > 1e-6
    exact = reference.solve_exactly(X, Y[:, 5], l2=1e-7)[0][1:]
    assert reference.promised_error(model.coef[:, 5], exact, X, Y[:, 5]) < 1e-11


def test_a_close_fit_among_loose_ones_keeps_its_residual():
    X, Y = problem(n=40)
    Y[:, 11] = X[:, 0] + 1e-11 * Y[:, 11]
    sigma = fr.fit(X, Y).sigma
    for t in (10, 11):
        np.testing.assert_allclose(
            sigma[t] ** 2 * 259, reference.solve_exactly(X, Y[:, t])[1], 1e-6
        )


@pytest.mark.parametrize("n", [6, 101])
def test_missing_values_are_named_or_dropped(n):
    X, Y = problem(n=n)
    Y[7, 60] = X[9, 2] = np.nan
    with pytest.raises(ValueError, match="row 7"):
        fr.fit(X, Y)
    with pytest.warns(fr.FastregWarning, match="for the other targets too"):
        model = fr.fit(X, Y, missing="drop")
    expected = reference.solve(np.delete(X, [7, 9], 0), np.delete(Y, [7, 9], 0))
    np.testing.assert_allclose(model.theta, expected, atol=1e-9)
    assert np.array_equal(np.isnan(model.predict(X)).all(axis=1), np.arange(300) == 9)
    with pytest.raises(ValueError, match="row 9"):
        fr.hypothesis(X, np.zeros((n + 1, 70)))


def test_constant_columns_need_no_other_pass():
    X, Y = problem()
    X[:, 1] = Y[:, 5] = 0.0
    X[:, 2] = Y[:, 6] = 7.1
    model = fr.fit(X, Y, l2=1.0)
    assert is_shared(model)
    np.testing.assert_allclose(model.theta, reference.solve(X, Y, l2=1.0), atol=1e-9)


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_an_extreme_target_is_rescaled(scale):
    X, Y = problem()
    scales = np.where(np.arange(70) == 3, scale, 1.0)
    np.testing.assert_allclose(fr.fit(X, Y * scales).theta / scales, reference.solve(X, Y), 1e-8)


@pytest.mark.both_routes
@pytest.mark.parametrize("k", [8, 70])
@pytest.mark.parametrize("n", [6, 63, 170])
def test_predictions_keep_the_digits_of_large_offsets(n, k):
    X, Y = problem(n=n, k=k)
    X = np.round(X * 1024) / 1024
    expected = reference.hypothesis(X, reference.solve(X, Y))
    np.testing.assert_allclose(fr.fit(X + 2.0**36, Y).predict(X + 2.0**36), expected, atol=1e-10)


@pytest.mark.pairwise
@pytest.mark.parametrize("rows", [1, 2, 7, 259, 9001])
@pytest.mark.parametrize("k", [8, 13, 259])
@pytest.mark.parametrize("order", ["C", "F"])
def test_residuals_of_any_number_of_rows(rows, k, order):
    model = fr.fit(*problem(n=6, k=k))
    rng = np.random.default_rng(rows)
    X, Y = (np.asarray(rng.standard_normal((rows, width)), order=order) for width in (6, k))
    expected = Y - reference.hypothesis(X, model.theta)
    np.testing.assert_allclose(model.residuals(X, Y), expected, atol=1e-11)
    Y[-1, -1] = np.inf
    with pytest.raises(ValueError, match=f"row {rows - 1}"):
        model.residuals(X, Y)


@pytest.mark.parametrize("weights", [None, np.arange(300.0) % 3])
def test_each_target_keeps_its_own_rows_beside_complete_ones(weights):
    X, Y = problem(n=20, k=90)
    Y[np.arange(10, 100, 10), np.arange(9)] = X[4, 4] = np.nan
    table = fr.fit_each(X, Y, weights=weights, missing="drop")
    for t in (0, 8, 9, 89):
        alone = fr.fit(X, Y[:, t], weights=weights, missing="drop")
        np.testing.assert_allclose(table.theta[t], alone.theta, atol=1e-9)
        np.testing.assert_allclose(table.stderr[t], alone.stderr, rtol=1e-9)
    with pytest.raises(ValueError, match="row 10"):
        fr.fit_each(np.nan_to_num(X), Y)


def test_the_bits_do_not_depend_on_the_threads():
    X, Y = problem(m=3000, n=120, condition=3000)
    previous = fr.set_threads(1)
    try:
        alone = fr.fit(X, Y).predict(X)
        fr.set_threads(3)
        assert np.array_equal(fr.fit(X, Y).predict(X), alone)
    finally:
        fr.set_threads(previous)


def test_the_gradient_matches_numpy():
    X, Y = problem(n=40)
    theta = np.random.default_rng(1).normal(size=(41, 70))
    for weights in (None, np.arange(300.0) % 3):
        for ours, theirs in ((fr.cost, reference.cost), (fr.gradient, reference.gradient)):
            expected = theirs(X, Y[:, 9], theta[:, 9], weights=weights)
            np.testing.assert_allclose(ours(X, Y, theta, weights=weights)[..., 9], expected, 1e-10)


def test_a_pickled_estimator_goes_on_from_shared_moments():
    X, Y = problem(k=130)
    estimator = pickle.loads(pickle.dumps(LinearRegression().fit(X[:200], Y[:200])))
    estimator.partial_fit(X[200:], Y[200:])
    np.testing.assert_allclose(estimator.coef_.T, reference.solve(X, Y)[1:], atol=1e-10)
