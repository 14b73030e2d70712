"""More features than rows, against exact rational arithmetic."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import fastreg as fr
from tests import reference
from tests.problems import close, noting_warnings


def error_of(fit, X, y, intercept=True, weights=None, l2=0.0):
    exact = reference.solve_wide_exactly(X, y, intercept, weights, l2)
    return reference.promised_error(fit.coef, exact, X, y, intercept, weights)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_large_equal_columns_get_equal_slopes(convert):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 200)), rng.normal(size=100)
    X[:, 0] = X[:, 1] = 1e9 * X[:, 0]
    fit = fr.fit(convert(X), y, l2=1)
    merged = X[:, 1:] * np.append(1e-9, np.ones(198))
    expected = reference.solve(merged, y, l2=np.append(5e-19, np.ones(198)))
    close(fit.coef[:2] * 2e9, [expected[1]] * 2, 1e-10)
    close(fit.coef[2:], expected[2:], 1e-10)


@pytest.mark.parametrize(("precision", "limit"), [("auto", 1e-10), ("extended", 1e-14)])
@pytest.mark.parametrize("gap", [1e-1, 1e-9])
def test_nearly_equal_rows(precision, limit, gap):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(6, 130)), rng.normal(size=6)
    X[1] = X[0] + gap * rng.normal(size=130)
    assert error_of(fr.fit(X, y, l2=3e-7, precision=precision), X, y, l2=3e-7) < limit


TROUBLES = ["near", "repeated", "equal columns", "scales", "offset", "weights", "free", "sparse"]


@settings(max_examples=60)
@given(
    st.integers(0, 10**6),
    st.sets(st.sampled_from(TROUBLES), max_size=3),
    st.sampled_from([0.0, 1.0, 1e-6]),
    st.booleans(),
)
def test_the_promise_is_kept_without_a_needless_warning(seed, troubles, l2, intercept):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(5, 130)), rng.normal(size=5)
    if "near" in troubles:
        X[1] = X[0] + 10 ** rng.uniform(-6, -1) * rng.normal(size=130)
    if "repeated" in troubles:
        X[4] = X[0]
    if "scales" in troubles:
        X *= 10 ** rng.uniform(-4, 4, 130)
    if "offset" in troubles:
        X += 10 ** rng.uniform(0, 2, 130)
    if "equal columns" in troubles:
        X[:, 0] = X[:, 1] = 100 * X[:, 0]
    weights = 10 ** rng.uniform(-1, 1, 5) if "weights" in troubles else None
    if "free" in troubles:
        l2 = l2 * (np.arange(130) > 1)
    given_X = sparse.csr_array(X) if "sparse" in troubles else X
    options = {"intercept": intercept, "weights": weights, "l2": l2}
    fit, warned = noting_warnings(fr.fit, given_X, y, **options)
    redundant = not np.any(l2) or {"free", "equal columns"} <= troubles
    assert warned == [fr.CollinearityWarning] * redundant
    assert error_of(fit, X, y, **options) < 1e-10


def test_what_even_extended_precision_cannot_settle_is_told():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5, 130))
    X[:, 0] *= 1e15
    X[:, 1] = 2 * X[:, 0]
    with pytest.warns(fr.AccuracyWarning):
        fr.fit(X, rng.normal(size=5), l2=1e-6)


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_extreme_units(unit):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(5, 130)), rng.normal(size=5)
    fit, warned = noting_warnings(fr.fit, X * unit, y)
    assert warned == [fr.CollinearityWarning]
    close(fit.coef * unit, reference.solve(X, y)[1:], 1e-12)
