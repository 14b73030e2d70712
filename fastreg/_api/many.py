"""Fit many regressions in one call.

Each solver is imported only when it is called, which keeps ``import fastreg`` quick.
"""

from functools import partial

from numpy.typing import ArrayLike

from .._data.columns import Columns
from .._data.counts import Counts
from .._data.keys import Grouping, Keys, listed_keys, read_keys, split_off_keys
from .._many.stacks import flatten, name_row
from .._many.targets import Targets
from .._many.times import DurationLike, read_times
from .._many.windows import check_min_rows, read_windows
from .._problem.options import Options, read_options
from .._problem.problem import read_problem, without_keyless_rows
from .._problem.response import split_off_weights
from .._results.table import FitTable
from .._terms.expansions import Expand
from .._terms.formulas.terms import Terms
from .._types import Collinear, Data, Missing, Precision
from .docs import documented


def _weights_to_learn_by(X: Columns, by: Data, weights: Data, options: Options) -> Data:
    """A formula must learn nothing from rows that are to be dropped for a missing key."""
    has_formula = any(isinstance(expansion, Terms) for expansion in options.expand)
    if by is None or options.missing != "drop" or not has_formula:
        return weights
    return without_keyless_rows(by, weights, X)


@documented
def fit_groups(
    X: Data,
    y: Data,
    by: Data,
    *,
    min_rows: int | None = None,
    intercept: bool = True,
    weights: Data = None,
    l2: ArrayLike = 0.0,
    standardize: bool = False,
    expand: Expand = None,
    missing: Missing = "raise",
    collinear: Collinear = "min_norm",
    precision: Precision = "auto",
    l1: ArrayLike = 0.0,
    bounds: Data = None,
    sum_to: float | None = None,
) -> FitTable:
    """Fit the rows of each key. A group that cannot be fitted gets a status, and one warning.

    Parameters
    ----------
    X : array-like or frame of shape (m, n)
    y : array-like or frame of shape (m,) or (m, k)
    by : array-like or frame of shape (m,) or (m, c), a list of columns, or names of columns of X
        Each row's key, in any order. Columns of X that it names are not features.
    min_rows : int, optional
        Fits with fewer kept rows are NaN. By default one row is enough.
    $intercept
    $weights
    $l2
    $terms
    $direct
    $constraints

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
    options = read_options(
        intercept=intercept,
        l2=l2,
        standardize=standardize,
        expand=expand,
        missing=missing,
        collinear=collinear,
        precision=precision,
        l1=l1,
        bounds=bounds,
        sum_to=sum_to,
    )
    from .._many.groups import fit_grouped
    from .._many.passes.arrangement import group_rows

    X, weights = split_off_weights(X, weights)
    by = listed_keys(X, by)
    whole, X = split_off_keys(X, by)
    weights = _weights_to_learn_by(whole, by, weights, options)
    problem = read_problem(X, y, weights, options)
    design, source, options = problem.design, problem.source, problem.options
    keys = read_keys(by, whole, source.origin.y)
    grouping = group_rows(keys, design.drop, source.route)
    fits = fit_grouped(source, options, grouping, check_min_rows(min_rows, 1))
    return FitTable(design, "groups", *fits, keys._replace(row_codes=None))


@documented
def fit_stacked(
    X: Data,
    y: Data,
    *,
    min_rows: int | None = None,
    intercept: bool = True,
    weights: Data = None,
    l2: ArrayLike = 0.0,
    standardize: bool = False,
    expand: Expand = None,
    missing: Missing = "raise",
    collinear: Collinear = "min_norm",
    precision: Precision = "auto",
    l1: ArrayLike = 0.0,
    bounds: Data = None,
    sum_to: float | None = None,
) -> FitTable:
    """Fit ``X[i]`` to ``y[i]`` for each of g equally long problems.

    Parameters
    ----------
    X : array-like of shape (g, m, n), or (g, m) for one feature
    y : array-like of shape (g, m) or (g, m, k)
    min_rows : int, optional
        Fits with fewer kept rows are NaN. By default one row is enough.
    $intercept
    weights : array-like or Counts of shape (g, m), optional
    $l2
    $terms
    $direct
    $constraints

    Returns
    -------
    FitTable

    Examples
    --------
    >>> fr.fit_stacked([[1, 2, 3], [1, 2, 3]], [[3, 5, 7], [1, 0, -1]]).theta
    array([[ 1.,  2.],
           [ 2., -1.]])
    """
    options = read_options(
        intercept=intercept,
        l2=l2,
        standardize=standardize,
        expand=expand,
        missing=missing,
        collinear=collinear,
        precision=precision,
        l1=l1,
        bounds=bounds,
        sum_to=sum_to,
    )
    from .._many.groups import fit_grouped

    X, shape = flatten(X, "X")
    layers, length = shape
    y = flatten(y, "y", shape)[0]
    if isinstance(weights, Counts):
        weights = Counts(flatten(weights.n, "weights", shape)[0])
    elif weights is not None:
        weights = flatten(weights, "weights", shape)[0]
    problem = read_problem(X, y, weights, options)
    design, source, options = problem.design, problem.source, problem.options
    source.name_row = partial(name_row, length)
    grouping = Grouping.of_equal(layers, length)
    fits = fit_grouped(source, options, grouping, check_min_rows(min_rows, 1))
    return FitTable(design, "stacks", *fits)


@documented
def fit_each(
    X: Data,
    Y: Data,
    *,
    min_rows: int | None = None,
    intercept: bool = True,
    weights: Data = None,
    l2: ArrayLike = 0.0,
    standardize: bool = False,
    expand: Expand = None,
    missing: Missing = "raise",
    collinear: Collinear = "min_norm",
    precision: Precision = "auto",
    l1: ArrayLike = 0.0,
    bounds: Data = None,
    sum_to: float | None = None,
) -> FitTable:
    """Fit each column of Y to the same X. With ``missing="drop"``, each keeps its own rows.

    Parameters
    ----------
    X : array-like or frame of shape (m, n)
    Y : array-like or frame of shape (m, k)
    min_rows : int, optional
        Fits with fewer kept rows are NaN. By default one row is enough.
    $intercept
    $weights
    $l2
    $terms
    $direct
    $constraints

    Returns
    -------
    FitTable
        With a row for each target, in Y's order. Its ``predict(X)`` has the shape (m, k).

    Examples
    --------
    >>> Y = [[3, 1], [5, 0], [7, -1], [9, np.nan]]
    >>> table = fr.fit_each([1, 2, 3, 4], Y, missing="drop")
    >>> table.theta.round(6), table.n_samples.tolist()
    (array([[ 1.,  2.],
           [ 2., -1.]]), [4, 3])
    """
    options = read_options(
        intercept=intercept,
        l2=l2,
        standardize=standardize,
        expand=expand,
        missing=missing,
        collinear=collinear,
        precision=precision,
        l1=l1,
        bounds=bounds,
        sum_to=sum_to,
    )
    from .._many.each import fit_each_target

    X, weights = split_off_weights(X, weights)
    problem = read_problem(X, ..., weights, options)
    design, source, options = problem.design, problem.source, problem.options
    targets = Targets(Y, source.origin.X, weights)
    fits = fit_each_target(source, targets, options, check_min_rows(min_rows, 1))
    names = targets.names()
    keys = None if names is None else Keys(names, ("target",))
    design = design._replace(backend=design.backend or targets.columns.backend)
    return FitTable(design, "targets", *fits, keys)


@documented
def fit_rolling(
    X: Data,
    y: Data,
    window: float | DurationLike | None,
    *,
    min_rows: int | None = None,
    gap: int | DurationLike = 0,
    by: Data = None,
    times: Data = None,
    half_life: float | DurationLike | None = None,
    intercept: bool = True,
    weights: Data = None,
    l2: ArrayLike = 0.0,
    standardize: bool = False,
    expand: Expand = None,
    missing: Missing = "raise",
    collinear: Collinear = "min_norm",
    precision: Precision = "auto",
    l1: ArrayLike = 0.0,
    bounds: Data = None,
    sum_to: float | None = None,
) -> FitTable:
    """Fit a window that ends at each row. No row outside a window affects its forecast.

    A term that learns from all the rows, such as ``bs(x, df=5)``, is refused if it could.

    Parameters
    ----------
    X : array-like or frame of shape (m, n)
    y : array-like or frame of shape (m,) or (m, k)
    window : int, duration or None
        A count of rows or, with ``times``, a duration that covers (t - window, t]: a timedelta,
        a pandas offset, or text such as ``"30d"`` or ``"3mo"``. None expands from the first row.
    min_rows : int, optional
        Windows with fewer kept rows are NaN. The default is ``window`` for a count of rows, and
        otherwise the number of parameters.
    gap : int or duration, default 0
        Row i's window ends at row i - gap or, for a duration, at the time t - gap. With ``times``,
        a count is of distinct times. So with 1, ``predict(X)`` is out of sample.
    by : array-like or names of columns of X, optional
        Keys, as for `fit_groups`. Windows stay within a group.
    times : array-like of shape (m,) or the name of a column of X, optional
        Datetimes, periods or integers, not decreasing within a group.
    half_life : float or duration, optional
        The age at which a row's weight halves: in rows or, with ``times``, a duration.
    $intercept
    $weights
    $l2
    $terms
    $direct
    $constraints

    Returns
    -------
    FitTable
        With a row for each input row, in input order.

    Examples
    --------
    >>> fr.fit_rolling([1, 2, 3, 4], [1, 2, 4, 8], 2).theta[:, 1]
    array([nan,  1.,  2.,  4.])
    """
    options = read_options(
        intercept=intercept,
        l2=l2,
        standardize=standardize,
        expand=expand,
        missing=missing,
        collinear=collinear,
        precision=precision,
        l1=l1,
        bounds=bounds,
        sum_to=sum_to,
    )
    from .._many.passes.arrangement import group_rows
    from .._many.rolling import fit_windows

    X, weights = split_off_weights(X, weights)
    by = listed_keys(X, by)
    whole, X = split_off_keys(X, by, times)
    weights = _weights_to_learn_by(whole, by, weights, options)
    problem = read_problem(X, y, weights, options)
    design, source, options = problem.design, problem.source, problem.options
    targets = source.origin.y
    clock = None if times is None else read_times(times, whole, targets)
    windows = read_windows(window, gap, min_rows, half_life, clock, source.rows)
    grouping = Grouping.of_equal(1, source.rows)
    if by is not None:
        grouping = group_rows(read_keys(by, whole, targets), design.drop, source.route)
    fits = fit_windows(source, options, grouping, windows)
    series = len(grouping.bounds) - 1
    return FitTable(design, "windows", *fits, index=whole.index, series=series)
