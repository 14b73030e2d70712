"""Rank, and the three cures for a singular system."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastreg as fr
from tests import reference
from tests.problems import close, problem

pytestmark = [pytest.mark.both_routes, pytest.mark.usefixtures("early_lapack")]


def redundant_fit(X, y, match="redundant", **options):
    with pytest.warns(fr.CollinearityWarning, match=match) as caught:
        fit = fr.fit(X, y, **options)
    assert [warning.filename for warning in caught] == [__file__]
    return fit


@pytest.mark.parametrize("copies", [1, 3000])
def test_known_answers(copies):
    a = np.tile([0.1, 0.2, 0.3, 0.4, 0.7], copies)
    fit = redundant_fit(np.column_stack([a, a + 1000]), np.tile([1, 3, 2, 5, 4], copies))
    assert fit.theta == pytest.approx([-2357.094340, 2.358491, 2.358491], abs=1e-6)
    indicators = np.eye(3)[[0, 0, 1, 1, 2, 2] * copies]
    close(redundant_fit(indicators, [1, 3, 4, 6, 10, 12] * copies).theta, [6, -4, -1, 5])
    close(
        redundant_fit([[1, 0, 1], [0, 1, 1]] * copies, [1, 2] * copies, intercept=False).theta,
        [0, 1, 1],
    )
    close(redundant_fit([0.1] * 3 * copies, [1, 2, 3] * copies, "constant").theta, [2, 0])


@pytest.mark.parametrize("m", [30, 5000])
def test_the_order_of_unequal_columns_does_not_matter(m):
    rng = np.random.default_rng(0)
    start, duration = 1.7e9 + rng.uniform(0, 1e6, m), rng.uniform(1, 5, m)
    X, y = np.column_stack([start, duration, start + duration]), 2 * duration + rng.normal(size=m)
    expected = reference.hypothesis(X[:, :2], reference.solve(X[:, :2], y))
    for order in permutations(range(3)):
        fit = redundant_fit(X[:, order], y)
        assert fit.rank == 3
        close(fit.predict(X[:, order]), expected, 1e-6)


@given(st.integers(0, 10**6), st.sampled_from([4, 40, 2000]), st.integers(1, 5), st.booleans())
def test_the_slopes_are_the_smallest(seed, m, extra, intercept):
    rng = np.random.default_rng(seed)
    X = rng.integers(-9, 9, (m, 4)) @ rng.integers(-2, 3, (4, 4 + extra))
    y = rng.normal(size=(m, 2))
    fit = redundant_fit(X, y, intercept=intercept)
    close(fit.theta, reference.solve(X, y, intercept))
    assert fit.rank == np.linalg.matrix_rank(reference.with_ones(X, intercept))


@pytest.mark.parametrize("n", [4, 110])
def test_the_three_cures(n):
    X, y = problem(500, n)
    X[:, 2] = X[:, 0] - 3 * X[:, 1]
    shortest = redundant_fit(X, y, "features 'x1', 'x2', 'x3' are")
    dropped, without = (
        redundant_fit(X, y, "slope 0: 'x3'", collinear="drop"),
        fr.fit(np.delete(X, 2, 1), y),
    )
    close(dropped.theta, np.insert(without.theta, 3, 0))
    close(dropped.stderr, np.insert(without.stderr, 3, np.nan))
    close(shortest.stderr, np.concatenate([without.stderr[:1], [np.nan] * 3, without.stderr[3:]]))
    close(fr.fit(X, y, l2=1e-6).theta, shortest.theta, 1e-6)
    with pytest.raises(fr.CollinearityError, match="'x3'"):
        fr.fit(X, y, collinear="raise")


@pytest.mark.parametrize("n", [4, 110])
def test_constant_columns_need_no_extended_pass(n):
    X, y = problem(2000, n)
    X[:, 1], X[:, 3] = 0.0, 0.1
    fit = redundant_fit(X, y, "'x2', 'x4'")
    assert (fit.rank, fit._result.solved.precision_level) == (n - 1, "float64")
    close(np.delete(fit.theta, [2, 4]), reference.solve(np.delete(X, [1, 3], 1), y))
    assert not fit.theta[[2, 4]].any()


def test_a_dependency_does_not_leak_into_a_tiny_column():
    X, y = problem(300, 3)
    fit = redundant_fit(
        np.column_stack([X[:, 0] * 1e-12, X[:, 1], X[:, 1] * 0.1]), y, "'x2', 'x3' are"
    )
    _, first, second = reference.solve(X[:, :2], y)
    close(fit.coef * [1e-12, 1, 1], [first, second / 1.01, second / 10.1])
