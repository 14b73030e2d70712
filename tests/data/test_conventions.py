"""Input that other libraries' users write: it is read as they mean it, or refused with a cure."""

import re

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import scipy
from scipy import sparse
from scipy.optimize import lsq_linear

import fastreg as fr
from fastreg.sklearn import ElasticNetCV, LassoCV, RidgeCV
from tests import reference
from tests.problems import close, problem


@pytest.mark.parametrize(
    "pairs",
    [
        [(0, 1), (0, 1)],
        ((0, 1), (0, 1)),
        [[-1, 0], [0.5, 2]],
        np.array([[0, 0.1], [-0.2, 0.3]]),
        [(0, None), (0, None)],
        [(None, 0.1), (0, np.inf)],
        [(0, 5), (-1, 1)],
        [(0, 0.1)],
        [(0, 0.1), (None, 0), (-1, 1)],
    ],
    ids=str,
)
def test_a_pair_for_each_slope_is_refused_with_a_call_that_works(pairs):
    X, y = problem(50, len(pairs))
    with pytest.raises(ValueError, match="SciPy writes them") as caught:
        fr.fit(X, y, bounds=pairs)
    assert ("two ways" in str(caught.value)) == (len(pairs) == 2)
    cure = eval(re.search(r"bounds=(\(\[.*?\]\))", str(caught.value))[1])
    low = [-np.inf if end is None else end for end, _ in pairs]
    high = [np.inf if end is None else end for _, end in pairs]
    expected = lsq_linear(X, y, (low, high), method="bvls", tol=1e-14).x
    close(fr.fit(X, y, bounds=cure, intercept=False).coef, expected)


@pytest.mark.parametrize(
    "ends",
    [([0, 0], [1, 1]), [[0, 0], [1, 1]], ([-1, 0], [1, 2]), ((0, -1), (1, 1)), [(0, 1), (1, 2)]],
    ids=str,
)
def test_two_ends_that_have_one_sensible_reading_are_taken(ends):
    X, y = problem(50, 2)
    expected = lsq_linear(X, y, ends, method="bvls", tol=1e-14).x
    close(fr.fit(X, y, bounds=ends, intercept=False).coef, expected)


def test_folds_may_be_slices():
    X, y = problem(100, 3)
    slices = [(slice(0, 60), slice(60, 80)), (slice(None, 80, 2), slice(-20, None))]
    numbers = [(np.arange(60), np.arange(60, 80)), (np.arange(0, 80, 2), np.arange(80, 100))]
    l2s = [1e-3, 1.0, 1e3]
    errors = [
        [
            np.mean(
                (fr.hypothesis(X[test], reference.solve(X[train], y[train], l2=l2)) - y[test]) ** 2
            )
            for train, test in numbers
        ]
        for l2 in l2s
    ]
    close(fr.ridge_cv(X, y, l2s, folds=slices).cv_errors, np.mean(errors, axis=1))
    for model in (RidgeCV, LassoCV, ElasticNetCV):
        close(model(cv=slices).fit(X, y).coef_, model(cv=numbers).fit(X, y).coef_)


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


def as_vectors(library, X):
    rows = [None if np.isnan(row).all() else row.tolist() for row in X]
    if library == "polars":
        return pl.Series("v", rows, pl.Array(pl.Float64, X.shape[1]))
    vectors = pa.array([rows[0], *rows], pa.list_(pa.float64(), X.shape[1]))
    return pa.chunked_array([vectors[1:]] if library == "arrow" else [vectors[1:9], vectors[9:]])


@pytest.mark.parametrize("library", ["polars", "arrow", "chunks"])
def test_a_column_of_vectors_is_a_feature_for_each_entry(library):
    X, Y = problem(40, 4, 2)
    frame = pl.DataFrame if library == "polars" else pa.table
    vectors = as_vectors(library, X[:, 1:])
    close(fr.fit(vectors, Y).theta, reference.solve(X[:, 1:], Y))
    close(fr.fit(X, as_vectors(library, Y)).theta, reference.solve(X, Y))
    close(fr.fit_each(X, frame({"t": as_vectors(library, Y)})).theta, reference.solve(X, Y).T)
    fit = fr.fit(frame({"a": X[:, 0], "v": vectors}), Y)
    assert fit.names == ("intercept", "a", "v[0]", "v[1]", "v[2]")
    close(fit.predict(frame({"v": vectors, "a": X[:, 0]})), fr.hypothesis(X, reference.solve(X, Y)))
    data = frame({"y": Y[:, 0], "v": vectors, "g": np.arange(40) % 2})
    close(
        fr.fit_formula("y ~ . | g", data).coef,
        reference.solve(np.c_[X[:, 1:], np.arange(40) % 2], Y[:, 0])[1:4],
    )
    X[5] = np.nan
    gaps = as_vectors(library, X)
    with pytest.raises(ValueError, match="row 5"):
        fr.fit(gaps, Y)
    kept = np.arange(40) != 5
    close(fr.fit(gaps, Y, missing="drop").theta, reference.solve(X[kept], Y[kept]))
