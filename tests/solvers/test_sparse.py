"""Sparse matrices give the answers of dense arrays."""

import numpy as np
import pytest
import scipy
from scipy import sparse

import fastreg as fr
from tests import reference
from tests.problems import close, problem, scattered, some_weights

pytestmark = pytest.mark.both_routes


@pytest.mark.pairwise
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


@pytest.mark.kernel_route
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


@pytest.mark.skipif(np.lib.NumpyVersion(scipy.__version__) < "1.15.0", reason="no 1-D indexing")
def test_a_flat_sparse_array_is_a_row_to_predict_and_a_column_to_fit():
    X, y = problem(30, 4)
    matrix = sparse.csr_array(X)
    fit = fr.fit(matrix, y)
    expected = fr.hypothesis(X[:1], reference.solve(X, y))
    close(fit.predict(matrix[0]), expected)
    close(fit.predict_interval(matrix[0]).mean(axis=1), expected)
    close(fit.residuals(matrix[0], y[:1]), y[:1] - expected)
    line = fr.fit(matrix[:, 0], y)
    close(line.theta, reference.solve(X[:, :1], y))
    close(line.predict(matrix[:, 0]), line.predict(X[:, 0]))
