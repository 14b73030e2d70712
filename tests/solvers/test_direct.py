"""The normal equation and its options."""

import pickle
import tracemalloc
import weakref
from functools import partial

import numpy as np
import pytest

import fastreg as fr
from tests import reference
from tests.problems import HOUSES, PRICES, close, problem, some_weights

pytestmark = pytest.mark.both_routes

SHAPES = [
    (9, 1),
    (40, 3),
    (127, 6),
    (129, 7),
    (300, 14),
    (2049, 15),
    (4097, 23),
    (513, 40),
    (60_001, 4),
    (700, 97),
    (1500, 650),
]


@pytest.mark.pairwise
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("k", [None, 1, 3])
@pytest.mark.parametrize("intercept", [True, False])
def test_fits_agree_with_numpy(shape, k, intercept):
    X, y = problem(*shape, k)
    weights, l2 = some_weights(len(X)), np.arange(shape[1]) * 3.0
    for options in (
        {},
        {"weights": weights, "l2": l2},
        {"weights": weights, "l2": 5, "standardize": True},
    ):
        fit = fr.fit(X, y, intercept=intercept, **options)
        close(fit.theta, reference.solve(X, y, intercept, **options))
        close(fit.predict(X), reference.hypothesis(X, fit.theta, intercept))
        close(fit.predict(X[:1]), reference.hypothesis(X[:1], fit.theta, intercept))
        close(fit.residuals(X, y), y - fit.predict(X))
        if "standardize" not in options:
            close(fit.cost, reference.cost(X, y, fit.theta, intercept, **options))
    assert fit.solver == "normal_equation"
    assert fit.n_samples == np.count_nonzero(weights)


@pytest.mark.kernel_route
@pytest.mark.parametrize("n", [*range(1, 35), 47, 48, 63, 64, 65, 130])
def test_every_width_layout_and_precision(n):
    X, y = problem(2500, n)
    X = X.astype(np.float32)
    expected = reference.solve(X, y)
    for data in (X, X.astype(float), np.asfortranarray(X), np.asfortranarray(X, float)):
        close(fr.fit(data, y).theta, expected, 1e-11)
    close(fr.fit(X, y, precision="extended").theta, expected, 1e-11)


def test_hundreds_of_targets():
    X, y = problem(400, 3, 300)
    y[7, 250] = np.nan
    with pytest.warns(fr.FastregWarning, match="each target"):
        fit = fr.fit(X, y, missing="drop")
    close(fit.theta, reference.solve(np.delete(X, 7, 0), np.delete(y, 7, 0)))
    with pytest.raises(ValueError, match=r"y column 250 .* row 7"):
        fr.fit(X, y)


def test_the_house_table():
    close(fr.normal_equation(HOUSES, PRICES).theta, reference.solve(HOUSES, PRICES))


def test_known_answers():
    i = np.arange(10)
    close(fr.fit(1.7e9 + 60 * i, 5 + 0.5 * i).theta, [5 - 1.7e9 / 120, 1 / 120], 1e-15)
    assert fr.fit(i[:4], 1e8 + np.array([0, 1, 1, 2])).r2 == pytest.approx(0.9, abs=1e-14)
    close(fr.fit([-1, 0, 1], [98, 100, 102], l2=2).theta, [100, 1])
    fit = fr.fit(i[:4], [1, 3, 5, 1e12], weights=[1, 1, 1, 0])
    close(fit.theta, [1, 2], 1e-15)
    assert fit.n_samples == 3
    assert np.isnan(fr.fit(i, np.full(10, 0.1)).r2)


def test_float32_is_summed_in_float64():
    k = np.arange(200_000)
    X = np.column_stack([9000 + k % 101, 9000 + k % 97]).astype(np.float32)
    close(fr.fit(X, 7 + 2 * X[:, 0] - 3 * X[:, 1]).theta, [7, 2, -3], 1e-11)


@pytest.mark.pairwise
@pytest.mark.parametrize("c", [1e160, 1e-170, 1e300, 1e-300])
@pytest.mark.parametrize("copies", [1, 2000])
@pytest.mark.parametrize("solver", [fr.fit, fr.gradient_descent])
def test_extreme_magnitudes(c, copies, solver):
    x, y = np.tile([1.0, 2, 4], copies), np.tile([3.0, 5, 9], copies)
    close(solver(c * x, y).theta * [1, c], [1, 2])
    close(solver(x, c * y).theta / c, [1, 2])
    close(solver(x, y, weights=np.full(len(x), c)).theta, [1, 2])


def test_ridge_on_a_tiny_column():
    fit = fr.fit(1e-170 * np.array([-1.0, 0, 1]), [0, 1, 2], l2=1)
    assert fit.coef[0] == pytest.approx(2e-170, rel=1e-12, abs=0)


@pytest.mark.kernel_route
def test_a_fit_is_immutable_and_lets_the_data_go():
    X, y = problem(50, 2)
    fit, reference_to_data = fr.fit(X, y), weakref.ref(X)
    del X
    assert reference_to_data() is None
    for copy in (fit, pickle.loads(pickle.dumps(fit))):
        with pytest.raises(AttributeError, match="immutable"):
            copy.theta = None
        for array in (copy.theta, copy.coef, copy.stderr, copy.cov):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0
    assert fit.names == ("intercept", "x1", "x2")
    assert "normal_equation" in repr(fit) and "x2" in repr(fit)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("order", "CF")
def test_a_fit_does_not_copy_the_data(dtype, order):
    X, y = problem(100_000, 50)
    X, options = X.astype(dtype, order=order), {"weights": some_weights(len(X)), "l2": 1.0}
    fr.fit(X, y, **options)
    tracemalloc.start()
    fr.fit(X, y, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.05 * X.nbytes


@pytest.mark.parametrize("n", [2, 200])
@pytest.mark.parametrize("solver", [fr.fit, partial(fr.gradient_descent, method="conjugate")])
def test_standardizing_leaves_a_column_of_ones_unpenalised(n, solver):
    X, y = problem(30, n)
    options = {"l2": 10, "standardize": True}
    close(
        solver(reference.with_ones(X), y, intercept=False, **options).theta,
        fr.fit(X, y, **options).theta,
        1e-6,
    )


@pytest.mark.kernel_route
@pytest.mark.parametrize("shape", [(100, 5), (5000, 9)])
@pytest.mark.parametrize("options", [{}, {"intercept": False, "l2": 2.0}])
def test_the_short_way_for_small_arrays_gives_the_same_bits(shape, options):
    X, y = problem(*shape)
    short = fr.fit(X, y, **options)
    general = fr.fit(X, y, collinear="raise", **options)  # an option that the short way lacks
    close(short.theta, reference.solve(X, y, **options))
    for name in ("theta", "cov", "cost", "r2", "sigma"):
        np.testing.assert_array_equal(getattr(short, name), getattr(general, name))
