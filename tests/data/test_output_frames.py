"""Columns as they reach the user's frame library."""

import numpy as np
import pytest

from fastreg import _display as display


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
