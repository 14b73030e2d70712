"""Fast, accurate linear regression with many variables."""

from ._api.accumulator import Accumulator
from ._api.compare import compare
from ._api.cost import cost, gradient, hypothesis
from ._api.fit_formula import fit_formula
from ._api.fit_iv import fit_iv
from ._api.fits import fit, gradient_descent, normal_equation
from ._api.load import load
from ._api.many import fit_each, fit_groups, fit_rolling, fit_stacked
from ._api.precompile import precompile
from ._api.search import lasso_cv, ridge_cv
from ._data.counts import Counts
from ._data.slopes import Slopes
from ._errors import (
    AccuracyWarning,
    CollinearityError,
    CollinearityWarning,
    ConvergenceWarning,
    DivergenceError,
    FastregWarning,
    FitStatusWarning,
    GridEdgeWarning,
    SeparationWarning,
    SizeError,
    UnavailableError,
    WeakInstrumentWarning,
)
from ._problem.losses import Huber, Quantile
from ._results.fit import Fit
from ._results.scaler import Scaler
from ._results.table import FitTable
from ._terms.expansions import OneHot, Polynomial, Powers
from ._terms.formulas.terms import Terms
from ._threads import set_threads

__version__ = "0.2.0"

__all__ = [
    "Accumulator",
    "AccuracyWarning",
    "CollinearityError",
    "CollinearityWarning",
    "ConvergenceWarning",
    "Counts",
    "DivergenceError",
    "FastregWarning",
    "Fit",
    "FitStatusWarning",
    "FitTable",
    "GridEdgeWarning",
    "Huber",
    "OneHot",
    "Polynomial",
    "Powers",
    "Quantile",
    "Scaler",
    "SeparationWarning",
    "SizeError",
    "Slopes",
    "Terms",
    "UnavailableError",
    "WeakInstrumentWarning",
    "compare",
    "cost",
    "fit",
    "fit_each",
    "fit_formula",
    "fit_groups",
    "fit_iv",
    "fit_rolling",
    "fit_stacked",
    "gradient",
    "gradient_descent",
    "hypothesis",
    "lasso_cv",
    "load",
    "normal_equation",
    "precompile",
    "ridge_cv",
    "set_threads",
]
