"""How bounds are read, and those that no slopes can meet."""

import re

import numpy as np
import pytest
from scipy.optimize import lsq_linear

import fastreg as fr
import fastreg.dask
from tests.problems import close, problem


@pytest.mark.parametrize(
    "pairs",
    [
        [(0, 1), (0, 1)],
        ((0, 1), (0, 1)),
        [[-1, 0], [0.5, 2]],
        np.array([[0, 0.1], [-0.2, 0.3]]),
        [(0, None), (0, None)],
        [(None, 0.1), (0, np.inf)],
        [(0, 5), (-1, 1)],
        [(0, 0.1)],
        [(0, 0.1), (None, 0), (-1, 1)],
    ],
    ids=str,
)
def test_a_pair_for_each_slope_is_refused_with_a_call_that_works(pairs):
    X, y = problem(50, len(pairs))
    with pytest.raises(ValueError, match="SciPy writes them") as caught:
        fr.fit(X, y, bounds=pairs)
    assert ("two ways" in str(caught.value)) == (len(pairs) == 2)
    cure = eval(re.search(r"bounds=(\(\[.*?\]\))", str(caught.value))[1])
    low = [-np.inf if end is None else end for end, _ in pairs]
    high = [np.inf if end is None else end for _, end in pairs]
    expected = lsq_linear(X, y, (low, high), method="bvls", tol=1e-14).x
    close(fr.fit(X, y, bounds=cure, intercept=False).coef, expected)


@pytest.mark.parametrize(
    "ends",
    [([0, 0], [1, 1]), [[0, 0], [1, 1]], ([-1, 0], [1, 2]), ((0, -1), (1, 1)), [(0, 1), (1, 2)]],
    ids=str,
)
def test_two_ends_that_have_one_sensible_reading_are_taken(ends):
    X, y = problem(50, 2)
    expected = lsq_linear(X, y, ends, method="bvls", tol=1e-14).x
    close(fr.fit(X, y, bounds=ends, intercept=False).coef, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": (0, 0.3), "sum_to": 1}, "their sum runs from 0 to 0.9"),
        ({"bounds": (1, [2, 0, 2])}, "No slope of 'x2'"),
        ({"bounds": (0, [1, 1])}, "2 entries but there are 3"),
        ({"bounds": {"x11": (0, 1)}}, "closest to 'x11' is 'x1'"),
        ({"bounds": (np.nan, 1)}, "NaN"),
        ({"bounds": [(0, 1)] * 3}, "as SciPy writes"),
        ({"sum_to": np.inf}, "finite"),
        ({"l1": -1}, "not negative"),
        ({"l1": [1, 2]}, "l1 has 2 entries"),
    ],
)
def test_constraints_that_cannot_be_met(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fr.fit(*problem(20, 3), **options)


def test_bounds_that_leave_one_choice():
    assert fr.fit(*problem(20, 3), bounds=(0, 1 / 3), sum_to=1).coef.tolist() == [1 / 3] * 3
    assert fr.fit(*problem(20, 2), bounds=([1, 2], [1, 2])).coef.tolist() == [1, 2]
