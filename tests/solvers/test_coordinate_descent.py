"""Lassos and boxes on sparse or wide data, checked by their optimality conditions in NumPy."""

import tracemalloc

import numpy as np
import pytest
from scipy import optimize, sparse

import fastreg as fr
from fastreg._solvers.penalised.working_set import WorkingSet
from tests.problems import close


def text(rows, words, per_row=12, seed=0):
    """Counts of words whose frequencies follow Zipf's law, so that rare ones repeat each other."""
    rng = np.random.default_rng(seed)
    shares = 1 / np.arange(1, words + 1)
    used = rng.choice(words, rows * per_row, p=shares / shares.sum())
    entries = np.ones(len(used)), (np.arange(len(used)) // per_row, used)
    X = sparse.csr_array(entries, shape=(rows, words))
    return X, X @ rng.normal(size=words) + rng.normal(size=rows)


def assert_optimal(
    coef, X, y, l1=0.0, l2=0.0, weights=None, intercept=True, standardize=False, bounds=(None, None)
):
    weights = np.ones(len(y)) if weights is None else weights
    centred = X - np.average(X, axis=0, weights=weights)
    units = np.sqrt(np.average(centred**2, axis=0, weights=weights)) if standardize else 1.0
    if intercept:
        X, y = centred, y - np.average(y, weights=weights)
    correlations = (X.T @ (weights * (y - X @ coef)) - l2 * units**2 * coef) / weights.sum()
    low = -np.inf if bounds[0] is None else bounds[0]
    high = np.inf if bounds[1] is None else bounds[1]
    assert ((low <= coef) & (coef <= high)).all()
    up = correlations - l1 * units * np.where(coef >= 0, 1, -1)
    down = l1 * units * np.where(coef > 0, 1, -1) - correlations
    assert up[coef < high].max() < 1e-12
    assert down[coef > low].max() < 1e-12


OPTIONS = [
    {},
    {"l2": 0.5},
    {"standardize": True, "l1": 0.04},
    {"bounds": (0, None)},
    {"bounds": (-0.25, 0.5)},
    {"intercept": False},
    {"weights": np.arange(900) % 4 / 2},
]


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "-".join(options))
def test_many_free_sparse_slopes_need_no_moments(options, monkeypatch):
    X, y = text(900, 1500)
    options = {"l1": 0.002} | options
    dense = fr.fit(X.toarray(), y, **options)
    monkeypatch.delattr(WorkingSet, "_solve_chosen")
    fit = fr.fit(X, y, **options)
    assert fit.rank > 100
    for each in (fit, dense):
        assert_optimal(each.coef, X.toarray(), y, **options)
    close(fit.cost, dense.cost, 1e-12)
    close(fit.r2, dense.r2, 1e-10)
    close(fit.predict(X), X @ fit.coef + fit.intercept, 1e-12)


@pytest.mark.parametrize("hold", [sparse.csc_array, sparse.coo_array.toarray])
def test_one_of_several_copies_takes_the_slope(hold):
    X, y = text(900, 600)
    once = fr.fit(X, y, l1=0.002)
    fit = fr.fit(hold(sparse.coo_array(sparse.hstack([X / 2, X, X]))), y, l1=0.002)
    halves, first, second = fit.coef.reshape(3, -1)
    assert not halves.any() and not (first * second).any()
    close(fit.predict(sparse.hstack([X / 2, X, X])), once.predict(X), 1e-10)


def test_a_near_copy_is_told_from_a_copy():
    X, y = text(900, 600)
    X = X.toarray()
    X[:, 1] = X[:, 0] * (1 + 1e-7 * np.sin(np.arange(900)))
    options = {"l1": np.where(np.arange(600) < 2, 0, 0.002)}
    exact = fr.fit(X, y, precision="extended", **options)
    close(fr.fit(sparse.csr_array(X), y, **options).coef, exact.coef, 1e-9)


def test_redundant_features_with_no_penalty_still_warn():
    X, y = text(900, 600)
    with pytest.warns(fr.CollinearityWarning):
        fr.fit(sparse.hstack([X[:, :1], X]), y, l1=np.where(np.arange(601) < 2, 0, 0.002))


@pytest.mark.parametrize("hold", [sparse.csr_array, np.asfortranarray, np.float32])
def test_several_targets_with_missing_rows(hold):
    X, y = text(300, 700)
    X = X.toarray()
    Y = np.column_stack([y, np.roll(y, 1) * 3])
    X[0, 5] = Y[1] = np.nan
    fit = fr.fit(hold(X), Y, l1=0.01, missing="drop")
    for coef, target in zip(fit.theta[1:].T, Y.T, strict=True):
        assert_optimal(coef, X[2:], target[2:], l1=0.01)


@pytest.mark.parametrize("limit", [0.001, 0.003, 0.1])
def test_a_wide_box_costs_what_scipy_finds(limit):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 500)), rng.normal(size=40)
    fit = fr.fit(X, y, bounds=(-limit, limit), intercept=False)
    assert_optimal(fit.coef, X, y, bounds=(-limit, limit), intercept=False)
    least = optimize.lsq_linear(X, y, (-limit, limit), method="bvls").cost / 40
    assert fit.cost == pytest.approx(least, abs=1e-12)
    assert fit.rank == 40


@pytest.mark.parametrize("l2", [0.0, 1e-6, 3.0])
@pytest.mark.parametrize("l1", [1e-6, 1e-3, 0.1])
def test_weak_penalties_on_correlated_wide_data(l1, l2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 450)) + rng.normal(size=(30, 1)) + 5
    y = X[:, :5].sum(axis=1) + rng.normal(size=30)
    assert_optimal(fr.fit(X, y, l1=l1, l2=l2).coef, X, y, l1=l1, l2=l2)


def test_a_large_sparse_search_scores_as_single_fits_do():
    X, y = text(6000, 1000, per_row=30)
    train, test = np.arange(4500), np.arange(4500, 6000)
    l1s = [0.01, 0.003, 0.001, 1e-4]
    best = fr.lasso_cv(X, y, l1s=[*l1s, 1e-5], folds=[(train, test)])
    fits = [fr.fit(X[train], y[train], l1=l1) for l1 in l1s]
    errors = [np.mean((fit.predict(X[test]) - y[test]) ** 2) for fit in fits]
    np.testing.assert_allclose(best.cv_errors[:4], errors, rtol=1e-4)
    assert_optimal(best.coef, X.toarray(), y, l1=best.l1)


def test_memory_does_not_grow_with_the_free_slopes_squared():
    X, y = text(8000, 6000, per_row=20)
    fr.fit(X[:500], y[:500], l1=0.002)
    tracemalloc.start()
    fit = fr.fit(X, y, l1=2e-4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.rank > 2500
    assert peak < 15e6


def test_a_full_column_with_a_large_offset_is_solved_by_descent(monkeypatch):
    rng = np.random.default_rng(0)
    words = sparse.csr_array(rng.random((300, 600)) < 0.02, dtype=float)
    y = words @ rng.normal(size=600) + rng.normal(size=300)
    column = np.round(8 * rng.normal(size=(300, 1)) + y[:, None])  # so an offset adds exactly
    expected = fr.fit(sparse.hstack([words, column], "csr"), y, l1=1e-3, l2=1.0).coef
    monkeypatch.setattr("fastreg._solvers.penalised.on_moments.solve_path", None)
    shifted = fr.fit(sparse.hstack([words, column + 1e4], "csr"), y, l1=1e-3, l2=1.0)
    np.testing.assert_allclose(shifted.coef, expected, rtol=0, atol=1e-9)
