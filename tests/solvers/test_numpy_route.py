"""The passes in NumPy work block by block, and resolve redundancy as double-doubles would."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastreg as fr
from tests import reference
from tests.problems import close, hard_problem, peak_bytes, problem, quietly, some_weights

pytestmark = pytest.mark.numpy_route


@pytest.mark.parametrize("m", [127, 128, 129, 256, 257, 4300])
@pytest.mark.parametrize("noise", [0.0, 1.0])
@pytest.mark.parametrize("precision", ["auto", "extended"])
def test_every_block_counts_once(monkeypatch, m, noise, precision):
    monkeypatch.setattr("fastreg._passes.in_numpy._block_rows", lambda *_, **__: 128)
    X, y = problem(m, 3)
    y = X.sum(axis=1) + noise * y
    for weights in (None, some_weights(m) * (np.arange(m) >= m // 2)):
        fit = fr.fit(X, y, weights=weights, precision=precision)
        close(fit.theta, reference.solve(X, y, weights=weights))
        close(fit.predict(X), reference.hypothesis(X, fit.theta))
    close(fr.gradient(X, y, np.ones(4)), reference.gradient(X, y, np.ones(4)))
    close(fr.Scaler.fit(X).transform(X), (X - X.mean(axis=0)) / X.std(axis=0))


def test_memory_is_a_block():
    X, y = problem(100_000, 10)
    noiseless = X.sum(axis=1)
    redundant = X[:, [*range(9), 0]]
    fit = fr.fit(X, y)
    for call in (
        lambda: fr.fit(X, y, weights=y**2),
        lambda: fr.fit(X, y, precision="extended"),
        lambda: fr.fit(X, noiseless),
        lambda: quietly(fr.fit, redundant, y),
        lambda: fit.predict(X),
        lambda: fr.Scaler.fit(X),
    ):
        assert peak_bytes(call) < X.nbytes / 2


@given(
    st.integers(0, 10**6),
    st.sets(st.sampled_from(["offset", "scales", "weights", "close", "outlier"])),
    st.sampled_from([0, 1e-17, 1e-15, 1e-13, 1e-10]),
    st.sampled_from(["min_norm", "drop"]),
    st.booleans(),
)
def test_a_sweep_decides_as_double_doubles_do(seed, trouble, misfit, collinear, intercept):
    X, y, weights = hard_problem(seed, 400, 6, seed % 3, trouble)
    rng = np.random.default_rng(seed)
    extra = (X[:, 1] - 3 * X[:, 2]) * (1 + misfit * rng.normal(size=len(X)))
    X = np.insert(X, rng.integers(7), extra, axis=1)
    options = {"weights": weights, "collinear": collinear, "intercept": intercept}
    fit = quietly(fr.fit, X, y, **options)
    precise = quietly(fr.fit, X, y, precision="extended", **options)
    assert fit.rank == precise.rank
    assert np.array_equal(np.isnan(fit.stderr), np.isnan(precise.stderr))
    if misfit < 1e-16:
        assert reference.promised_error(fit.coef, precise.coef, X, y, intercept, weights) < 1e-10


def test_an_exact_dependency_needs_no_double_double_moments(monkeypatch):
    monkeypatch.setattr("fastreg._passes.in_numpy._precise_products", pytest.fail)
    X, y = problem(3000, 8)
    X = np.column_stack([X[:, 0] + X[:, 5], X, np.eye(3)[np.arange(len(X)) % 3]])
    close(quietly(fr.fit, X, y).theta, reference.solve(X, y))
