"""How each library makes one direct fit, starting from the container that fastreg is given."""

from functools import partial

import numpy as np

import fastreg as fr

from ..common import relative_error
from ..comparison import _Comparison
from ..records import FLOOR
from ..reference import refined_slopes
from .floors import reader

INTELEX = "scikit-learn-intelex"


def polars_frame(X, y, **more):
    import polars as pl

    names = [f"x{j}" for j in range(X.shape[1])]
    columns = dict(zip(names, np.ascontiguousarray(X.T), strict=True))
    return pl.DataFrame({**columns, "y": y, **more}), names


def _as_floats(values):
    array = values if isinstance(values, np.ndarray) else values.to_numpy()
    return array if array.dtype.kind == "f" else array.astype(float)


def _column_sums(X):
    if X.flags.f_contiguous:
        return X.sum(axis=0)
    return np.ones(len(X), X.dtype) @ X  # several times faster than sum() down the rows


def numpy_slopes(X, y, singular=False):
    """A bare solve of XᵀX, centred by the column sums to allow for the intercept."""
    X = _as_floats(X)
    y = _as_floats(y).astype(X.dtype, copy=False)
    sums = _column_sums(X)
    means = sums / len(X)
    gram = X.T @ X - sums[:, None] * means
    moment = X.T @ y - means * y.sum()
    if singular:
        return np.linalg.lstsq(gram, moment, rcond=None)[0]
    return np.linalg.solve(gram, moment)


def fitter(library, singular=False):
    """A function from X and y to the slopes."""
    if library == "fastreg":
        return lambda X, y: fr.fit(X, y).coef
    if library == "NumPy":
        return partial(numpy_slopes, singular=singular)
    if library == INTELEX:
        from sklearnex.linear_model import LinearRegression
    else:
        from sklearn.linear_model import LinearRegression
    return lambda X, y: LinearRegression().fit(X, y).coef_


class _DirectFit(_Comparison):
    """A subclass defines ``data(work)``, which returns X and y."""

    libraries = ["fastreg", "NumPy", INTELEX]
    singular = False  # whether XᵀX is singular, or too near it for a plain solve
    redundant = False  # then only the predictions are unique, and the error is theirs

    def load(self, work):
        self.X, self.y = self.data(work)
        self.expected = refined_slopes(self.X, self.y)

    def prepare(self, library):
        if library == FLOOR:
            return reader(self.X, self.y)
        fit = fitter(library, self.singular or self.redundant)
        return partial(fit, self.X, self.y)

    def error(self, library, answer):
        if library == FLOOR:
            return None
        if not self.redundant:
            return relative_error(answer, self.expected)
        rows = np.asarray(self.X[:20_000], float)
        centred = rows - rows.mean(axis=0)
        return relative_error(centred @ answer, centred @ self.expected)
