"""Fit one regression."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from .._data.checks import check_choice, check_count, check_flag, check_positive, check_theta
from .._effects.least_squares import fit_absorbed
from .._effects.reading import read_panel
from .._problem.options import Options, check_options
from .._problem.prepare import is_column_of, prepare
from .._results.fit import Fit
from .._route import kernels_in_charge
from .._solvers.choice import fit_automatically
from .._solvers.descent.iterative import Schedule, iterate, warn_if_short
from .._solvers.direct.messages import tell_and_fit
from .._solvers.direct.small import fit_small, fit_small_source
from .._solvers.direct.solve import solve_directly
from .._source.design import Design
from .._source.source import Source
from .._terms.expansions import Expand
from .._types import Collinear, Data, Missing, Precision
from .docs import documented


def _fit_directly(design: Design, source: Source, options: Options) -> Fit:
    return tell_and_fit(design, options, solve_directly(source, options))


def _fit_absorbed(X: Data, y: Data, weights: Data, absorb: Data, options: Options) -> Fit:
    def read(features: Data, weights: Data) -> tuple[Design, Source]:
        return prepare(features, y, weights, options)

    data = read_panel(X, y, weights, absorb, options, read)
    return fit_absorbed(data, options.for_design(data.design))


def _is_plain(call: dict[str, Data]) -> bool:
    """Whether the only options that are set are those that the short way takes."""
    return (
        call["weights"] is None
        and call["expand"] is None
        and call["standardize"] is False
        and type(call.get("l1", 0.0)) is float
        and (call.get("l1", 0.0), call.get("bounds") is None, call.get("sum_to"))
        == (0.0, True, None)
        and (call["missing"], call["collinear"], call["precision"]) == ("raise", "min_norm", "auto")
    )


def _fit(call: dict[str, Data], solver: Callable[[Design, Source, Options], Fit]) -> Fit:
    """``call`` is a public function's arguments."""
    X = call["X"]
    y = call["y"]
    if call["absorb"] is not None:
        return _fit_absorbed(X, y, call["weights"], call["absorb"], check_options(call))
    short = kernels_in_charge() and _is_plain(call)
    small = fit_small(X, y, call["intercept"], call["l2"]) if short else None
    if small is not None and not is_column_of(X, y):  # which prepare refuses
        return small
    options = check_options(call)
    design, source = prepare(X, y, call["weights"], options, fit_each_serves=True)
    if short and type(X) is not np.ndarray:
        small = fit_small_source(design, source, options)
    return small or solver(design, source, options.for_design(design))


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
) -> Fit:
    """Minimise ``sum(w * (h - y)**2) + sum(l2 * slopes**2)`` with the solver that suits the data.

    That is the normal equation, unless there are over a thousand features and conjugate
    gradients are several times cheaper. ``Fit.solver`` says which, and both give ten digits. With
    ``l1``, ``bounds`` or ``sum_to``, an active-set method finds the exact minimiser, with true
    zeros.

    Parameters
    ----------
    $data
    $intercept
    $weights
    $l2
    $terms
    $direct
    $limits
    $absorb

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
    return _fit(locals(), fit_automatically)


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
    return _fit(locals(), _fit_directly)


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
    options = check_options(locals())
    rate = None
    if isinstance(learning_rate, str):
        check_choice("learning_rate, if not a number,", learning_rate, ("auto",))
    else:
        rate = check_positive("learning_rate", learning_rate)
    if check_choice("method", method, ("batch", "conjugate")) == "conjugate" and rate:
        raise ValueError('method="conjugate" finds its own steps. Leave learning_rate as "auto".')
    if check_choice("scaling", scaling, ("auto", "std", "range", None)) == "auto":
        scaling = None if rate else "std"
    limits = check_count("epochs", epochs, 0), check_positive("tol", tol, or_zero=True)
    design, source = prepare(X, y, weights, options)
    if start is not None:
        start = check_theta("start", start, source.features, options.intercept, source.targets)
    schedule = Schedule(method, rate, *limits, scaling, start, check_flag("progress", progress))
    return warn_if_short(iterate(design, source, options, schedule), schedule)
