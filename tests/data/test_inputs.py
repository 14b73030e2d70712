"""Data as users hold it."""

import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastreg as fr
from tests import reference
from tests.problems import close, problem

LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table]


def named(X):
    return dict(zip("abc", X.T, strict=True))


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


CONTAINERS = {
    **{
        t: lambda X, t=t: X.astype(t)
        for t in ["i1", "u2", "i4", "u8", "f2", "f4", ">f8", ">i4", "g", "O"]
    },
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "masked": np.ma.array,
    "pandas": pd.DataFrame,
    "pandas mixed": lambda X: pd.DataFrame(named(X)).astype(
        {"a": "int8", "b": "Int64", "c": "Float32"}
    ),
    "pandas arrow": lambda X: pd.DataFrame(named(X)).astype("int32[pyarrow]"),
    "polars": lambda X: pl.DataFrame(named(X)).cast({"a": pl.UInt8, "b": pl.Float32}),
    "polars decimal": lambda X: pl.DataFrame(named(X)).cast({"a": pl.Decimal(10, 2)}),
    "polars chunks": lambda X: pl.concat(
        [pl.DataFrame(named(X[:9])), pl.DataFrame(named(X[9:]))], rechunk=False
    ),
    "arrow chunks": lambda X: pa.concat_tables([pa.table(named(X[:9])), pa.table(named(X[9:]))]),
}


@pytest.mark.pairwise
@pytest.mark.both_routes
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("m", [30, 150_001])
def test_the_same_numbers_give_the_same_fit(container, m):
    X, y = problem(m, 3)
    X = np.abs(X * 5).round()
    data, expected = CONTAINERS[container](X), fr.fit(X, y)
    fit = fr.fit(data, y)
    close(fit.theta, expected.theta, 1e-13)
    close(fit.predict(data), expected.predict(X), 1e-13)


@pytest.mark.both_routes
def test_booleans_decimals_series_and_memory_maps(tmp_path):
    mapped = np.memmap(tmp_path / "x", float, "w+", shape=4)
    mapped[:] = range(4)
    y = [1, 3, 5, 7]
    for x in (
        mapped,
        range(4),
        [*map(Decimal, range(4))],
        pl.Series(range(4)),
        pa.chunked_array([range(4)]),
        pa.array(range(4)),
    ):
        close(fr.fit(x, pd.Series(y)).theta, [1, 2])
    assert mapped.tolist() == [0, 1, 2, 3]
    for flags in (
        [False, True],
        pd.Series([False, True], dtype="boolean"),
        pl.Series([False, True]),
    ):
        close(fr.fit(flags, [1, 3]).theta, [1, 2])


@pytest.mark.both_routes
@pytest.mark.parametrize(
    "x",
    [
        [0, 1, np.nan, 3],
        [0, 1, None, 3],
        [0, 1, pd.NA, 3],
        np.ma.masked_equal([0, 1, 2, 3], 2),
        pd.Series([0, 1, None, 3], dtype="Int64"),
        pl.Series([0, 1, None, 3]),
        pa.table({"x": [0, 1, None, 3]}),
    ],
)
def test_missing_values(x):
    good = [0, 1, 2, 3]
    for solver in (fr.fit, fr.gradient_descent):
        with pytest.raises(ValueError, match=r"X.* missing .* row 2"):
            solver(x, [1, 3, 5, 7])
        close(solver(x, [1, 3, 99, 7], missing="drop").theta, [1, 2])
    with pytest.raises(ValueError, match=r"y.* row 2"):
        fr.fit(good, x)
    with pytest.raises(ValueError, match=r"weights.* row 2"):
        fr.fit(good, good, weights=x)
    with pytest.raises(ValueError, match="row 2"):
        fr.fit(good, good).predict(x)
    close(fr.fit(good, good, missing="drop").predict(x), [0, 1, np.nan, 3])


@pytest.mark.both_routes
@pytest.mark.parametrize("n", [3, 520])
def test_rows_that_do_not_count_can_hold_anything(n):
    X, y = problem(3000, n)
    expected, weights = reference.solve(X[1500:], y[1500:]), np.arange(3000) >= 1500
    X[:1500:2, 1], y[1:1500:2], X[:1500, 0] = np.nan, np.nan, 1e300
    close(fr.fit(X, y, missing="drop").theta, expected)
    close(fr.fit(X, y, weights=weights).theta, expected)


@pytest.mark.parametrize("library", LIBRARIES)
def test_frames_are_matched_by_name(library):
    fit = fr.fit(library({"a": [0, 1, 0, 2], "b": [0, 0, 1, 1]}), [0, 1, 10, 12])
    assert fit.names == ("intercept", "a", "b")
    close(fit.predict(library({"note": ["?"], "b": [2], "a": [1]})), [21])
    assert type(fit.to_frame()) is type(library({"a": [1]}))
    close(np.asarray(fit.to_frame()["theta"]), fit.theta)
    with pytest.raises(ValueError, match="lacks the columns 'b'"):
        fit.predict(library({"a": [1], "c": [2]}))


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("column", [["1", "2", "3"], np.arange(3).astype("M8[ms]")])
def test_a_column_that_is_not_numbers_is_named(library, column):
    with pytest.raises(TypeError, match=r"'bad' holds .*(OneHot|days since)"):
        fr.fit(library({"a": [1, 2, 4], "bad": column}), [1, 2, 3])


def test_a_frame_of_mixed_types_is_not_copied():
    X, y = problem(2_000_000, 3)
    frame = pd.DataFrame(named(X.round())).astype({"a": "int32", "b": "Int64"})
    previous = fr.set_threads(2)
    fr.fit(frame, y)
    tracemalloc.start()
    fr.fit(frame, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    fr.set_threads(previous)
    assert peak < 0.3 * X.nbytes


@pytest.mark.both_routes
@pytest.mark.parametrize(
    "container",
    [
        np.array,
        lambda x: [None, *x[1:]],
        lambda x: np.ma.masked_equal([0, *x[1:]], 0),
        lambda x: pl.Series([value + 2**64 for value in x], dtype=pl.Int128),
    ],
)
def test_integers_that_float64_would_round_warn(container):
    x = container([1_700_000_000_000_000_000 + i * 100_001 for i in range(50)])
    with pytest.warns(fr.AccuracyWarning, match="above 2"):
        fr.fit(x, np.arange(50), missing="drop")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": [1, 2]}, "3 rows but y has 2"),
        ({"y": None}, "y must be an array"),
        ({"X": np.ones((3, 1, 1))}, "X must be 1-D or 2-D"),
        ({"X": [], "y": []}, "no rows"),
        ({"X": np.ones((3, 0))}, "no columns"),
        ({"X": [[1], [2, 3], [4]]}, "equal length"),
        ({"X": [1, 2j, 3]}, "complex"),
        ({"X": [[1, "a"], [2, "b"], [3, "c"]]}, "column 1 holds text"),
        ({"X": [1, np.inf, 3], "missing": "drop"}, "infinite value in row 1"),
        ({"X": pd.Series([1, 2, 4]), "y": pd.Series([1, 2, 3], index=[2, 1, 0])}, "indexes"),
        ({"X": pl.LazyFrame({"a": [1, 2, 3]})}, "lazy"),
        ({"X": pd.DataFrame(np.eye(3), columns=["a", "a", "b"])}, "unique"),
        ({"weights": [1, -1, 1]}, "weights has -1.0 in row 1"),
        ({"weights": [0, 0, 0]}, "no rows"),
        ({"weights": np.ones((3, 2))}, "weights"),
        ({"l2": -1}, "l2"),
        ({"l2": pd.Series({"a": 1})}, "position"),
        ({"weights": [1e308] * 3}, "overflows"),
        ({"X": [1, 2, 10**400]}, "too large"),
        ({"X": pd.DataFrame({1: [1, 2, 4], "1": [0, 1, 0]})}, "unique"),
        ({"l2": [1, 2]}, "l2 has 2 entries"),
        ({"intercept": "no"}, "intercept"),
        ({"missing": "skip"}, "missing"),
        ({"expand": 2}, "expand"),
    ],
)
@pytest.mark.parametrize("solver", [fr.fit, fr.gradient_descent])
def test_bad_input_is_named(solver, changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        solver(**{"X": [1, 2, 4], "y": [1, 2, 3]} | changes)


@pytest.mark.both_routes
@pytest.mark.parametrize("dtype", ["Int64", "uint64[pyarrow]"])
def test_integers_that_start_with_nulls(dtype):
    x = pd.Series([None] * 70 + [*range(30)], dtype=dtype)
    fit = fr.fit(x, np.arange(100), missing="drop")
    close(fit.theta, [70, 1])
    assert np.isnan(fit.predict(x[:1])) and not len(fit.predict(x[:0]))


def test_a_list_keeps_its_masks():
    layer = np.ma.masked_equal([1, 2, 3, 99], 99)
    close(fr.fit_stacked([layer] * 2, [[1, 2, 3, 4]] * 2, missing="drop").theta, [[0, 1]] * 2)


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
