"""Frames give the numbers of a clean array, however their library stores them."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastreg as fr
from fastreg import _display as display
from fastreg._data.containers import as_columns
from fastreg._data.encoding import factorise_array
from tests import reference
from tests.problems import close

DTYPES = ["f8", "f8", "i8", "i8", "f8", "f4", "bool", "u1", "i4", "f8"]


def mixed_table(rows, gaps):
    rng = np.random.default_rng(rows)
    columns = [(rng.integers(0, 2 if d == "bool" else 99, rows)).astype(d) for d in DTYPES]
    absent = (rng.random((rows, len(DTYPES))) < 0.01) & gaps
    absent[:, 1] = False
    table = pa.table({f"c{j}": pa.array(c, mask=absent[:, j]) for j, c in enumerate(columns)})
    return table, np.where(absent, np.nan, np.column_stack(columns).astype(float))


def in_chunks(table, size):
    return pa.Table.from_batches(table.to_batches(size))


def unevenly(table):
    columns = [in_chunks(table, 900 + 50 * j).column(j) for j in range(table.num_columns)]
    return pa.table(columns, names=table.column_names)


def nullable(table):
    kinds = ["Float64", "Float64", "Int64", "Int64", "f8", "Float32", "boolean", "UInt8", "Int32"]
    return table.to_pandas().astype(dict(zip(table.column_names, kinds, strict=False)))


HOLDERS = {
    "pandas": lambda table: table.to_pandas(),
    "reversed blocks": lambda table: table.to_pandas().iloc[:, ::-1].copy().iloc[:, ::-1],
    "nullable": nullable,
    "sparse": lambda table: table.to_pandas().astype(float).astype(pd.SparseDtype(float)),
    "pandas arrow": lambda table: unevenly(table).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "polars chunks": lambda table: pl.from_arrow(unevenly(table), rechunk=False),
    "arrow": lambda table: table,
    "arrow chunks": unevenly,
    "arrow crumbs": lambda table: in_chunks(table, 50),
}


@pytest.mark.pairwise
@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("rows", [300, 5000, 20_000])
@pytest.mark.parametrize("gaps", [False, True])
def test_any_rows_of_any_columns_are_read_exactly(holder, rows, gaps):
    table, expected = mixed_table(rows, gaps)
    columns = as_columns(HOLDERS[holder](table), "X")
    shuffled = np.random.default_rng(0).integers(0, rows, 500)
    reads = [slice(0, None), slice(5, 200), slice(rows - 90, rows), slice(1, 1), shuffled]
    for chosen in (list(range(10)), [9, 0, 1, 1, 3, 2, 6]):
        parts = columns.parts(chosen)
        for some in [*reads, shuffled[:0]]:
            found = np.hstack([part[some] for part in parts])
            np.testing.assert_array_equal(found, expected[some][:, chosen])


@pytest.mark.both_routes
@pytest.mark.parametrize("holder", ["pandas", "nullable", "polars chunks", "arrow chunks"])
def test_long_frames_fit_as_arrays_do(holder):
    table, X = mixed_table(20_000, gaps=True)
    y = np.random.default_rng(1).standard_normal(len(X))
    kept = ~np.isnan(X).any(axis=1)
    fit = fr.fit(HOLDERS[holder](table), y, missing="drop")
    close(fit.theta, reference.solve(X[kept], y[kept]))


@pytest.mark.parametrize("holder", ["pandas", "nullable", "polars", "arrow"])
def test_long_frames_are_not_copied(holder):
    table, X = mixed_table(100_000, gaps=False)
    frame = HOLDERS[holder](table)
    as_columns(frame, "X").parts()
    tracemalloc.start()
    as_columns(frame, "X").parts()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 40


@pytest.mark.parametrize("rows", [50, 20_000])
@pytest.mark.parametrize("holder", ["pandas arrow", "polars", "arrow", "Int64"])
def test_large_integers_after_a_gap_warn(holder, rows):
    times = pa.array(2**60 + np.arange(rows), mask=np.arange(rows) == 0)
    table = pa.table({"x": np.ones(rows), "t": times})
    if holder == "Int64":
        frame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    else:
        frame = HOLDERS[holder](table)
    with pytest.warns(fr.AccuracyWarning, match="'t' has integers above"):
        as_columns(frame, "X").parts()


@pytest.mark.parametrize(
    "values",
    [
        [3, -2, np.nan, 3, 0],
        [0.5, 1, 1],
        [np.nan] * 2,
        [1, np.inf, 1],
        [2.0**60, 2.0**60],
        [-0.0, 0],
    ],
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_floats_are_factorised_as_sorting_would(values, dtype):
    values = np.array(values, dtype)
    levels, codes = factorise_array(values, "X")
    np.testing.assert_array_equal(levels, np.unique(values[~np.isnan(values)]))
    np.testing.assert_array_equal(np.append(levels, np.nan)[codes], values)


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(list("zcba"))])
def test_polars_levels_are_those_of_the_kept_rows(dtype):
    frame = pl.DataFrame({"g": pl.Series(["z", "b", None, "a", "c", "b", "a"], dtype=dtype)})[1:]
    fit = fr.fit(frame, [5, 9, 1, np.nan, 7, 3], expand=fr.OneHot("g"), missing="drop")
    assert list(fit.names) == ["intercept", "g=b"]
    close(fit.theta, [2, 4])


@pytest.mark.parametrize("backend", ["polars", "pyarrow", "pandas", None])
def test_masked_entries_are_null_or_nan_in_pandas(backend):
    mask = [False, True, False]
    numbers = np.ma.array([1.5, 2.5, np.nan], mask=mask)
    columns = {"a": numbers, "b": np.ma.array([1, 2, 3], mask=mask), "c": np.ma.array([1, 2, 3])}
    frame = display.to_frame(columns.items(), backend)
    found = {name: np.asarray(frame[name]) for name in columns}
    np.testing.assert_equal(
        found, {"a": [1.5, np.nan, np.nan], "b": [1, np.nan, 3], "c": [1, 2, 3]}
    )
    if backend == "polars":
        assert frame.null_count().row(0) == (1, 1, 0)
    if backend == "pyarrow":
        assert [column.null_count for column in frame.columns] == [1, 1, 0]
    assert numbers.data[1] == 2.5
