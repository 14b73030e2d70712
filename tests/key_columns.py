"""Two keys and a gap in every container, and rows to fit by them."""

from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

BIG = 2**60
TIMES = pd.to_datetime(["2024-03-31 00:30", "2024-03-31 01:30"], utc=True).tz_convert("Europe/Oslo")
TEXT = pa.array(["a", "b"])


def rows(low, high):
    return [high, low, None, high, low]


def arrow(values):
    return values.take(pa.array(rows(0, 1)))


def pandas(values):
    return pd.Series(values).reindex(rows(0, 1)).reset_index(drop=True)


SERIES = {
    "arrow int": pa.array(rows(BIG, BIG + 1)),
    "arrow unsigned": pa.array(rows(2**64 - 2, 2**64 - 1), pa.uint64()),
    "arrow large": arrow(TEXT).cast(pa.large_string()),
    "arrow view": pa.array(rows("a", "b"), getattr(pa, "string_view", pa.string)()),
    "arrow bytes": pa.array(rows(b"a", b"b")),
    "arrow dictionary": arrow(TEXT).dictionary_encode(null_encoding="encode"),
    "arrow dictionaries": pa.chunked_array(
        [pa.array(part).dictionary_encode() for part in (["b"], ["a", None, "b", "a"])]
    ),
    "arrow dictionary of int": pa.array(rows(BIG, BIG + 1)).dictionary_encode(),
    "arrow zoned": arrow(pa.array(TIMES)),
    "arrow dates": pa.array(rows(date(2024, 1, 1), date(2024, 1, 2))),
    "arrow durations": pa.array(rows(1, 2), pa.duration("ns")),
    "arrow decimals": pa.array(rows(Decimal("0.10"), Decimal("0.20"))),
    "polars int128": pl.Series(rows(2**100, 2**100 + 1), dtype=pl.Int128),
    "polars int8": pl.Series(rows(1, 2), dtype=pl.Int8),
    "polars text": pl.Series(rows("a", "b")),
    "polars categorical": pl.Series(rows("a", "b"), dtype=pl.Categorical),
    "polars enum": pl.Series(rows("a", "b"), dtype=pl.Enum(["z", "b", "a"])),
    "polars zoned": pl.from_arrow(arrow(pa.array(TIMES))),
    "polars dates": pl.Series(rows(date(2024, 1, 1), date(2024, 1, 2))),
    "polars durations": pl.Series(rows(1, 2)).cast(pl.Duration("ns")),
    "polars flags": pl.Series(rows(False, True)),
    "polars decimals": pl.Series(rows(Decimal("0.10"), Decimal("0.20"))),
    "pandas int": pd.Series(pd.array(rows(BIG, BIG + 1), "Int64")),
    "pandas flags": pd.Series(rows(False, True), dtype="boolean"),
    "pandas text": pd.Series(rows("a", "b"), dtype="string"),
    "pandas categorical": pd.Series(pd.Categorical(rows("a", "b"), ["z", "b", "a"], ordered=True)),
    "pandas zoned": pandas(TIMES),
    "pandas zoned categories": pandas(TIMES).astype("category"),
    "pandas periods": pandas(pd.period_range("2024-09", periods=2, freq="M")),
    "pandas intervals": pandas(pd.IntervalIndex.from_breaks([2, 10, 11])),
    "pandas cut": pd.cut(pd.Series(rows(5, 20)), [2, 10, 30]),
    "pandas durations": pandas(pd.to_timedelta([1, 2], "ns")),
    "pandas arrow zoned": pd.Series(pd.arrays.ArrowExtensionArray(arrow(pa.array(TIMES)))),
    "pandas arrow dictionary": pd.Series(
        pd.arrays.ArrowExtensionArray(arrow(TEXT).dictionary_encode())
    ),
}
OTHERS = {
    "list with NaN": [BIG + 1, BIG, np.nan, BIG + 1, BIG],
    "list beyond int64": rows(2**70, 2**70 + 1),
    "durations": np.array([2, 1, "NaT", 2, 1], "m8[ns]"),
    "infinities": np.array(rows(-np.inf, np.inf), float),
    "pandas array": pd.array(rows(BIG, BIG + 1), "Int64"),
    "pandas index": pd.Index(pd.array(rows(BIG, BIG + 1), "Int64")),
    "pandas categories": pd.Categorical(
        [BIG + 1, BIG, BIG + 2, BIG + 1, BIG], [BIG, BIG + 1, BIG + 2]
    ).remove_categories(BIG + 2),
}
X = np.array([0.0, 0, 0, 1, 1])
Y = np.array([10.0, 1, 99, 30, 3])
