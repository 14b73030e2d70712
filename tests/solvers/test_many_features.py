"""Sparse input, the row space and the choice of solver."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import fastreg as fr
from fastreg._solvers import choice
from tests import reference
from tests.problems import close, conditioned, noting_warnings, problem, some_weights


def scattered(m, n, per_row, seed=0):
    """With duplicate and unsorted indices."""
    rng = np.random.default_rng(seed)
    entries = (
        rng.normal(1, 1, m * per_row),
        rng.integers(0, n, m * per_row),
        np.arange(m + 1) * per_row,
    )
    return sparse.csr_array(entries, shape=(m, n))


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X,
        sparse.csc_matrix,
        sparse.coo_array,
        sparse.lil_matrix,
        lambda X: X.astype(np.float32),
        lambda X: (X * 4).astype(int).tocsc(),
    ],
)
@pytest.mark.parametrize("shape", [(300, 6, 3), (900, 70, 2), (150_000, 40, 2)])
def test_sparse_input_gives_the_dense_answer(convert, shape):
    X = convert(scattered(*shape))
    dense, y, theta = X.toarray(), problem(shape[0], 1, 2)[1], problem(shape[1] + 1, 2)[0]
    close(fr.hypothesis(X, theta), reference.hypothesis(dense, theta), 1e-6)
    dense = X.toarray() if X.dtype != np.float32 else dense.astype(float)
    for options in ({}, {"weights": some_weights(len(y)), "l2": 2.0}, {"intercept": False}):
        start, expected = theta[len(options) == 1 :], reference.solve(dense, y, **options)
        close(fr.cost(X, y, start, **options), reference.cost(dense, y, start, **options))
        close(fr.gradient(X, y, start, **options), reference.gradient(dense, y, start, **options))
        fit = fr.fit(X, y, **options)
        close(fit.theta, expected)
        close(fit.predict(X), fit.predict(dense))
        for method in ("batch", "conjugate"):
            close(fr.gradient_descent(X, y, method=method, **options).theta, expected, 1e-7)


def test_empty_rows_and_columns_and_unchanged_input():
    X = sparse.csr_array(([1.0, 2, 3, 4], [2, 0, 2, 0], [0, 3, 3, 4, 4]), shape=(4, 3))
    fit = fr.gradient_descent(X, [1, 2, 3, 4], method="conjugate")
    close(fit.theta, reference.solve(X.toarray(), [1, 2, 3, 4]))
    assert X.indices.tolist() == [2, 0, 2, 0]
    close(fr.fit(sparse.csr_array((3, 20)), [1, 2, 3], l2=1).theta, [2] + [0] * 20)


@pytest.mark.parametrize(
    ("array", "place", "value"),
    [
        ("indices", 3, 99),
        ("indices", 3, -1),
        ("indptr", 2, 10**6),
        ("indptr", -1, 10**6),
        ("indptr", 0, -5),
    ],
)
def test_a_malformed_matrix_is_refused(array, place, value):
    X = scattered(10, 5, 2)
    getattr(X, array)[place] = value
    with pytest.raises(ValueError, match="malformed"):
        fr.fit(X, np.ones(10))


def test_what_sparse_input_cannot_do_is_said():
    X, y = scattered(100, 50, 2), np.ones(100)
    with pytest.raises(TypeError, match="sparse"):
        fr.fit(X, y, expand=fr.Polynomial(2))
    X.data[9] = np.nan
    for solver in (fr.fit, fr.gradient_descent):
        with pytest.raises(ValueError, match="row 4"):
            solver(X, y)


@pytest.mark.parametrize(
    "kind", ["dense", "fortran", "integers", "sparse", "repeated rows", "mixed scales"]
)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"l2": 2.0},
        {"l2": np.arange(300) % 100, "weights": some_weights(40)},
        {"l2": 1.0, "standardize": True},
        {"weights": some_weights(40)},
    ],
)
def test_more_features_than_rows(kind, intercept, options):
    X, y = problem(40, 300, 2)
    X = {
        "fortran": np.asfortranarray(X),
        "integers": (X * 9).astype(int),
        "repeated rows": X[np.arange(40) % 33],
        "mixed scales": X * np.where(np.arange(300) == 7, 1e4, 1),
    }.get(kind, X)
    fit, warned = noting_warnings(
        fr.fit, sparse.csr_array(X) if kind == "sparse" else X, y, intercept=intercept, **options
    )
    assert warned == ([] if "l2" in options else [fr.CollinearityWarning])
    close(fit.theta, reference.solve(X, y, intercept, **options))
    close(fit.predict(X), reference.hypothesis(X, fit.theta, intercept))


def test_dropping_keeps_the_earliest_of_many_features():
    X, y = problem(10, 200)
    X[:, 1] = X[:, 0]
    with pytest.warns(fr.CollinearityWarning):
        fit = fr.fit(X, y, collinear="drop")
    assert np.flatnonzero(fit.coef).tolist() == [0, *range(2, 10)]
    close(fit.predict(X), y)


def test_a_wide_sparse_matrix_with_empty_rows():
    X, y = scattered(60, 100_000, 30), problem(60, 1)[1]
    X.data[:90] = 0
    fit, warned = noting_warnings(fr.fit, X, y)
    assert warned == [fr.CollinearityWarning] and fit.rank == 58
    close(fit.coef, np.linalg.lstsq(X.toarray() - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0])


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


@pytest.mark.parametrize("collinear", ["min_norm", "drop"])
def test_statistics_in_the_row_space(collinear):
    X, y = problem(20, 3)
    padded, narrow = np.column_stack([X, np.zeros((20, 200))]), fr.fit(X, y)
    fit, _ = noting_warnings(fr.fit, padded, y, collinear=collinear)
    close(fit.stderr, np.append(narrow.stderr, [np.nan] * 200))
    close(fit.predict_interval(padded), narrow.predict_interval(X))
    close(fit.robust(padded, y).stderr[:4], narrow.robust(X, y).stderr)


@pytest.mark.parametrize(("n", "solver"), [(1200, "normal_equation"), (5000, "conjugate_gradient")])
def test_iterating_does_not_hide_redundancy(n, solver, monkeypatch):
    monkeypatch.setattr(choice, "direct_cost", lambda source: 1e12)
    X, y = scattered(10 * n, n, 10), problem(10 * n, 1)[1]
    assert fr.fit(X, y).solver == "conjugate_gradient"
    with pytest.warns(fr.CollinearityWarning, match=f"features 'x1', 'x{n + 1}' are"):
        assert fr.fit(sparse.hstack([X, 1000 * X[:, [0]]]), y).solver == solver


@pytest.mark.parametrize("digits", [1, 2, 3, 4])
def test_ill_conditioned_rows(digits, early_lapack):
    rng = np.random.default_rng(0)
    X, y = conditioned(rng, 300, 40, 10.0**digits).T, rng.normal(size=40)
    fit, warned = noting_warnings(fr.fit, X, y, intercept=False)
    assert warned == [fr.CollinearityWarning]
    close(fit.theta, np.linalg.pinv(X) @ y, 3e-11)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_thousands_of_features_with_missing_rows(offset):
    X, y = problem(12, 9000)
    X += offset
    X[3, 8999] = np.nan
    Z, kept = np.delete(X, 3, 0) - np.delete(X, 3, 0).mean(axis=0), np.delete(y, 3)
    expected = Z.T @ np.linalg.solve(Z @ Z.T + np.eye(11), kept - kept.mean())
    close(fr.fit(X, y, l2=1, missing="drop").coef, expected)
    close(fr.fit(np.delete(X, 3, 0), kept, l2=1).coef, expected)
    with pytest.raises(ValueError, match=r"column 8999 .* row 3"):
        fr.fit(X, y, l2=1)
