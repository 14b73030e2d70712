"""``fastreg.kernels``, from Python and inside users' compiled loops."""

from pathlib import Path

import numba
import numpy as np
import pytest

import fastreg as fr
from fastreg import kernels
from tests import reference
from tests.problems import HOUSES, PRICES, close, conditioned, problem, run_python


def _read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


# Each is compiled anew, so each differs from the first in more than one way.
HOLDINGS = {
    "plain": np.asarray,
    "Fortran float32": lambda array: np.asfortranarray(array, np.float32),
    "strided and read-only": lambda array: _read_only(array.repeat(2, axis=-1))[..., ::2],
}


def error_of(theta, X, y, l2=0.0):
    exact = reference.solve_exactly(X, y, l2=l2)[0]
    # The first row is subtracted so that the deviations are not lost in an offset.
    return reference.promised_error(theta[1:], exact[1:], X - X[0], y - y[0])


@pytest.mark.parametrize("holding", HOLDINGS)
def test_the_formulas_agree_with_the_library(holding):
    X, y, theta = map(HOLDINGS[holding], (*problem(300, 4), np.linspace(-1, 2, 5)))
    start = theta.copy()
    close(kernels.hypothesis(X, theta), fr.hypothesis(X, theta), 1e-13)
    close(kernels.cost(X, y, theta), fr.cost(X, y, theta), 1e-13)
    close(kernels.gradient(X, y, theta), fr.gradient(X, y, theta), 1e-13)

    fit = fr.gradient_descent(X, y, learning_rate=0.01, epochs=30, tol=0, start=theta)
    end, history = kernels.descend(X, y, theta, 0.01, 30)
    close(end, fit.theta, 1e-12)
    close(history, fit.cost_history, 1e-12)
    assert (theta == start).all()

    for l2 in (0.0, 7.0):
        solved, ok = kernels.normal_equation(X, y, l2)
        assert ok
        close(solved, reference.solve(X, y, l2=l2), 1e-12)


def _hard_problem(rng):
    n = rng.integers(1, 7)
    m = rng.choice([n + 1, n + 3, 40, 300])
    X = conditioned(rng, m, n, 10 ** rng.uniform(0, 9))
    if rng.random() < 0.2:  # few distinct values, whose roundings fall the same way
        X = rng.choice([0.1, 0.7], X.shape) * 0.01 + X * 10 ** rng.uniform(-9, -2)
    if rng.random() < 0.2:
        X[rng.integers(m)] *= 10 ** rng.uniform(0, 8)
    y = X @ rng.normal(size=n) + rng.normal(size=m) * 10 ** rng.uniform(-16, 1)
    X = X + rng.normal(size=n) * 10 ** rng.uniform(-3, 11, n) * rng.integers(2)
    y = y + 10 ** rng.uniform(-3, 12) * rng.integers(2)
    orders = rng.choice([0, 8, 110])
    X = X * 10 ** rng.uniform(-orders, orders, n)
    y = y * 10 ** rng.uniform(-orders, orders)
    return X, y, rng.choice([0, 0, 10 ** rng.uniform(-20, 20)])


def test_ok_means_that_the_promise_is_kept():
    rng = np.random.default_rng(0)
    accepted = 0
    for _ in range(600):
        X, y, l2 = _hard_problem(rng)
        theta, ok = kernels.normal_equation(X, y, l2)
        assert error_of(theta, X, y, l2) <= 1e-10 if ok else np.isnan(theta).all()
        accepted += ok
    assert 300 < accepted < 550


def _ordinary_problems():
    X, y = problem(200, 5)
    t = np.linspace(0, 1, 50)
    yield HOUSES.astype(float), PRICES.astype(float)
    yield X + 1.7e9, y + 1e12
    yield X * np.geomspace(1e-60, 1e60, 5), y
    yield X, X.sum(axis=1)
    yield X, np.full(200, 0.1)
    yield X[:6], y[:6]
    yield t[:, None] ** np.arange(1, 7), np.sin(9 * t)
    yield conditioned(np.random.default_rng(0), 200, 5, 1e5), y
    yield np.tile([[0.1, 0.1], [0.7, 0.701], [0.3, 0.3]], (30_000, 1)), np.tile(y[:9], 10_000)


@pytest.mark.parametrize(("X", "y"), list(_ordinary_problems()))
def test_ordinary_data_is_ok(X, y):
    theta, ok = kernels.normal_equation(X, y, 0.0)
    assert ok and error_of(theta, X, y) <= 1e-10
    close(reference.hypothesis(X, theta).mean(), y.mean(), 1e-9)  # the intercept's job


def test_many_features_are_ok():
    X, y = problem(1000, 300)
    theta, ok = kernels.normal_equation(X, y, 0.0)
    assert ok
    close(theta, reference.solve(X, y), 1e-11)


def _unsolvable_problems():
    X, y = problem(20, 2)
    a = X[:, 0]
    for other in (a, a + 1000, a + 1e13, np.full(20, 0.1), np.zeros(20)):
        yield np.column_stack([a, other]), y
    for rows in (0, 1, 2):
        yield X[:rows], y[:rows]
    for size in (1e160, 1e-170):
        yield X * size, y
        yield X, y * size
    for bad in (np.nan, np.inf):
        for row in (0, 19):
            spoiler = np.where(np.arange(20) == row, bad, 0.0)
            yield X + spoiler[:, None], y
            yield X, y + spoiler


def test_what_cannot_be_solved_is_not_ok():
    for X, y in _unsolvable_problems():
        theta, ok = kernels.normal_equation(X, y, 0.0)
        assert not ok and theta.shape == (3,) and np.isnan(theta).all()


def test_ridge_solves_redundant_features_and_few_rows():
    X, y = problem(3, 4)
    X = np.column_stack([X, X[:, 0], np.full(3, 1e20)])
    theta, ok = kernels.normal_equation(X, y, 0.5)
    assert ok and error_of(theta, X, y, 0.5) <= 1e-10


def test_wrong_arguments_raise():
    X, y = problem(10, 2)
    theta = np.zeros(3)
    calls = [
        ("X must", kernels.hypothesis, X[:, 0].copy(), theta),
        ("theta must", kernels.hypothesis, X, theta[:, None]),
        ("theta must", kernels.hypothesis, X, theta[1:]),
        ("y must", kernels.cost, X, y[:, None], theta),
        ("y must", kernels.cost, X, y[1:], theta),
        ("no rows", kernels.cost, X[:0], y[:0], theta),
        ("y must", kernels.gradient, X, y[1:], theta),
        ("theta must", kernels.descend, X, y, np.zeros(4), 0.1, 0),
        ("learning_rate", kernels.descend, X, y, theta, np.nan, 1),
        ("epochs", kernels.descend, X, y, theta, 0.1, -1),
        ("y must", kernels.normal_equation, X, y[1:], 0.0),
        ("l2", kernels.normal_equation, X, y, -1.0),
    ]
    for message, function, *arguments in calls:
        with pytest.raises(ValueError, match=message):
            function(*arguments)


def test_a_wrong_number_of_axes_raises_in_compiled_code_too():
    @numba.njit
    def first(X, theta):
        return kernels.hypothesis(X, theta)[0]

    with pytest.raises(ValueError, match="X must"):
        first(np.zeros(4), np.zeros(3))


USERS_LOOP = """
import numba, numpy as np
from fastreg import kernels

@numba.njit(parallel=True, fastmath=True, cache=True)
def fit_all(Xs, y):
    thetas = np.empty((len(Xs), Xs.shape[2] + 1))
    oks = np.empty(len(Xs), np.bool_)
    for i in numba.prange(len(Xs)):
        thetas[i], oks[i] = kernels.normal_equation(Xs[i], y)
    return thetas, oks, kernels.descend(Xs[0], y, thetas[0], 0.01, 2)[0]

data = np.load("data.npz")
thetas, oks, descended = fit_all(data["Xs"], data["y"])
np.savez("out.npz", thetas=thetas, oks=oks, descended=descended)
"""


@pytest.mark.parametrize("disable_jit", ["0", "1"])
def test_a_users_loop_keeps_the_promise(tmp_path, disable_jit):
    """In an empty cache, so that the loop's ``fastmath`` is the first to ask for the kernels."""
    X, y = problem(50, 3)
    hard = conditioned(np.random.default_rng(0), 50, 3, 1e5) + 1
    Xs = np.array([X, hard, X[:, [0, 1, 1]], np.where(X > 2, np.nan, X), X * 1e200])
    np.savez(tmp_path / "data.npz", Xs=Xs, y=y)
    (tmp_path / "loop.py").write_text(USERS_LOOP)
    environment = {
        "NUMBA_DISABLE_JIT": disable_jit,
        "NUMBA_CACHE_DIR": str(tmp_path / "cache"),
        "PYTHONPATH": str(Path(fr.__file__).parent.parent),
        "PYTHONWARNINGS": "error::RuntimeWarning",
    }
    for _ in ("compiled", "from the cache"):
        run_python("import loop", tmp_path, **environment)
        with np.load(tmp_path / "out.npz") as out:
            assert out["oks"].tolist() == [True, True, False, False, False]
            assert error_of(out["thetas"][1], hard, y) <= 1e-10
            close(out["descended"], reference.solve(X, y))


def test_only_the_formulas_are_public_and_only_on_request():
    assert [name for name in dir(kernels) if name[0] != "_"] == kernels.__all__
    assert run_python("import sys, fastreg; print('fastreg.kernels' in sys.modules)") == "False"
