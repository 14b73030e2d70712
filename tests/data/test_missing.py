"""One rule for what is missing, whatever the container and the argument."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import fastreg as fr
from tests import reference
from tests.problems import close, problem

pytestmark = pytest.mark.both_routes


class Variable:
    """Converts to a masked array, as netCDF's variables do."""

    def __init__(self, values):
        self.values = np.ma.masked_equal(values, -999)

    def __array__(self, dtype=None, copy=None):
        return self.values


MARKS = [
    None,
    np.nan,
    np.float32("nan"),
    pd.NA,
    pd.NaT,
    np.datetime64("NaT", "s"),
    np.timedelta64("NaT", "s"),
    Decimal("NaN"),
    Decimal("sNaN"),
    np.ma.masked,
]


def objects(*items):
    column = np.empty(len(items), object)
    for i, item in enumerate(items):
        column[i] = item
    return column


GAPS = [
    *([1, 1, mark, 2, 2] for mark in MARKS),
    *([1.0, 1.0, mark, 2.0, 2.0] for mark in MARKS),
    *(objects(1, 1, mark, 2, 2) for mark in MARKS),
    *(pd.Series(objects(1, 1, mark, 2, 2)) for mark in MARKS[:-2]),
    Variable([1, 1, -999, 2, 2]),
    [Variable([value]) for value in (1, 1, -999, 2, 2)],
    pd.array([1, 1, None, 2, 2], "UInt64"),
    pd.Categorical([1, 1, None, 2, 2]),
    pd.Series([1, 1, None, 2, 2], dtype="int8[pyarrow]"),
    pa.array([1, 1, None, 2, 2]),
    pa.array([1, 1, None, 2, 2]).dictionary_encode(null_encoding="encode"),
    pa.chunked_array([[1.0, 1.0], [np.nan, 2.0, 2.0]]),
    pl.Series([1, 1, None, 2, 2], dtype=pl.Int128),
    np.ma.array([(1,), (1,), (9,), (2,), (2,)], [("v", int)], mask=[0, 0, 1, 0, 0]),
]


@pytest.mark.parametrize("column", GAPS)
def test_every_argument_sees_the_same_gap(column):
    x, y = [0, 1, 2, 3, 4], [1, 3, 99, 7, 9]
    drop = {"missing": "drop"}
    close(fr.fit(column, y, **drop).theta, [-4, 6])
    close(fr.fit(x, column, **drop).theta.ravel(), [0.9, 0.3])
    close(fr.fit(x, y, weights=column, **drop).theta, [1, 2])
    close(fr.fit(column, y, expand=fr.OneHot(0), **drop).theta, [2, 6])
    table = fr.fit_groups(x, y, column, **drop)
    assert table.keys.tolist() == [1, 2]
    close(table.theta, [[1, 2], [1, 2]])
    for call in (lambda: fr.fit(column, y), lambda: fr.fit_groups(x, y, column)):
        with pytest.raises(ValueError, match=r"missing .* row 2"):
            call()


@pytest.mark.kernel_route
def test_numpy_true_is_not_missing():
    y = [np.False_, np.False_, np.True_, np.True_, None]
    close(fr.fit(range(5), y, missing="drop").theta, [-0.1, 0.4])
    assert fr.fit_groups(range(5), range(5), y, missing="drop").keys.tolist() == [False, True]


@pytest.mark.kernel_route
def test_a_duration_among_numbers_is_refused():
    with pytest.raises(TypeError, match="timedelta64"):
        fr.fit([1.0, np.timedelta64(2, "s"), 3.0], [1, 2, 3])


@pytest.mark.kernel_route
def test_masks_in_stacks_and_options():
    layer = [np.ma.masked_equal([value], 9) for value in (1, 2, 3, 9)]
    close(fr.fit_stacked([layer], [[1, 2, 3, 4]], missing="drop").theta, [[0, 1]])
    with pytest.raises(ValueError, match="l2 must be finite"):
        fr.fit([1, 2, 3], [1, 2, 3], l2=Variable([-999]))


def test_columns_that_start_with_gaps_or_are_only_gaps():
    x = pd.Series([None] * 100 + [*range(20)], dtype=object)
    fit = fr.fit(x.to_frame("x"), np.arange(120), missing="drop")
    close(fit.theta, [100, 1])
    for library in (pd.DataFrame, pl.DataFrame, pa.table):
        assert np.isnan(fit.predict(library({"x": [None]}))).all()
    assert np.isnan(fit.predict(pl.DataFrame({"x": [None]}, {"x": pl.String}))).all()


@pytest.mark.parametrize("kind", ["csr", "csc"])
@pytest.mark.parametrize(("m", "n"), [(400, 30), (40, 200)])
def test_a_sparse_matrix_drops_rows(kind, m, n):
    X, y = problem(m, n)
    X[np.random.default_rng(0).random(X.shape) > 0.06] = 0
    weights = np.linspace(1, 2, m)
    X[3, 1], y[5], weights[7], X[5, 2] = np.nan, np.nan, np.nan, np.inf
    kept = ~np.isin(np.arange(m), [3, 5, 7])
    expected = fr.fit(X[kept], y[kept], weights=weights[kept], l2=1.0).theta
    matrix = scipy.sparse.coo_array(X).asformat(kind)
    options = {"l2": 1.0, "missing": "drop"}
    fit = fr.fit(matrix, y, weights=weights, **options)
    close(fit.theta, expected)
    descent = fr.gradient_descent(matrix, y, weights=weights, method="conjugate", **options)
    close(descent.theta, expected, 1e-6)
    close(fr.Accumulator(**options).update(matrix, y, weights).solve().theta, expected)
    assert np.isnan(fit.predict(matrix[:5])).tolist() == [False, False, False, True, False]
    assert fit.n_samples == m - 3 and np.isnan(matrix.data).sum() == 1


def test_the_cure_for_a_gap_beside_a_sparse_matrix_works():
    X, y = problem(50, 2)
    y[4] = np.nan
    matrix = scipy.sparse.csr_array(X)
    with pytest.raises(ValueError, match=r'y .* row 4.*missing="drop"'):
        fr.fit(matrix, y)
    fit = fr.fit(matrix, y, missing="drop")
    close(fit.theta, reference.solve(np.delete(X, 4, 0), np.delete(y, 4)))
    close(fit.robust(matrix, y).stderr, fr.fit(X, y, missing="drop").robust(X, y).stderr)


@pytest.mark.kernel_route
def test_an_empty_column_is_named():
    X = pd.DataFrame({"a": [1, 2, 3], "b": [None] * 3})
    with pytest.raises(ValueError, match="of y is missing"):
        fr.fit(X.a, [None] * 3, missing="drop")
    with pytest.raises(ValueError, match="zero weight"):
        fr.fit(X.a, X.a, weights=[0, 0, 0])
    with pytest.raises(ValueError, match="every value of X column 'b'"):
        fr.Accumulator(missing="drop").update(X, [1, 2, 3]).solve()
    with pytest.raises(ValueError, match="every value of X column 'b'"):
        fr.fit(X, [1, 2, 3], expand=fr.OneHot("b"), missing="drop")


@pytest.mark.kernel_route
@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series, pa.array])
def test_text_is_shown_with_a_cure_for_its_argument(container):
    text = container(["950", "1,250"])
    with pytest.raises(TypeError, match=r"y holds text .*'1,250'.* separators") as caught:
        fr.fit([1, 2], text)
    assert "OneHot" not in str(caught.value)
    with pytest.raises(TypeError, match=r"'1,250'.*OneHot"):
        fr.fit(text, [1, 2])


@pytest.mark.kernel_route
@pytest.mark.parametrize("solver", [fr.fit, fr.gradient_descent, fr.ridge_cv])
@pytest.mark.parametrize("width", [2, 200])
def test_every_solver_names_an_empty_column(solver, width):
    X, y = problem(30, width)
    frame = pd.DataFrame(X).assign(notes=np.nan)
    with pytest.raises(ValueError, match="every value of X column 'notes' is missing"):
        solver(frame, y, *[[1.0]] * (solver is fr.ridge_cv), missing="drop")
