"""Fit one regression with instruments."""

from .._iv.reading import read_instrumented
from .._problem.options import read_options
from .._results.fit import Fit
from .._terms.expansions import ColumnChoice, Expand
from .._types import Collinear, Data, Missing, Precision
from .dispatch import solve, warn_of_instruments
from .docs import documented


@documented
def fit_iv(
    X: Data,
    y: Data,
    endogenous: ColumnChoice,
    instruments: Data,
    *,
    absorb: Data = None,
    intercept: bool = True,
    weights: Data = None,
    expand: Expand = None,
    missing: Missing = "raise",
    collinear: Collinear = "min_norm",
    precision: Precision = "auto",
) -> Fit:
    """Fit by two-stage least squares, to ten digits or with a warning.

    Parameters
    ----------
    $data
    endogenous : name, position or a list of them
        The columns of X that may be correlated with the errors. Every term that ``expand``
        makes from one is endogenous too. The other features are their own instruments.
    instruments : array-like or frame of shape (m, q), or names of columns of X
        At least one for each endogenous feature. Named columns of X are then not features.
    $absorb
    $intercept
    $weights
    expand : Polynomial, Powers, OneHot or a list of them, optional
        Terms to make from the columns. One that names only instruments makes instruments.
    missing : {"raise", "drop"}
        What to do with rows that have NaN or null.
    $direct

    Returns
    -------
    Fit
        With ``first_stage_f``, ``sargan`` and ``wu_hausman``.
        Its residuals, ``sigma`` and ``r2`` use the real
        features, and ``predict`` needs no instruments.

    Raises
    ------
    ValueError
        If the instruments are too few, or do not identify the slopes.

    Warns
    -----
    WeakInstrumentWarning
        If a first stage's F is under 10. With several endogenous features, each one's is
        conditional on the others. `Fit.robust` judges them again, with its kind of errors.

    Examples
    --------
    >>> price, sales, tax = [1, 2, 3, 5, 6, 7], [10, 8, 9, 5, 6, 4], [0, 0, 0, 1, 1, 1]
    >>> fit = fr.fit_iv(price, sales, endogenous=0, instruments=tax)
    >>> fit.theta, round(fit.first_stage_f["x1"], 6)
    (array([11., -1.]), 24.0)
    """
    options = read_options(
        intercept=intercept,
        expand=expand,
        missing=missing,
        collinear=collinear,
        precision=precision,
    )
    fit = solve(read_instrumented(X, y, endogenous, instruments, weights, absorb, options))
    warn_of_instruments(fit)
    return fit
