"""Batch descent on both engines, and conjugate gradients."""

import pickle
import re
import tracemalloc
from itertools import product

import numpy as np
import pytest

import fastreg as fr
from fastreg import _route
from fastreg._solvers.descent import iterative
from tests import reference
from tests.problems import HOUSES, PRICES, close, conditioned, problem, run_python, some_weights

pytestmark = pytest.mark.both_routes

x = np.array([10, 20, 30, 40, 50])


@pytest.fixture(params=["moments", "sweep"])
def engine(request, monkeypatch):
    monkeypatch.setattr(iterative, "cheaper_on_moments", lambda *_: request.param == "moments")


@pytest.mark.pairwise
@pytest.mark.parametrize("shape", [(5, 1), (129, 7), (1031, 9), (301, 33)])
@pytest.mark.parametrize("k", [None, 2])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_every_epoch_is_the_textbook_iterate(engine, shape, k, intercept, weighted):
    X, y = problem(*shape, k)
    options = {"intercept": intercept} | (
        {"weights": some_weights(len(X)), "l2": 3.0} if weighted else {}
    )
    start = np.random.default_rng(0).normal(size=(shape[1] + intercept, *y.shape[1:]))
    iterates = reference.descend(X, y, 0.01, 6, start, **options)
    for epochs, theta in enumerate(iterates):
        fit = fr.gradient_descent(
            X, y, learning_rate=0.01, epochs=epochs, tol=0, start=start, **options
        )
        close(fit.theta, theta, 1e-12)
    close(fit.cost_history, [reference.cost(X, y, theta, **options) for theta in iterates], 1e-12)
    assert (fit.epochs, fit.learning_rate, fit.scaler) == (6, 0.01, None)


@pytest.mark.parametrize("scaling", ["std", "range"])
def test_scaled_descent_is_descent_on_the_scaled_features(engine, scaling):
    fit = fr.gradient_descent(HOUSES, PRICES, learning_rate=0.3, epochs=40, tol=0, scaling=scaling)
    scaled = (HOUSES - HOUSES.mean(0)) / (HOUSES.std(0) if scaling == "std" else np.ptp(HOUSES, 0))
    close(fit.scaler.transform(HOUSES), scaled)
    close(fit.theta_scaled, reference.descend(scaled, PRICES, 0.3, 40, np.zeros(4))[-1])
    close(reference.hypothesis(HOUSES, fit.theta), reference.hypothesis(scaled, fit.theta_scaled))


@pytest.mark.pairwise
@pytest.mark.parametrize("method", ["batch", "conjugate"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "options", [{}, {"l2": 1e5}, {"l2": 40.0, "standardize": True}, {"weights": some_weights(500)}]
)
def test_the_defaults_reach_the_optimum(engine, method, intercept, options):
    X, y = problem(500, 12, 2)
    X *= np.geomspace(1e-3, 1e3, 12)
    fit = fr.gradient_descent(X, y, method=method, intercept=intercept, **options)
    direct = fr.normal_equation(X, y, intercept=intercept, **options)
    close(fit.predict(X), direct.predict(X), 1e-8)
    close(fit.cost, direct.cost)
    close(fit.r2, direct.r2, 1e-8)
    assert fit.converged and len(fit.cost_history) == fit.epochs + 1
    assert (np.diff(fit.cost_history, axis=0) <= 1e-12 * fit.cost_history[0]).all()
    assert (
        fr.gradient_descent(
            X, y, method=method, intercept=intercept, start=fit.theta, **options
        ).epochs
        <= 1
    )


def test_both_engines_choose_the_same_rate(monkeypatch):
    (X, y), fits = problem(400, 50), []
    for choice in (True, False):
        monkeypatch.setattr(iterative, "cheaper_on_moments", lambda *_, choice=choice: choice)
        fits.append(fr.gradient_descent(X, y, epochs=9, tol=0))
    close(fits[0].theta, fits[1].theta, 1e-11)


def test_divergence_is_early_and_names_the_limit(engine):
    with pytest.raises(fr.DivergenceError, match=r"about 0\.0018") as caught:
        fr.gradient_descent(x, 3 + 2 * x, learning_rate=0.01)
    history = pickle.loads(pickle.dumps(caught.value)).cost_history
    assert len(history) < 5 and history[-1] > history[0]
    fr.gradient_descent(
        x, 3 + 2 * x, learning_rate=0.999 * caught.value.stable_rate, epochs=99, tol=0
    )
    with pytest.raises(fr.DivergenceError):
        fr.gradient_descent(x, 3 + 2 * x, learning_rate=1e300)


def test_stopping_short_warns(engine):
    with pytest.warns(fr.ConvergenceWarning, match="1,000 epochs"):
        assert not fr.gradient_descent(x, 3 + 2 * x, learning_rate=0.001, epochs=1000).converged


@pytest.mark.parametrize("method", ["batch", "conjugate"])
def test_awkward_data(engine, method):
    perfect = fr.gradient_descent(x, 3 + 2 * x, method=method, epochs=300, tol=0)
    close(perfect.theta, [3, 2])
    assert perfect.epochs == 300 and perfect.cost_history.min() >= 0 and perfect.cost < 1e-20
    close(fr.gradient_descent(x, [7] * 5, method=method).theta, [7, 0])
    close(fr.gradient_descent(x, [0] * 5, method=method).theta, [0, 0])
    close(fr.gradient_descent(1.7e9 + x, 1e9 + x, method=method).coef, [1])
    X = np.column_stack([x, x, [0.1] * 5])
    close(fr.gradient_descent(X, 3 + 2 * x, method=method, epochs=200, tol=0).theta, [3, 1, 1, 0])


def test_conjugate_gradients_win_on_correlated_features():
    X = conditioned(np.random.default_rng(0), 500, 10, 300)
    y = X.sum(axis=1) + problem(500, 1)[1] / 100
    fit = fr.gradient_descent(X, y, method="conjugate")
    assert fit.epochs < 40 and fit.learning_rate is None
    close(fit.theta, reference.solve(X, y), 1e-6)
    for epochs in (0, 1, 4):
        early = fr.gradient_descent(X, y, method="conjugate", epochs=epochs, tol=0)
        close(fit.cost_history[epochs], reference.cost(X, y, early.theta))


@pytest.mark.kernel_route
def test_the_progress_bar(capsys):
    fr.gradient_descent(x, x, epochs=50, tol=0, progress=True)
    assert "50/50" in capsys.readouterr().err


@pytest.mark.kernel_route
def test_missing_parts_name_their_cure():
    with pytest.raises(fr.UnavailableError, match="normal_equation"):
        fr.gradient_descent(x, x).conf_int()
    assert not hasattr(fr.fit(x, x), "cost_history")


@pytest.mark.kernel_route
@pytest.mark.parametrize(
    "options",
    [
        {"learning_rate": 0},
        {"learning_rate": "fast"},
        {"epochs": -1},
        {"epochs": 1.5},
        {"tol": -1},
        {"scaling": "max"},
        {"method": "sgd"},
        {"method": "conjugate", "learning_rate": 0.1},
        {"start": [1]},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        fr.gradient_descent(x, x, **options)


@pytest.mark.pairwise
@pytest.mark.parametrize("method", ["batch", "conjugate"])
@pytest.mark.parametrize("intercept", [True, False])
def test_many_targets_descend_as_each_does_alone(engine, method, intercept):
    X, Y = problem(40, 3, 130)
    Y[:, 100] *= 1e150
    Y[7] = np.nan
    X[:, 1] *= 1e45
    options = {"method": method, "intercept": intercept, "epochs": 3, "tol": 0, "l2": 2.0}
    fit = fr.gradient_descent(X, Y, missing="drop", **options)
    kept = np.arange(40) != 7
    for t in (0, 47, 48, 100, 129):
        alone = fr.gradient_descent(X[kept], Y[kept, t], **options)
        close(fit.predict(X)[:, t], alone.predict(X))
        close(fit.cost_history[:, t], alone.cost_history)


def test_memory_is_linear_in_the_targets(engine):
    X, Y = problem(20, 2, 4000)
    fr.gradient_descent(X, Y[:, :100], epochs=5, tol=0)  # compiling takes memory too
    tracemalloc.start()
    fr.gradient_descent(X, Y, epochs=5, tol=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * Y.nbytes


def test_a_long_descent_is_the_textbook_iterate(engine):
    X, y = problem(30, 2)
    fit = fr.gradient_descent(X, y, learning_rate=0.002, epochs=700, tol=0)
    iterates = reference.descend(X, y, 0.002, 700, np.zeros(3))
    close(fit.theta, iterates[-1], 1e-12)
    close(fit.cost_history, [reference.cost(X, y, theta) for theta in iterates], 1e-12)


def test_descent_stops_at_the_first_iterate_that_meets_tol(engine):
    X, y = problem(30, 2)
    options = {"learning_rate": 0.01, "tol": 1e-4}
    epochs = fr.gradient_descent(X, y, **options).epochs
    assert fr.gradient_descent(X, y, epochs=epochs, **options).converged
    with pytest.warns(fr.ConvergenceWarning):
        fr.gradient_descent(X, y, epochs=epochs - 1, **options)


@pytest.mark.kernel_route
def test_a_long_descent_moves_on_to_the_kernel(monkeypatch):
    options = {"learning_rate": 1e-7, "epochs": 20_000, "tol": 0}
    by_kernel = fr.gradient_descent(HOUSES, PRICES, **options)
    monkeypatch.setattr(_route, "_budget", 5e6)
    by_both = fr.gradient_descent(HOUSES, PRICES, **options)
    assert _route.kernels_in_charge()
    # Each epoch rounds a centred intercept near 78, which 20,000 epochs grow to about 2e-12.
    close(by_both.theta, by_kernel.theta, 1e-10)
    close(by_both.cost_history, by_kernel.cost_history, 1e-11)


@pytest.mark.kernel_route
def test_small_descents_need_no_numba():
    code = f"""
import sys, fastreg as fr
for options in ({{"epochs": 100_000}}, {{"method": "conjugate"}}):
    assert fr.gradient_descent({HOUSES.tolist()}, {PRICES.tolist()}, **options).converged
print("numba" in sys.modules)
"""
    assert run_python(code) == "False"


@pytest.mark.kernel_route
def test_the_kernel_has_one_signature():
    from fastreg._kernels.descend import run_epochs

    for n, k, intercept in product((1, 3), (None, 2, 100), (True, False)):
        X, y = problem(500, n, k)
        fr.gradient_descent(np.asfortranarray(X, np.float32), y, intercept=intercept, l2=1)
        fr.gradient_descent(X, y, learning_rate=0.01, tol=0, weights=some_weights(500), epochs=200)
    assert len(run_epochs.signatures) == 1


def _stalling(kind, seed):
    X, y = problem(200, 6, seed=seed)
    if kind == "tol below rounding":
        return X, y, {"tol": 1e-20}
    if kind == "unscaled":
        return X * np.geomspace(1e-6, 1e6, 6), y, {"scaling": None, "tol": 1e-20}
    return conditioned(np.random.default_rng(seed), 200, 6, 1e9), y, {"tol": 1e-13}


@pytest.mark.pairwise
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["tol below rounding", "unscaled", "nearly redundant"])
def test_the_cure_for_a_stalled_conjugate_descent_works(kind, seed):
    X, y, options = _stalling(kind, seed)
    with pytest.warns(fr.ConvergenceWarning, match="more epochs would not help") as caught:
        fr.gradient_descent(X, y, method="conjugate", **options)
    message = str(caught[0].message)
    cure = {}
    if tol := re.search(r"Try .*tol=(\d\.\de[+-]\d+)", message):
        cure["tol"] = float(tol[1])
    if 'scaling="std"' in message:
        cure["scaling"] = "std"
    cured = fr.gradient_descent(X, y, method="conjugate", **options | cure)
    assert cured.converged
    assert ("higher cost" in message) == (kind == "nearly redundant")
    best = fr.normal_equation(X, y) if "higher cost" in message else cured
    close(best.cost, reference.solve_exactly(X, y)[1] / (2 * len(y)), 1e-6)
