"""Fit one regression."""

from typing import Literal

from .._data.checks import check_choice, check_count, check_flag, check_positive, check_theta
from .._problem.losses import LossChoice, read_loss
from .._problem.options import read_options
from .._problem.problem import read_problem
from .._results.fit import Fit
from .._solvers.descent.descended import Schedule
from .._terms.expansions import Expand
from .._types import Collinear, Data, Missing, Precision
from .dispatch import descend, fit_rows, read_with_loss, solve
from .docs import documented


@documented
def fit(
    X: Data,
    y: Data,
    *,
    intercept: bool = True,
    weights: Data = None,
    l2: Data = 0.0,
    standardize: bool = False,
    expand: Expand = None,
    missing: Missing = "raise",
    collinear: Collinear = "min_norm",
    precision: Precision = "auto",
    l1: Data = 0.0,
    bounds: Data = None,
    sum_to: float | None = None,
    absorb: Data = None,
    loss: LossChoice = "squared",
    offset: Data = None,
) -> Fit:
    """Minimise ``sum(w * (h - y)**2) + sum(l2 * slopes**2)`` with the solver that suits the data.

    That is the normal equation, unless there are over a thousand features and conjugate
    gradients are several times cheaper. ``Fit.solver`` says which, and both give ten digits. With
    ``l1``, ``bounds`` or ``sum_to``, an active-set method finds the exact minimiser, with true
    zeros. With another ``loss``, each row's loss takes the place of half its squared residual.

    Parameters
    ----------
    $data
    $intercept
    $weights
    $l2
    $terms
    $direct
    $constraints
    $absorb
    $loss

    Returns
    -------
    Fit

    Examples
    --------
    >>> fr.fit([[1, 0], [0, 1], [1, 1], [2, 1]], [3, 4, 6, 8]).theta
    array([1., 2., 3.])
    >>> fr.fit([[1, 0], [0, 1], [1, 1], [2, 1]], [3, 4, 6, 8], bounds=(0, None), sum_to=1).coef
    array([0.90909091, 0.09090909])
    >>> fr.fit([1, 2, 1, 2], [12, 14, 22, 24], absorb=["a", "a", "b", "b"]).theta
    array([15.,  2.])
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
    if offset is None and type(loss) is str and loss == "squared":
        return fit_rows(X, y, weights, absorb, options, may_iterate=True)
    problem = read_with_loss(X, y, weights, absorb, options, read_loss(loss), offset)
    return solve(problem, may_iterate=True)


@documented
def normal_equation(
    X: Data,
    y: Data,
    *,
    intercept: bool = True,
    weights: Data = None,
    l2: Data = 0.0,
    standardize: bool = False,
    expand: Expand = None,
    missing: Missing = "raise",
    collinear: Collinear = "min_norm",
    precision: Precision = "auto",
    absorb: Data = None,
) -> Fit:
    """Solve ``(X'WX + l2) theta = X'Wy`` directly, to ten digits or with a warning.

    Parameters
    ----------
    $data
    $intercept
    $weights
    $l2
    $terms
    $direct
    $absorb

    Returns
    -------
    Fit
        With standard errors and the other statistics.

    Examples
    --------
    >>> fr.normal_equation([-1, 0, 1], [98, 100, 102], l2=2).theta
    array([100.,   1.])
    """
    options = read_options(
        intercept=intercept,
        l2=l2,
        standardize=standardize,
        expand=expand,
        missing=missing,
        collinear=collinear,
        precision=precision,
    )
    return fit_rows(X, y, weights, absorb, options, may_iterate=False)


@documented
def gradient_descent(
    X: Data,
    y: Data,
    *,
    learning_rate: float | Literal["auto"] = "auto",
    epochs: int = 10_000,
    tol: float = 1e-10,
    scaling: Literal["auto", "std", "range"] | None = "auto",
    start: Data = None,
    method: Literal["batch", "conjugate"] = "batch",
    progress: bool = False,
    intercept: bool = True,
    weights: Data = None,
    l2: Data = 0.0,
    standardize: bool = False,
    expand: Expand = None,
    missing: Missing = "raise",
) -> Fit:
    """Minimise `cost` by steps that update every parameter at once.

    Parameters
    ----------
    $data
    learning_rate : float or "auto"
        The rate in the scaled coordinates. ``"auto"`` takes it from the cost's curvature.
    epochs : int, default 10,000
        The most steps. Running out of them warns, unless ``tol`` is 0.
    tol : float, default 1e-10
        Stop when the standardised gradient's norm is this times y's standard deviation.
    scaling : {"auto", "std", "range", None}
        ``"auto"`` is ``"std"`` with an automatic rate, and None with a numeric one.
    start : array-like of the shape of ``theta``, optional
        In the original units. The default is zeros.
    method : {"batch", "conjugate"}
        Conjugate gradients take no numeric rate, and far fewer epochs on correlated features.
    progress : bool, default False
        Whether to show a tqdm bar.
    $intercept
    $weights
    $l2
    $terms

    Returns
    -------
    Fit
        With ``cost_history`` and ``converged``.

    Raises
    ------
    DivergenceError
        As soon as the cost rises. It names the largest stable rate.

    Examples
    --------
    >>> fr.gradient_descent([10, 20, 30, 40], [23, 43, 63, 83]).theta.round(6)
    array([3., 2.])
    """
    options = read_options(
        intercept=intercept, l2=l2, standardize=standardize, expand=expand, missing=missing
    )
    rate = None
    if isinstance(learning_rate, str):
        check_choice("learning_rate, if not a number,", learning_rate, ("auto",))
    else:
        rate = check_positive("learning_rate", learning_rate)
    if check_choice("method", method, ("batch", "conjugate")) == "conjugate" and rate:
        raise ValueError('method="conjugate" finds its own steps. Leave learning_rate as "auto".')
    if check_choice("scaling", scaling, ("auto", "std", "range", None)) == "auto":
        scaling = None if rate else "std"
    stop = check_count("epochs", epochs, 0), check_positive("tol", tol, or_zero=True)
    problem = read_problem(X, y, weights, options)
    source = problem.source
    if start is not None:
        start = check_theta("start", start, source.features, options.intercept, source.targets)
    schedule = Schedule(method, rate, *stop, scaling, start, check_flag("progress", progress))
    return descend(problem, schedule)
