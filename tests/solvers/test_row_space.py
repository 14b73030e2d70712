"""More features than rows, against exact rational arithmetic."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import fastreg as fr
from tests import reference
from tests.problems import (
    assert_promise,
    close,
    conditioned,
    noting_warnings,
    problem,
    scattered,
    some_weights,
)

pytestmark = pytest.mark.both_routes


def error_of(fit, X, y, intercept=True, weights=None, l2=0.0):
    exact = reference.solve_wide_exactly(X, y, intercept, weights, l2)
    return reference.promised_error(fit.coef, exact, X, y, intercept, weights)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_large_equal_columns_get_equal_slopes(convert):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 200)), rng.normal(size=100)
    X[:, 0] = X[:, 1] = 1e9 * X[:, 0]
    fit = fr.fit(convert(X), y, l2=1)
    merged = X[:, 1:] * np.append(1e-9, np.ones(198))
    expected = reference.solve(merged, y, l2=np.append(5e-19, np.ones(198)))
    close(fit.coef[:2] * 2e9, [expected[1]] * 2, 1e-10)
    close(fit.coef[2:], expected[2:], 1e-10)


@pytest.mark.parametrize(("precision", "limit"), [("auto", 1e-10), ("extended", 1e-14)])
@pytest.mark.parametrize("gap", [1e-1, 1e-9])
def test_nearly_equal_rows(precision, limit, gap):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(6, 130)), rng.normal(size=6)
    X[1] = X[0] + gap * rng.normal(size=130)
    assert error_of(fr.fit(X, y, l2=3e-7, precision=precision), X, y, l2=3e-7) < limit


TROUBLES = ["near", "repeated", "equal columns", "scales", "offset", "weights", "free", "sparse"]


@settings(max_examples=60)
@given(
    st.integers(0, 10**6),
    st.sets(st.sampled_from(TROUBLES), max_size=3),
    st.sampled_from([0.0, 1.0, 1e-6]),
    st.booleans(),
)
def test_the_promise_is_kept_without_a_needless_warning(seed, troubles, l2, intercept):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(5, 130)), rng.normal(size=5)
    if "near" in troubles:
        X[1] = X[0] + 10 ** rng.uniform(-6, -1) * rng.normal(size=130)
    if "repeated" in troubles:
        X[4] = X[0]
    if "scales" in troubles:
        X *= 10 ** rng.uniform(-4, 4, 130)
    if "offset" in troubles:
        X += 10 ** rng.uniform(0, 2, 130)
    if "equal columns" in troubles:
        X[:, 0] = X[:, 1] = 100 * X[:, 0]
    weights = 10 ** rng.uniform(-1, 1, 5) if "weights" in troubles else None
    if "free" in troubles:
        l2 = l2 * (np.arange(130) > 1)
    given_X = sparse.csr_array(X) if "sparse" in troubles else X
    options = {"intercept": intercept, "weights": weights, "l2": l2}
    fit, warned = noting_warnings(fr.fit, given_X, y, **options)
    redundant = not np.any(l2) or {"free", "equal columns"} <= troubles
    assert warned == [fr.CollinearityWarning] * redundant
    assert error_of(fit, X, y, **options) < 1e-10


def test_what_even_extended_precision_cannot_settle_is_reported():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5, 130))
    X[:, 0] *= 1e15
    X[:, 1] = 2 * X[:, 0]
    with pytest.warns(fr.AccuracyWarning):
        fr.fit(X, rng.normal(size=5), l2=1e-6)


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_extreme_units(unit):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(5, 130)), rng.normal(size=5)
    fit, warned = noting_warnings(fr.fit, X * unit, y)
    assert warned == [fr.CollinearityWarning]
    close(fit.coef * unit, reference.solve(X, y)[1:], 1e-12)


def mostly_zeros(rng, m=600, n=60):
    return rng.normal(size=(m, n)) * (rng.random((m, n)) < 0.1)


@pytest.mark.kernel_route
def test_a_large_sparse_row_space_takes_the_highest_precision(monkeypatch):
    monkeypatch.setattr("fastreg._solvers.direct.row_space.solve._DENSE_CELLS", 0)
    rng = np.random.default_rng(4)
    X = mostly_zeros(rng, 20, 200)
    X[1] = X[0] * (1 + 1e-7 * rng.normal(size=200))
    y = rng.normal(size=20)
    assert_promise(fr.fit(sparse.csr_array(X), y, l2=1e-14).coef, fr.fit(X, y, l2=1e-14).coef, X, y)
    monkeypatch.setattr("fastreg._solvers.direct.row_space.solve.MEMORY_LIMIT", 0)
    assert noting_warnings(fr.fit, X, y, l2=1e-14)[1] == [fr.AccuracyWarning]


@pytest.mark.pairwise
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


@pytest.mark.parametrize("collinear", ["min_norm", "drop"])
def test_statistics_in_the_row_space(collinear):
    X, y = problem(20, 3)
    padded, narrow = np.column_stack([X, np.zeros((20, 200))]), fr.fit(X, y)
    fit, _ = noting_warnings(fr.fit, padded, y, collinear=collinear)
    close(fit.stderr, np.append(narrow.stderr, [np.nan] * 200))
    close(fit.predict_interval(padded), narrow.predict_interval(X))
    close(fit.robust(padded, y).stderr[:4], narrow.robust(X, y).stderr)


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
