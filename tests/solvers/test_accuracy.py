"""The accuracy promise, against exact rational arithmetic."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastreg as fr
from fastreg._passes.compiled import basis, reduce
from tests import reference
from tests.problems import conditioned, noting_warnings, problem


def hard_problem(seed, m, n, digits, trouble):
    rng = np.random.default_rng(seed)
    X = conditioned(rng, m, n, 10.0**digits) * m**0.5
    y = X @ rng.normal(size=n) + rng.normal(size=m) * (1e-9 if "close" in trouble else 1)
    if "offset" in trouble:
        X, y = X + 10.0 ** rng.uniform(0, 9, n), y + 1e7
    if "scales" in trouble:
        X *= 10.0 ** rng.uniform(-12, 12, n)
    if "outlier" in trouble:
        X[rng.choice([0, m // 2])] *= 1e6
    return X, y, 10.0 ** rng.uniform(-6, 6, m) if "weights" in trouble else None


hard_problems = st.builds(
    hard_problem,
    st.integers(0, 10**6),
    st.sampled_from([12, 150, 700, 3000]),
    st.integers(1, 7),
    st.integers(0, 14),
    st.sets(st.sampled_from(["offset", "scales", "outlier", "weights", "close"])),
)


def in_batches(X, y, weights, **options):
    total = fr.Accumulator(**options)
    for rows in np.array_split(np.arange(len(y)), 3):
        total.update(X[rows], y[rows], None if weights is None else weights[rows])
    return total.solve()


@settings(max_examples=300)
@given(
    hard_problems,
    st.booleans(),
    st.sampled_from([0.0, 0.0, 1e-6]),
    st.sampled_from([fr.fit, in_batches]),
)
def test_each_fit_keeps_the_promise_or_warns(data, intercept, l2, solver):
    X, y, weights = data
    fit, warned = noting_warnings(solver, X, y, weights=weights, intercept=intercept, l2=l2)
    assert all(issubclass(category, fr.FastregWarning) for category in warned)
    if not warned:
        exact, squares = reference.solve_exactly(X, y, intercept, weights, l2)
        assert (
            reference.promised_error(fit.coef, exact[intercept:], X, y, intercept, weights) < 1e-10
        )
        # A stream cannot go back to the rows for a residual that is at their own rounding level.
        sizes = (np.abs(X) @ np.abs(fit.coef) + np.abs(y)) ** 2 * (
            1 if weights is None else weights
        )
        floor = 1e-30 * sizes.sum() * (solver is in_batches)
        assert fit.sigma**2 * fit.df_resid == pytest.approx(squares, rel=2e-6, abs=floor)


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from([12, 3000]), st.integers(0, 9), st.booleans())
def test_conditions_up_to_a_billion_never_warn(seed, m, digits, scales):
    X, y, _ = hard_problem(seed, m, 5, digits, {"scales"} if scales else ())
    assert (
        reference.promised_error(fr.fit(X, y).coef, reference.solve_exactly(X, y)[0][1:], X, y)
        < 1e-10
    )


@pytest.mark.one_route
@pytest.mark.parametrize(
    ("digits", "rung"),
    [(1, "float64"), (3.5, "mixed"), (8, "mixed"), (3.5, "refined"), (8, "extended")],
)
def test_the_promise_holds_on_each_rung_at_millions_of_rows(digits, rung, monkeypatch):
    if rung != "mixed":
        monkeypatch.setattr(basis, "_MOST_COLUMNS", 0)
    X, y, _ = hard_problem(0, 1009, 4, digits, ())
    fit = fr.fit(np.tile(X, (2000, 1)), np.tile(y, 2000))
    assert fit._details.rung == rung
    assert reference.promised_error(fit.coef, reference.solve_exactly(X, y)[0][1:], X, y) < 1e-10


@pytest.mark.parametrize("n", [3, 120])
@pytest.mark.parametrize("power", [-17, -36])
def test_the_residual_of_a_perfect_fit_is_not_lost(n, power, early_lapack):
    X, _ = problem(1000, n)
    X, noise = X.round(), np.random.default_rng(0).integers(-8, 8, 1000) * 2.0**power
    assert fr.fit(X, X.sum(axis=1) + noise).sigma == pytest.approx(
        fr.fit(X, noise).sigma, rel=1e-6, abs=0
    )
    assert fr.fit(X, X.sum(axis=1)).sigma < 1e-15


def test_powers_of_large_values():
    x = np.arange(2000, 2021)
    y = (x - 2010) ** 3 - 2 * (x - 2010)
    assert np.abs(fr.fit(x, y, expand=fr.Polynomial(3)).predict(x) - y).max() < 1e-5


@pytest.mark.parametrize("wide", [0, reduce.WIDE])
def test_repeated_values_whose_roundings_do_not_cancel(wide, monkeypatch):
    monkeypatch.setattr(reduce, "WIDE", wide)
    rng = np.random.default_rng(1)
    for _ in range(1500):
        X = rng.choice(rng.normal(size=2), (3000, 1))
        X = X + 10 ** rng.uniform(-2.7, -1.5) * (rng.random((3000, 2)) < 0.05)
        y = X @ rng.normal(size=2) + (rng.random(3000) < 0.5)
        exact = fr.fit(X, y, precision="extended").coef
        assert reference.promised_error(fr.fit(X, y).coef, exact, X, y) < 1e-10
