"""Fit many regressions in one call."""

import math
from functools import partial
from typing import Any

import numpy as np

from .._inputs.expansions import Expand
from .._inputs.keys import read_keys, split_off_keys
from .._inputs.options import check_count, check_options
from .._inputs.prepare import prepare
from .._inputs.stacks import flatten, name_row
from .._inputs.times import in_ticks, read_times
from .._results.table import FitTable
from .._solvers.layouts import Windows, fit_grouped, fit_windows
from .._types import Collinear, Data, Missing, Precision
from .docs import documented

_ENDLESS = 2**63 - 1


@documented
def fit_groups(
    X: Data,
    y: Data,
    by: Data,
    *,
    intercept: bool = True,
    weights: Data = None,
    l2: Any = 0.0,
    standardize: bool = False,
    expand: Expand = None,
    missing: Missing = "raise",
    collinear: Collinear = "min_norm",
    precision: Precision = "auto",
) -> FitTable:
    """Fit the rows of each key. A group that cannot be fitted gets a status, and one warning.

    Parameters
    ----------
    X : array-like or frame of shape (m, n)
    y : array-like or frame of shape (m,) or (m, k)
    by : array-like or frame of shape (m,) or (m, c), a list of columns, or names of columns of X
        Each row's key, in any order. Columns of X that it names are not features.
    $intercept
    $weights
    $l2
    $terms
    $direct

    Returns
    -------
    FitTable
        With a row for each key, sorted.

    Examples
    --------
    >>> fr.fit_groups([1, 2, 3, 1, 2, 3], [3, 5, 7, 1, 0, -1], list("aaabbb")).theta
    array([[ 1.,  2.],
           [ 2., -1.]])
    """
    options = check_options(intercept, l2, standardize, collinear, precision)
    whole, X = split_off_keys(X, by)
    design, source = prepare(X, y, weights, options.intercept, expand, missing)
    keys = read_keys(by, whole, source.origin[2])
    columns, counts = fit_grouped(source, options, *keys.grouped(design.drop))
    return FitTable(design, "groups", columns, counts, keys._replace(row_codes=None), None)


@documented
def fit_stacked(
    X: Data,
    y: Data,
    *,
    intercept: bool = True,
    weights: Data = None,
    l2: Any = 0.0,
    standardize: bool = False,
    expand: Expand = None,
    missing: Missing = "raise",
    collinear: Collinear = "min_norm",
    precision: Precision = "auto",
) -> FitTable:
    """Fit ``X[i]`` to ``y[i]`` for each of g equally long problems.

    Parameters
    ----------
    X : array-like of shape (g, m, n), or (g, m) for one feature
    y : array-like of shape (g, m) or (g, m, k)
    $intercept
    weights : array-like of shape (g, m), optional
    $l2
    $terms
    $direct

    Returns
    -------
    FitTable

    Examples
    --------
    >>> fr.fit_stacked([[1, 2, 3], [1, 2, 3]], [[3, 5, 7], [1, 0, -1]]).theta
    array([[ 1.,  2.],
           [ 2., -1.]])
    """
    options = check_options(intercept, l2, standardize, collinear, precision)
    X, shape = flatten(X, "X")
    weights = None if weights is None else flatten(weights, "weights", shape)[0]
    design, source = prepare(
        X, flatten(y, "y", shape)[0], weights, options.intercept, expand, missing
    )
    source.name_row = partial(name_row, shape[1])
    columns, counts = fit_grouped(source, options, None, np.arange(shape[0] + 1) * shape[1])
    return FitTable(design, "stacks", columns, counts, None, None)


@documented
def fit_rolling(
    X: Data,
    y: Data,
    window: Any,
    *,
    min_rows: int | None = None,
    gap: int = 0,
    by: Data = None,
    times: Data = None,
    half_life: Any = None,
    intercept: bool = True,
    weights: Data = None,
    l2: Any = 0.0,
    standardize: bool = False,
    expand: Expand = None,
    missing: Missing = "raise",
    collinear: Collinear = "min_norm",
    precision: Precision = "auto",
) -> FitTable:
    """Fit a window that ends at each row. No row outside a window affects it.

    Parameters
    ----------
    X : array-like or frame of shape (m, n)
    y : array-like or frame of shape (m,) or (m, k)
    window : int, duration or None
        A count of rows or, with ``times``, a duration that covers (t - window, t]: a timedelta,
        or text such as ``"30d"``. None expands from the first row.
    min_rows : int, optional
        Windows with fewer kept rows are NaN. The default is ``window`` for a count of rows, and
        otherwise the number of parameters.
    gap : int, default 0
        Row i's window ends at row i - gap. With 1, ``predict(X)`` is out of sample.
    by : array-like or names of columns of X, optional
        Keys, as for `fit_groups`. Windows stay within a group.
    times : array-like of shape (m,) or the name of a column of X, optional
        Datetimes or integers, not decreasing within a group.
    half_life : float or duration, optional
        The age at which a row's weight halves: in rows or, with ``times``, a duration.
    $intercept
    $weights
    $l2
    $terms
    $direct

    Returns
    -------
    FitTable
        With a row for each input row, in input order.

    Examples
    --------
    >>> fr.fit_rolling([1, 2, 3, 4], [1, 2, 4, 8], 2).theta[:, 1]
    array([nan,  1.,  2.,  4.])
    """
    options = check_options(intercept, l2, standardize, collinear, precision)
    whole, X = split_off_keys(X, by, times)
    design, source = prepare(X, y, weights, options.intercept, expand, missing)
    ticks, tick = (None, None) if times is None else read_times(times, whole, source.origin[2])
    span = (
        _ENDLESS if window is None else min(math.ceil(in_ticks("window", window, tick)), _ENDLESS)
    )
    counted = ticks is None and window is not None and check_count("window", window, 1)
    if min_rows is None:
        min_rows = span if counted else len(design.names)
    elif check_count("min_rows", min_rows, 1) > span and counted:
        raise ValueError(f"min_rows must be at most the window, {span}; got {min_rows}.")
    rate = 0.0 if half_life is None else float(1 / in_ticks("half_life", half_life, tick))
    windows = Windows(span, min_rows, min(check_count("gap", gap, 0), source.rows), ticks, rate)
    order, bounds = None, np.array([0, source.rows])
    if by is not None:
        order, bounds = read_keys(by, whole, source.origin[2]).grouped(design.drop)
    columns, counts = fit_windows(source, options, order, bounds, windows)
    return FitTable(design, "windows", columns, counts, None, whole.index)
