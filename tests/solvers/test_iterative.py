"""When `fit` iterates, and that it keeps the accuracy promise when it does."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import fastreg as fr
from fastreg._solvers import choice
from fastreg.sklearn import Ridge
from tests.problems import assert_promise, noting_warnings, problem, scattered

pytestmark = pytest.mark.both_routes


def by_lstsq(X, y, l2=0.0, weights=None):
    """The smallest slopes, by an orthogonal factorisation."""
    weights = np.ones(len(X)) if weights is None else weights
    roots = np.sqrt(weights)
    Z = (X - np.average(X, axis=0, weights=weights)) * roots[:, None]
    targets = ((y - np.average(y, axis=0, weights=weights)).T * roots).T
    n = X.shape[1]
    stacked = np.concatenate([targets, np.zeros((n, *y.shape[1:]))])
    return np.linalg.lstsq(np.vstack([Z, np.eye(n) * np.sqrt(l2)]), stacked, rcond=1e-12)[0]


@pytest.fixture
def iterating(monkeypatch):
    """Make small problems iterate as large ones do."""
    monkeypatch.setattr("fastreg._api.dispatch._ALWAYS_DIRECT", 10)
    monkeypatch.setattr(choice, "_RESOLVABLE", 10)
    monkeypatch.setattr(choice, "direct_cost", lambda source: 1e12)


def mostly_zeros(rng, m=600, n=60):
    return rng.normal(size=(m, n)) * (rng.random((m, n)) < 0.1)


@pytest.mark.pairwise
@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("l2", [0.0, 1e-6, 1.0])
@pytest.mark.parametrize("gap", [1.0, 1e-2, 1e-4, 1e-8])
def test_iterating_keeps_the_promise(iterating, hold, l2, gap):
    rng = np.random.default_rng(0)
    X = mostly_zeros(rng)
    X[:, -3:] = X[:, :3] * (1 + gap * rng.normal(size=(600, 3)))
    Y = X @ rng.normal(size=(60, 2)) + rng.normal(size=(600, 2)) * [1, 0]
    options = {"l2": l2, "weights": rng.random(600) + 0.5}
    fit = fr.fit(hold(X), Y, **options)
    assert_promise(fit.coef, fr.fit(X, Y, precision="extended", **options).coef, X, Y)
    if gap == 1 or l2 == 1:
        assert fit.solver == "conjugate_gradient"
        assert_promise(fit.coef, by_lstsq(X, Y, **options), X, Y)


@pytest.mark.parametrize("kind", ["copy", "indicators", "constant"])
def test_iterating_finds_the_smallest_slopes(iterating, kind):
    rng = np.random.default_rng(1)
    X = mostly_zeros(rng)
    if kind == "copy":
        X[:, 1] = 100 * X[:, 0]
    elif kind == "indicators":
        X[:, :8] = np.eye(8)[rng.geometric(0.4, 600).clip(max=8) - 1]
    else:
        X[:, :2] = [0, 3]
    y = X @ rng.normal(size=60) + rng.normal(size=600)
    with pytest.warns(fr.CollinearityWarning, match="'x1', 'x2'.* smallest"):
        fit = fr.fit(sparse.csr_array(X), y)
    assert fit.solver == "conjugate_gradient"
    assert np.abs(fit.coef - by_lstsq(X, y)).max() < 1e-10


def test_past_the_memory_limit_it_warns_only_if_it_must(iterating, monkeypatch):
    monkeypatch.setattr(choice, "MEMORY_LIMIT", 0)
    rng = np.random.default_rng(2)
    X = mostly_zeros(rng)
    y = X.sum(axis=1) + rng.normal(size=600)
    assert_promise(fr.fit(X, y).coef, by_lstsq(X, y), X, y)
    X[:, 1] = X[:, 0] * (1 + 1e-7 * rng.normal(size=600))
    for l2 in (0, 1e-9):
        fit, warned = noting_warnings(fr.fit, X, y, l2=l2)
        assert warned == [fr.AccuracyWarning] and not fit.converged
    assert_promise(Ridge(0.1).fit(X, y).coef_, by_lstsq(X, y, 0.1), X, y)  # the cures
    assert_promise(fr.fit(X[:, 1:], y).coef, by_lstsq(X[:, 1:], y), X[:, 1:], y)


@pytest.mark.kernel_route
@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_repeated_refinement_keeps_the_promise(hold, monkeypatch):
    monkeypatch.setattr("fastreg._solvers.direct.precision._LAPACK_FEATURES", 30)
    monkeypatch.setattr("fastreg._solvers.direct.precision._SWEEPS", 1)
    rng = np.random.default_rng(3)
    X = mostly_zeros(rng)
    X[:, -3:] = X[:, :3] * (1 + 1e-5 * rng.normal(size=(600, 3)))
    y = X.sum(axis=1) + rng.normal(size=600)
    fit = fr.normal_equation(hold(X), y, l2=1e-8)
    assert fit._result.solved.refined
    assert_promise(fit.coef, fr.fit(X, y, l2=1e-8, precision="extended").coef, X, y)


@pytest.mark.kernel_route
@pytest.mark.parametrize("shape", [(20_000, 25_000), (26_000, 25_000)])
def test_the_cure_for_too_large_a_direct_fit(shape):
    rng = np.random.default_rng(7)
    places = tuple(rng.integers(0, size, 50_000) for size in shape)
    X = sparse.csr_array((rng.normal(size=50_000), places), shape=shape)
    y = rng.normal(size=shape[0])
    with pytest.raises(fr.SizeError, match=r"fr\.fit"):
        fr.fit(X, y, l2=1, precision="extended")
    fit = fr.fit(X, y, l2=1)
    assert np.abs(X.T @ (fit.predict(X) - y) + fit.coef).max() < 1e-9


def test_large_sparse_ridge_iterates_in_little_memory():
    X, y = scattered(60_000, 30_000, 10), problem(60_000, 1)[1]
    X.sum_duplicates()
    fr.fit(X, y, l2=1)
    tracemalloc.start()
    fit = fr.fit(X, y, l2=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    errors = X @ fit.coef + fit.intercept - y
    assert fit.solver == "conjugate_gradient" and peak < 3e7
    assert np.abs(X.T @ errors + fit.coef).max() < 1e-6
    with pytest.raises(fr.SizeError, match="conjugate"):
        fr.normal_equation(X, y)


def test_slow_convergence_goes_on_to_the_direct_solver(monkeypatch):
    monkeypatch.setattr(choice, "direct_cost", lambda source: 120 * choice.sweep_cost(source))
    X, y = problem(3000, 1001)
    assert fr.fit(X, y, l2=1).solver == "conjugate_gradient"
    assert fr.fit(X, y).solver == "normal_equation"
    assert fr.fit(X.cumsum(axis=1), y, l2=1).solver == "normal_equation"


@pytest.mark.parametrize(("n", "solver"), [(1200, "normal_equation"), (5000, "conjugate_gradient")])
def test_iterating_does_not_hide_redundancy(n, solver, monkeypatch):
    monkeypatch.setattr(choice, "direct_cost", lambda source: 1e12)
    X, y = scattered(10 * n, n, 10), problem(10 * n, 1)[1]
    assert fr.fit(X, y).solver == "conjugate_gradient"
    with pytest.warns(fr.CollinearityWarning, match=f"features 'x1', 'x{n + 1}' are"):
        assert fr.fit(sparse.hstack([X, 1000 * X[:, [0]]]), y).solver == solver


@pytest.fixture
def foreseeing(monkeypatch):
    """Make small dense ridge fits choose as large ones do."""
    monkeypatch.setattr("fastreg._api.dispatch._ALWAYS_DIRECT", 10)
    monkeypatch.setattr(choice, "direct_cost", lambda source: 100 * choice.sweep_cost(source))


@pytest.mark.pairwise
@pytest.mark.parametrize("hold", [np.asarray, np.asfortranarray, np.float32])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"standardize": True}])
def test_a_float32_factor_leads_to_ten_digits_in_a_few_epochs(foreseeing, hold, weighted, options):
    rng = np.random.default_rng(4)
    X = rng.normal(size=(500, 60)).cumsum(axis=1) / 4 + 1
    X[:, 1] = X[:, 0]
    X[:, 2] = 0.0
    X = hold(X)
    Y = X @ rng.normal(size=(60, 2)) + rng.normal(size=(500, 2))
    options = options | {"l2": 1.0, "weights": rng.integers(0, 3, 500) if weighted else None}
    fit = fr.fit(X, Y, **options)
    direct = fr.fit(X, Y, precision="extended", **options)
    assert fit.solver == "conjugate_gradient" and fit.epochs < 12
    np.testing.assert_allclose(fit.theta, direct.theta, atol=1e-10)
    np.testing.assert_allclose([fit.sigma, fit.aic], [direct.sigma, direct.aic], rtol=1e-9)
    if len(options) == 2:
        assert_promise(fit.coef, by_lstsq(X.astype(float), Y, **options), X, Y)


def test_wide_ridge_iterates_in_the_row_space(foreseeing):
    X, y = problem(40, 600)
    fit = fr.fit(X, y, l2=1)
    assert fit.solver == "conjugate_gradient" and fit.epochs < 30
    assert_promise(fit.coef, by_lstsq(X, y, 1.0), X, y)


def test_a_penalty_too_weak_to_bound_the_error_goes_to_the_direct_solver(foreseeing):
    X, y = problem(500, 60)
    assert fr.fit(X.cumsum(axis=1), y, l2=1e-4).solver == "normal_equation"
