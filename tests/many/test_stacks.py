"""Stacks of fits, in any memory layout."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastreg as fr
from fastreg._many.stacks import flatten
from tests import reference
from tests.many.tables import assert_is_single_fit
from tests.problems import close, peak_bytes, problem, some_weights


@pytest.mark.parametrize("k", [None, 2])
@pytest.mark.parametrize("weighted", [True, False])
def test_stacks(k, weighted):
    X, y = problem(3001 * 21, 3, k)
    X, y = X.reshape(3001, 21, 3), y.reshape(3001, 21, *y.shape[1:])
    weights = some_weights(3001 * 21).reshape(3001, 21) if weighted else None
    table = fr.fit_stacked(X, y, weights=weights)
    for i in (0, 1234, 3000):
        assert_is_single_fit(table, i, X[i], y[i], weights=weights[i] if weighted else None)
        close(table.predict(X[:, :4])[i], reference.hypothesis(X[i, :4], table.theta[i]))
    with pytest.raises(ValueError, match="shape of y"):
        fr.fit_stacked(X, y.swapaxes(0, 1))
    X[7, 3, 1] = np.nan
    with pytest.raises(ValueError, match="row 3 of fit 7"):
        fr.fit_stacked(X, y)


def test_a_broadcast_stack_is_not_copied():
    x, y = problem(500, 16)
    X = np.broadcast_to(x, (1000, 500, 16))
    Y = np.broadcast_to(y, (1000, 500))
    weights = np.broadcast_to(1 + np.arange(500) % 3, Y.shape)
    table = fr.fit_stacked(X, Y, weights=weights)
    close(table.theta[-1], reference.solve(x, y, weights=weights[0]))
    close(table.predict(X)[-1], reference.hypothesis(x, table.theta[-1]))
    assert peak_bytes(lambda: fr.fit_stacked(X, Y, weights=weights)) < X.nbytes / 4
    assert peak_bytes(lambda: table.predict(X)) < X.nbytes / 4


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, np.int64])
@pytest.mark.parametrize("options", [{}, {"expand": fr.OneHot(0)}, {"missing": "drop"}])
def test_a_transposed_stack_matches_its_copy(dtype, options):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (2, 40, 9)).astype(dtype).T
    y = rng.normal(size=(40, 9)).T
    if "missing" in options:
        y[3, 5] = np.nan
    table = fr.fit_stacked(X, y, **options)
    expected = fr.fit_stacked(X.copy(), y.copy(), **options)
    assert table.names == expected.names
    close(table.theta, expected.theta)
    close(table.predict(X), expected.predict(X.copy()))


def test_a_fault_in_a_transposed_stack_is_named():
    y = np.ones((40, 9)).T
    y[3, 5] = np.nan
    with pytest.raises(ValueError, match=r"y has a missing value .* row 5 of fit 3"):
        fr.fit_stacked(np.broadcast_to(np.arange(40), y.shape), y)


@given(st.integers(0, 35), st.integers(0, 35))
def test_any_range_of_a_stack_is_read(start, stop):
    stack = np.arange(70.0).reshape(2, 7, 5).T
    (part,) = flatten(stack, "X")[0].parts()
    assert np.array_equal(part[start:stop], stack.reshape(35, 2)[start:stop])
