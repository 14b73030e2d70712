"""Which rows' errors may be correlated: the kind of robust errors, with its clusters and times."""

import re
from typing import NamedTuple

import numpy as np

from ..._data.checks import check_count
from ..._data.columns import Columns
from ..._data.keys import joined_names, key_columns
from ..._data.labels import plain_labels
from ..._effects.counting import count_distinct
from ..._effects.passes.engine import Engine, engine_on
from ..._effects.reading import number_keys
from ..._effects.rows import FittedRows
from ..._errors import listing
from ..._source.source import kept_rows
from ..._types import Array, Data


class Way(NamedTuple):
    """One way of clustering the rows."""

    codes: Array
    size: int
    absorbed_set: int | None = None  # the set of effects that has the same keys
    name: str = ""  # of its column, if that has one


class Dependence(NamedTuple):
    kind: str
    ways: list[Way]  # of clustering, or the units of "HAC"
    times: Way | None  # numbered in order, among those of the kept rows
    lags: int


def engine_of(fitted: FittedRows) -> Engine:
    if fitted.keys is not None:
        return fitted.keys.engine
    source = fitted.source
    return engine_on(source.route, 4e5 + 8 * source.rows * source.columns)


def names_in(keys: Data, X: Columns) -> list[str]:
    """The columns of X that ``keys`` names."""
    listed = keys if isinstance(keys, (list, tuple)) and len(keys) <= 2 else [keys]
    names = [key for key in listed if isinstance(key, str)]
    return [part for name in names for part in joined_names(name, X.labels or ())]


def _number(
    engine: Engine, fitted: FittedRows, columns: list[tuple[Columns, int]], argument: str
) -> list[tuple[Array, Array]]:
    """Each column's codes and levels."""
    keys = number_keys(engine, columns, sort=argument == "times")
    lacking = keys.incomplete()
    if lacking is not None:
        faults = np.flatnonzero(lacking & kept_rows(fitted.source))
        if len(faults):
            raise ValueError(
                f"{argument} has a missing key in row {faults[0]}. Fill it in, or fit without "
                'that row, as fit_formula does with missing="drop".'
            )
        keys.codes[:, lacking] = 0
    return [(codes, found.levels) for codes, found in zip(keys.codes, keys.found, strict=True)]


def _name(data: Columns, j: int) -> str:
    return str(data.labels[j]) if data.labels else ""


def _read_ways(engine: Engine, fitted: FittedRows, by: Data, kind: str) -> list[Way]:
    X, _, y = fitted.source.origin
    columns = key_columns(by, X, "by", y)
    if len(columns) > (1 if kind == "HAC" else 2):
        wanted = ', the unit of "HAC"' if kind == "HAC" else ", or two for two ways"
        raise ValueError(
            f'by must have one column{wanted}; got {len(columns)}. by="a:b" makes one of two.'
        )
    ways = []
    if fitted.keys is not None:  # a column that is also absorbed has its codes already
        absorbed = fitted.keys.columns
        codes, sizes = fitted.keys.levels
        sets = [absorbed.index(column) for column in columns if column in absorbed]
        ways = [Way(codes[s], sizes[s], s, _name(*absorbed[s])) for s in sets]
        columns = [column for column in columns if column not in absorbed]
    numbered = _number(engine, fitted, columns, "by") if columns else []
    return ways + [
        Way(codes, max(1, len(levels)), None, _name(*column))
        for column, (codes, levels) in zip(columns, numbered, strict=True)
    ]


def named_clusters(fitted: FittedRows, dependence: Dependence) -> tuple[tuple[str, int], ...]:
    """The name of each way of clustering, and how many of its clusters have rows that count."""
    if dependence.kind == "HAC" or not dependence.ways:
        return ()
    counted = fitted.counted()
    return tuple(
        (way.name, way.size if counted is None else count_distinct(way.codes[counted]))
        for way in dependence.ways
    )


def _numbers_in(texts: list[str]) -> list[list[int]] | None:
    """What orders times such as "2020-9-30" or "week 12". None if the text does not show it."""
    if len({re.sub(r"\d+", "0", text) for text in texts}) > 1:
        return None
    runs = [re.findall(r"\d+", text) for text in texts]
    starts_with_year = all(len(some) < 2 or len(some[0]) >= 4 for some in runs)
    return [list(map(int, some)) for some in runs] if starts_with_year else None


def _declared_order(data: Columns, j: int) -> list[Data] | None:
    """The categories of an ordered dtype. Those of others are in no meaningful order."""
    native = data.native_type(j)
    ordered = native is not None and getattr(native.dtype, "ordered", native.backend == "polars")
    return data.declared_levels(j) if ordered else None


def _in_time_order(levels: Array, declared: list[Data] | None) -> Array:
    """The order of sorted levels in time, which for text is not that of the alphabet."""
    labels = plain_labels(levels) if levels.dtype.kind in "OUT" else []
    texts = [label for label in labels if isinstance(label, str)]
    if not texts:
        return np.arange(len(levels))
    if declared is None:
        numbers = _numbers_in(texts)
    else:
        places = {label: [place] for place, label in enumerate(declared)}
        numbers = [places[text] for text in texts]
    if numbers is None:
        raise ValueError(
            f"times is text that does not show its order: {listing(texts, most=4)}. Convert it "
            "to dates, numbers or a column of ordered categories."
        )
    return np.array(sorted(range(len(texts)), key=numbers.__getitem__))


def _read_times(engine: Engine, fitted: FittedRows, times: Data) -> Way:
    X, _, y = fitted.source.origin
    columns = key_columns(times, X, "times", y)
    if len(columns) > 1:
        raise ValueError(
            f'times must have one column; got {len(columns)}. times="year:month" makes one of two.'
        )
    ((codes, levels),) = _number(engine, fitted, columns, "times")
    kept = kept_rows(fitted.source) if fitted.source.screened else slice(None)
    present = np.flatnonzero(np.bincount(codes[kept]))
    places = np.zeros(len(levels), np.int32)
    order = _in_time_order(levels[present], _declared_order(*columns[0]))
    places[present[order]] = np.arange(len(present))
    return Way(places[codes], len(present))


def check_times(kind: str, times: Data, absorbed: bool) -> None:
    if kind == "HAC" and times is None and absorbed:
        raise ValueError(
            "With effects, the rows' order does not say which are close in time. Pass times= for "
            "Driscoll-Kraay errors, or times= and by= for Newey-West within each unit."
        )


def read_dependence(
    fitted: FittedRows, kind: str, by: Data, times: Data, lags: int | None
) -> Dependence:
    lags = 0 if lags is None else check_count("lags", lags, 0)
    source = fitted.source
    check_times(kind, times, absorbed=fitted.keys is not None)
    if kind == "HAC" and times is None and source.has_counts:
        raise ValueError(
            "HAC errors need the observations in the order of time, which Counts do not have. "
            "Pass times=, or fit the repeated rows."
        )
    engine = engine_of(fitted)
    ways = [] if by is None else _read_ways(engine, fitted, by, kind)
    in_order = None if times is None else _read_times(engine, fitted, times)
    return Dependence(kind, ways, in_order, lags)
