"""The eigendecomposition that solves ridge for every penalty, and leave-one-out on top of it."""

import numpy as np
import pytest
import scipy.sparse

from fastreg._search.spectrum import Spectrum
from fastreg.sklearn import RidgeCV

L2S = np.array([0.01, 1.0, 300.0])


def test_a_spectrum_solves_every_penalty_and_target():
    rng = np.random.default_rng(0)
    A = rng.standard_normal((30, 6)) * np.geomspace(0.1, 100, 6)
    right = rng.standard_normal((4, 6))
    penalties = rng.uniform(0.5, 2, 6)
    for spectrum, diagonal in [
        (Spectrum.of_gram(A.T @ A, penalties), penalties),
        (Spectrum.of_blocks(np.split(A, 10), 6), np.ones(6)),
    ]:
        inverses = np.array([np.linalg.inv(A.T @ A + l2 * np.diag(diagonal)) for l2 in L2S])
        np.testing.assert_allclose(spectrum.solve(right, L2S), right @ inverses, rtol=1e-8)
        np.testing.assert_allclose(spectrum.inverse_diagonal(L2S), inverses.diagonal(0, 1, 2))


@pytest.mark.parametrize("shape", [(120, 30), (30, 120)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize(
    "container",
    [scipy.sparse.csr_matrix, scipy.sparse.csc_array, np.asfortranarray, np.float32, np.int8],
)
def test_leave_one_out_on_mostly_zeros(shape, intercept, weighted, container):
    rng = np.random.default_rng(1)
    X = rng.integers(1, 9, shape) * (rng.random(shape) < 0.05)
    y = rng.standard_normal((len(X), 2))
    weights = rng.uniform(0.5, 2, len(X)) if weighted else np.ones(len(X))
    model = RidgeCV(L2S, fit_intercept=intercept, store_cv_results=True)
    model.fit(container(X), y, weights)

    A = np.column_stack([np.ones(len(X)), X]) if intercept else X
    penalised = np.diag(np.arange(A.shape[1]) >= intercept)
    for i, l2 in enumerate(L2S):
        hat = A @ np.linalg.solve(A.T * weights @ A + l2 * penalised, A.T * weights)
        residuals = (y - hat @ y) / (1 - hat.diagonal())[:, None]
        expected = residuals**2 * weights[:, None]
        np.testing.assert_allclose(model.cv_results_[..., i], expected, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("shape", [(20, 3), (5, 9)])
def test_leave_one_out_names_an_overflow(shape):
    X = np.random.default_rng(2).standard_normal(shape)
    with pytest.raises(ValueError, match="overflow"):
        RidgeCV().fit(X * 1e170, X[:, 0])
