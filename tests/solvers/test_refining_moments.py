"""Many features with two close columns, solved from double-double moments by refinement."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import fastreg as fr
from fastreg._solvers.direct import precision
from tests.panels import Dummies

ROWS, FEATURES = 1500, 410


def draw(gap, noise=1.0):
    """X, the same span with the close columns exactly apart, and two targets."""
    rng = np.random.default_rng(0)
    X = rng.normal(2, size=(ROWS, FEATURES)) * (rng.random((ROWS, FEATURES)) < 0.05)
    X[:, 1] = X[:, 0] * (1 + gap * rng.normal(size=ROWS))
    apart = X.copy()
    apart[:, 1] = (X[:, 1] - X[:, 0]) / gap
    y = X @ rng.normal(size=(FEATURES, 2)) + noise * rng.normal(size=(ROWS, 2))
    return X, apart, y, rng


def together(slopes, gap):
    slopes = slopes.copy()
    slopes[1] /= gap
    slopes[0] -= slopes[1]
    return slopes


def assert_promised(found, right):
    assert np.linalg.norm(found - right) < 1e-11 * np.linalg.norm(right)


@pytest.fixture
def no_elimination(monkeypatch):
    monkeypatch.setattr(precision, "_kernels_solver", None)


@pytest.mark.parametrize("intercept", [True, False])
def test_batches_need_no_elimination(no_elimination, intercept):
    X, apart, y, rng = draw(2.0**-11)
    weights = rng.lognormal(size=ROWS)
    roots = weights[:, None] ** 0.5
    A = np.column_stack([apart, np.ones(ROWS)]) if intercept else apart
    right, squares = np.linalg.lstsq(A * roots, y * roots, rcond=None)[:2]
    total = fr.Accumulator(intercept=intercept)
    total.update(csr_array(X), y, weights=weights)
    fit = total.solve()
    assert_promised(fit.coef, together(right[:FEATURES], 2.0**-11))
    assert_allclose(fit.intercept, right[-1] * intercept, atol=1e-10)
    assert_allclose(fit.sigma**2 * (ROWS - A.shape[1]), squares, rtol=1e-10)


def test_absorbed_effects_need_no_elimination(no_elimination):
    X, apart, y, rng = draw(2.0**-11)
    key = rng.integers(40, size=ROWS)
    right = Dummies(apart, y[:, 0], [key])
    fit = fr.normal_equation(csr_array(X), y[:, 0], absorb=key)
    assert_promised(fit.coef, together(right.coef, 2.0**-11))
    assert_allclose(fit.stderr[3:], right.stderr[2:], rtol=1e-7)


@pytest.mark.parametrize(
    ("gap", "noise", "l2"), [(2.0**-11, 1e-9, 0), (2.0**-24, 1, 0), (2.0**-24, 1, 1e-9)]
)
def test_harder_fits_agree_with_elimination(gap, noise, l2):
    X, _, y, rng = draw(gap, noise)
    options = {"absorb": rng.integers(40, size=ROWS), "l2": l2}
    fit = fr.normal_equation(csr_array(X), y, **options)
    right = fr.normal_equation(csr_array(X), y, precision="extended", **options)
    assert_promised(fit.coef, right.coef)
    assert_allclose(fit.cost, right.cost, rtol=1e-6)
