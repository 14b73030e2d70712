"""Panels of many shapes, and the fit with every dummy that absorbing them must equal."""

from fractions import Fraction
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import orth

import fastreg as fr


def _balanced(rng):
    return [np.repeat(np.arange(30), 6), np.tile(np.arange(6), 30)]


def _unbalanced(rng):
    workers = np.repeat(np.arange(25), rng.geometric(0.12, 25))
    return [workers, rng.zipf(1.6, len(workers)) % 11]


def _disconnected(rng):
    part = rng.integers(3, size=180)
    return [part * 10 + rng.integers(10, size=180), part * 4 + rng.integers(4, size=180)]


def _nested(rng):
    workers = rng.integers(30, size=180)
    return [workers // 5, workers]


def _duplicated(rng):
    workers = rng.integers(20, size=150)
    return [workers, 100 - workers]


def chain(rng, workers=40):
    """Each worker is at two neighbouring firms."""
    row = np.arange(4 * workers)
    return [row // 4, (row + 2) // 4]


def ring(rng, workers=40, firms=23):
    row = np.arange(5 * workers)
    return [row // 5, row % firms, row % 5]


def _cascade(rng):
    """A tail of rows, each of which is a singleton once the next is gone."""
    workers, years = _balanced(rng)
    tail = np.arange(9)
    return [np.append(workers, 30 + tail // 2), np.append(years, 5 + (tail + 1) // 2)]


def _random(rows, *sizes):
    return lambda rng: [rng.integers(size, size=rows) for size in sizes]


SHAPES = {
    "one": _random(150, 20),
    "one with singletons": _random(120, 70),
    "one level": _random(40, 1),
    "balanced": _balanced,
    "unbalanced": _unbalanced,
    "disconnected": _disconnected,
    "nested": _nested,
    "duplicated": _duplicated,
    "chain": chain,
    "cascade": _cascade,
    "two with one level": _random(100, 1, 12),
    "three": _random(240, 7, 30, 4),
    "three with singletons": _random(200, 70, 25, 4),
    "three in parts": lambda rng: [*_disconnected(rng), rng.integers(3, size=180)],
    "four": _random(260, 5, 9, 30, 3),
}


def effects_of(keys, rng, columns=1):
    """Each row's sum of random effects, of shape (rows, columns)."""
    return sum(rng.normal(size=(key.max() + 1, columns))[key] for key in keys)


def data_for(keys, rng, features=3):
    """Features that are correlated with the effects, and a target with uneven noise."""
    rows = len(keys[0])
    X = rng.normal(size=(rows, features)) + effects_of(keys, rng, features) + 2
    noise = rng.normal(size=rows) * rng.uniform(0.3, 2, rows)
    return X, 3 + X @ (1 / np.arange(1, features + 1)) + effects_of(keys, rng)[:, 0] + noise


def panel(shape, seed=0, features=3):
    """X, y and a list of columns of keys."""
    rng = np.random.default_rng(seed)
    keys = SHAPES[shape](rng)
    return *data_for(keys, rng, features), keys


@st.composite
def random_panels(draw, most_sets=4):
    """X, y, keys, and perhaps weights, of which some are zero."""
    rng = np.random.default_rng(draw(st.integers(0, 2**20)))
    rows = draw(st.integers(70, 130))
    sizes = draw(st.lists(st.integers(1, 14), min_size=1, max_size=most_sets))
    keys = [(size * rng.random(rows) ** 3).astype(int) for size in sizes]
    if draw(st.booleans()):
        part = rng.integers(2, size=rows)
        keys[:2] = [2 * key + part for key in keys[:2]]
    weights = None
    if draw(st.booleans()):
        weights = rng.lognormal(size=rows) * (rng.random(rows) > 0.05)
    return *data_for(keys, rng, draw(st.integers(1, 4))), keys, weights


def dummies(keys):
    return np.hstack([key[:, None] == np.unique(key) for key in keys]).astype(float)


def independent_dummies(keys):
    """Columns that span the dummies. Given redundant ones, statsmodels may fit rounding noise."""
    return orth(dummies(keys))


def without_singletons(keys, kept):
    while True:
        columns = dummies(keys) * kept[:, None]
        alone = columns[:, columns.sum(axis=0) == 1].any(axis=1)
        if not alone.any():
            return kept
        kept = kept & ~alone


def count_effects(keys):
    return np.linalg.matrix_rank(dummies(keys))


class Dummies:
    """Least squares with every dummy, or two stages if X's first column has instruments."""

    def __init__(self, X, y, keys, weights=None, l2=0.0, instruments=None):
        self.keys = keys
        self.weights = np.ones(len(y)) if weights is None else weights
        self.roots = np.sqrt(self.weights)[:, None]
        self.y = y
        self.X = X
        self.within_X = self.within(X)
        self.regressors = self.within_X
        if instruments is not None:
            every = self.within(np.column_stack([X[:, 1:], instruments]))
            self.regressors = every @ np.linalg.lstsq(every, self.within_X, rcond=None)[0]
        self.within_y = self.within(y[:, None])[:, 0]
        self.bread = np.linalg.inv(self.regressors.T @ self.regressors + l2 * np.eye(X.shape[1]))
        self.coef = self.bread @ self.regressors.T @ self.within_y
        self.intercept = np.average(y - X @ self.coef, weights=self.weights)
        self.weighted_residuals = self.within_y - self.within_X @ self.coef
        self.squares = self.weighted_residuals @ self.weighted_residuals
        self.counted = without_singletons(keys, self.weights > 0)
        self.count = self.counted.sum()
        self.rank = X.shape[1] + count_effects([key[self.counted] for key in keys])
        self.freedom = self.count - self.rank

    @cached_property
    def span(self):
        vectors, values, _ = np.linalg.svd(dummies(self.keys) * self.roots, full_matrices=False)
        return vectors[:, values > 1e-11 * values[0]]

    def within(self, columns):
        weighted = columns * self.roots
        return weighted - self.span @ (self.span.T @ weighted)

    @property
    def stderr(self):
        return np.sqrt(self.bread.diagonal() * self.squares / self.freedom)

    @property
    def r2(self):
        weights = self.weights * self.counted
        return 1 - self.squares / (weights @ (self.y - np.average(self.y, weights=weights)) ** 2)

    @property
    def r2_within(self):
        return 1 - self.squares / (self.within_y @ self.within_y)

    @property
    def influences(self):
        return (self.regressors * self.weighted_residuals[:, None] @ self.bread)[self.counted]

    def heteroskedastic(self, kind):
        factor = self.count / self.freedom if kind == "HC1" else 1
        return factor * self.influences.T @ self.influences

    def clustered(self, *ways):
        """The covariance by fixest's conventions, and the degrees of freedom of its t."""
        ways = [way[self.counted] for way in ways]

        def products(way):
            sums = dummies([way]).T @ self.influences
            return sums.T @ sums

        def lies_in(key, coarser):
            return len(set(zip(key, coarser, strict=True))) == len(set(key))

        cov = sum(map(products, ways))
        if len(ways) == 2:
            cov -= products(ways[0] * (ways[1].max() + 1) + ways[1])
        keys = [key[self.counted] for key in self.keys]
        nested = [key for key in keys if any(lies_in(key, way) for way in ways)]
        others = [key * (not any(lies_in(fine, key) for fine in nested)) for key in keys]
        rank = len(self.coef) + count_effects(others)
        fewest = min(len(set(way)) for way in ways)
        return cov * fewest / (fewest - 1) * (self.count - 1) / (self.count - rank), fewest - 1


def exact_fit(X, y, keys, weights=None):
    """The slopes and the residual sum of squares, by elimination in fractions."""
    fractions = np.vectorize(Fraction, otypes=[object])
    columns = fractions(np.column_stack([dummies(keys), X, y]))
    weighted = columns if weights is None else columns * fractions(weights)[:, None]
    table = weighted.T @ columns
    for j in range(len(table) - 1):
        if table[j, j]:
            pivot_row = table[j] / table[j, j]
            table -= np.outer(table[:, j], pivot_row)
            table[j] = pivot_row
    return table[-1 - X.shape[1] : -1, -1].astype(float), float(table[-1, -1])


def check_like_dummies(fit, right):
    assert_allclose(fit.coef, right.coef, rtol=1e-10, atol=1e-12)
    assert_allclose(fit.intercept, right.intercept, rtol=1e-9, atol=1e-10)
    assert (fit.n_samples, fit.rank, fit.df_resid) == (right.count, right.rank, right.freedom)
    assert_allclose(fit.stderr[1:], right.stderr, rtol=1e-9)
    assert_allclose([fit.r2, fit.r2_within], [right.r2, right.r2_within], rtol=1e-9, atol=1e-12)


SETS = ["firm", "worker"]


def framed(frame=pd.DataFrame):
    X, y, keys = panel("three with singletons")
    columns = {"firm": np.char.add("f", keys[1].astype(str)), "worker": keys[0]}
    return frame(columns | dict(zip("abc", X.T, strict=True))), X, y, keys[1::-1]


def check_cov(fit, cov):
    scale = np.sqrt(np.abs(np.outer(cov.diagonal(), cov.diagonal())))
    assert_allclose(fit.cov[1:, 1:] / scale, cov / scale, atol=1e-8)


def check_warns_if_undetermined(fit, X, keys, count=25):
    """A new row is determined if its dummies are a combination of the fitted rows'."""
    rng = np.random.default_rng(0)
    new = [rng.choice(key, count) for key in keys]
    every = dummies([np.append(*pair) for pair in zip(new, keys, strict=True)])
    projector = np.linalg.pinv(every[count:], 1e-10) @ every[count:]
    determined = np.abs(every[:count] @ projector - every[:count]).max(axis=1) < 1e-8
    fit.predict(X[:count][determined], absorb=[key[determined] for key in new])
    if not determined.all():
        with pytest.warns(fr.CollinearityWarning, match=f"determine {(~determined).sum()} of"):
            fit.predict(X[:count], absorb=new)
    return determined
