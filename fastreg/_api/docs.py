"""The options that mean the same in every function, documented once."""

from collections.abc import Callable
from typing import TypeVar

_Documented = TypeVar("_Documented", bound=Callable[..., object])

_SHARED = {
    "data": """X : array-like, frame or sparse matrix of shape (m, n)
        The features, with no column of ones. A 1-D X is one feature.
    y : array-like or frame of shape (m,) or (m, k)""",
    "intercept": "intercept : bool, default True",
    "weights": """weights : array-like or Counts of shape (m,), optional
        Precisions, as in weighted least squares, or `Counts` of identical observations. A zero
        deletes the row. The name of a column of X stands for it, which is then no feature.""",
    "l2": """l2 : float or array-like of shape (n,), default 0
        The ridge penalty, scikit-learn's ``alpha``. It never touches the intercept.""",
    "constraints": """l1 : float or array-like of shape (n,), default 0
        The lasso penalty, scikit-learn's Lasso ``alpha``: `cost` gains ``sum(l1 * |slopes|)``.
    bounds : (low, high) or dict, optional
        Limits on the slopes. Each end is None, a number or one for each feature. A dict gives
        ``(low, high)`` by a feature's name.
    sum_to : float, optional
        What the slopes must add up to.""",
    "absorb": """absorb : array-like or frame of shape (m,) or (m, s), a list of columns, or names
        Keys, each column of which has an effect for every level, as if it were in `OneHot`.
        There may be millions of levels. Columns of X that it names are not features.
        `Slopes`, alone or in the list, gives each level its own slopes too.""",
    "loss": """loss : {"squared", "huber", "logistic", "poisson"}, Quantile or Huber
        What each row adds to the cost. The answer is the minimiser, so there is no tolerance.
    offset : array-like of shape (m,), or the name of a column, optional
        Added to the hypothesis, as the logarithm of an exposure is. A named column is no feature,
        and ``predict`` finds it again.""",
    "terms": """standardize : bool, default False
        Whether the penalties act on each slope times its column's standard deviation.
    expand : Polynomial, Powers, OneHot, Terms or a list of them, optional
        Terms to make from the columns. ``predict`` then takes the raw columns.
    missing : {"raise", "drop"}
        What to do with rows that have NaN or null.""",
    "direct": """collinear : {"min_norm", "drop", "raise"}
        Redundant features get the smallest slopes that fit, or the later ones get 0, with a
        warning either way; or they are an error.
    precision : {"auto", "extended"}
        Whether to use double-double arithmetic only where it is needed, or throughout.""",
}


def documented(function: _Documented) -> _Documented:
    """Fill ``$name`` in a docstring with the shared parameters of that name."""
    for name, text in _SHARED.items():
        function.__doc__ = (function.__doc__ or "").replace(f"${name}", text)
    return function
