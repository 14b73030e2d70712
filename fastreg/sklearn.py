"""scikit-learn estimators. They need the ``sklearn`` extra."""

from ._estimators.descent import GradientDescentRegressor
from ._estimators.elastic_net import ElasticNet, Lasso
from ._estimators.elastic_net_cv import ElasticNetCV, LassoCV
from ._estimators.likelihoods import LogisticRegression, PoissonRegressor
from ._estimators.linear import LinearRegression
from ._estimators.ridge import Ridge
from ._estimators.ridge_classifier import RidgeClassifier, RidgeClassifierCV
from ._estimators.ridge_cv import RidgeCV
from ._estimators.robust import HuberRegressor, QuantileRegressor

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "GradientDescentRegressor",
    "HuberRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "PoissonRegressor",
    "QuantileRegressor",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "RidgeClassifierCV",
]

# Pickles then name this module, and outlive any move of the private ones.
for _name in __all__:
    globals()[_name].__module__ = __name__
