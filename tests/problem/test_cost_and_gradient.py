"""The hypothesis, the cost and the gradient."""

import numpy as np
import pytest

import fastreg as fr
from tests import reference
from tests.problems import close, problem, some_weights

pytestmark = pytest.mark.both_routes

SHAPES = [
    (1, 1),
    (3, 2),
    (67, 3),
    (261, 4),
    (130, 5),
    (31, 7),
    (33, 8),
    (127, 9),
    (129, 4),
    (257, 17),
    (2049, 33),
    (70_001, 5),
    (9, 1003),
]


@pytest.mark.pairwise
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("layout", ["C", "F", "float32", "float32 F", "strided"])
@pytest.mark.parametrize("k", [None, 3])
def test_kernels_agree_with_numpy(shape, layout, k):
    X, y = problem(*shape, k)
    X = X.astype(np.float32 if "32" in layout else float, order="F" if "F" in layout else "C")
    X = np.repeat(X, 2, axis=1)[::-1, ::2] if layout == "strided" else X
    theta = np.random.default_rng(2).normal(size=(shape[1] + 1, *y.shape[1:]))
    close(fr.hypothesis(X, theta), reference.hypothesis(X, theta), 1e-13)
    close(fr.hypothesis(X, theta[1:], intercept=False), X @ theta[1:], 1e-13)
    weighted = {"weights": some_weights(len(X)), "l2": np.arange(shape[1])}
    for start, options in ((0, {}), (0, weighted), (1, {"intercept": False, "l2": 2.0})):
        arguments = X, y, theta[start:]
        close(fr.cost(*arguments, **options), reference.cost(*arguments, **options), 1e-12)
        close(fr.gradient(*arguments, **options), reference.gradient(*arguments, **options), 1e-12)


@pytest.mark.kernel_route
def test_a_column_of_targets_does_not_broadcast():
    assert fr.cost([1, 2, 3], [[1], [2], [3]], [0, 1]) == 0


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_value_is_found_even_under_a_zero_slope(order, bad):
    X, y = problem(300, 3)
    X[299, 1] = bad
    X, theta = np.asarray(X, order=order), np.zeros(4)
    for call in (lambda: fr.hypothesis(X, theta), lambda: fr.cost(X, y, theta)):
        with pytest.raises(ValueError, match=r"X column 1 .* row 299"):
            call()


@pytest.mark.kernel_route
@pytest.mark.parametrize("theta", [[1, 2], [1, 2, np.nan], np.ones((3, 2)), "abc"])
def test_a_bad_theta_is_named(theta):
    with pytest.raises((ValueError, TypeError), match="theta"):
        fr.cost(*problem(5, 2), theta)
