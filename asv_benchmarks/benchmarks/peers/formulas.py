"""A formula on King County's sales: the fit from a pandas frame, and one row's prediction."""

import numpy as np

import fastreg as fr

from .. import tables
from ..common import SMALL
from ..comparison import _Comparison
from ..reference import refined_slopes
from .real import HOUSES

FORMULA = "np.log(price) ~ np.log(sqft_living) * waterfront + C(zipcode) + bs(yr_built, df=5)"
COPIES = 2 if SMALL else 50
CHECKED = ["np.log(sqft_living)", "waterfront", "np.log(sqft_living):waterfront"]
ROW = {"sqft_living": 1800, "waterfront": 0, "yr_built": 1975}


def _sales():
    X, y = tables.houses()
    return X.assign(price=y)


class FormulaFit(_Comparison):
    """The error is that of the numeric terms' slopes, which every library names alike."""

    title = "A formula"
    section = "formulas"
    works = [f"{HOUSES} in pandas, repeated {COPIES} times"]
    headlines = ["times"]
    libraries = ["fastreg", "formulaic and NumPy", "statsmodels"]

    def load(self, work):
        import pandas as pd
        from formulaic import model_matrix

        sales = _sales()
        self.frame = pd.concat([sales] * COPIES, ignore_index=True)
        y, X = model_matrix(FORMULA, sales)
        slopes = refined_slopes(X.iloc[:, 1:], y.iloc[:, 0])
        self.expected = pd.Series(slopes, X.columns[1:])[CHECKED].to_numpy()

    def prepare(self, library):
        if library == "fastreg":
            return self._ours
        if library == "statsmodels":
            from statsmodels.formula.api import ols

            return lambda: ols(FORMULA, self.frame).fit().params[CHECKED].to_numpy()
        return self._by_hand

    def _ours(self):
        fit = fr.fit_formula(FORMULA, self.frame)
        return fit.theta[[fit.names.index(name) for name in CHECKED]]

    def _by_hand(self):
        from formulaic import model_matrix

        targets, features = model_matrix(FORMULA, self.frame, output="numpy")
        X = np.asarray(features)
        theta = np.linalg.solve(X.T @ X, X.T @ np.asarray(targets)[:, 0])
        return theta[[features.model_spec.column_names.index(name) for name in CHECKED]]


class FormulaRow(_Comparison):
    title = "A formula"
    section = "formulas"
    works = ["predict one row from a dict"]
    libraries = ["fastreg", "statsmodels"]

    def load(self, work):
        from statsmodels.formula.api import ols

        self.frame = _sales()
        self.row = ROW | {"zipcode": int(self.frame["zipcode"].iloc[0])}
        self.theirs = ols(FORMULA, self.frame).fit()
        self.expected = self.theirs.predict(self.row).to_numpy()

    def prepare(self, library):
        model = self.theirs if library == "statsmodels" else fr.fit_formula(FORMULA, self.frame)
        return lambda: np.asarray(model.predict(self.row))
