"""The accuracy promise, against exact rational arithmetic."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastreg as fr
import fastreg.dask
from fastreg._passes.compiled import reduce
from tests import reference
from tests.problems import close, hard_problem, noting_warnings, problem

pytestmark = pytest.mark.both_routes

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


@pytest.mark.kernel_route
@pytest.mark.parametrize(
    ("digits", "level"),
    [(1, "float64"), (3.5, "mixed"), (8, "mixed"), (3.5, "refined"), (8, "extended")],
)
def test_the_promise_holds_at_each_precision_at_millions_of_rows(digits, level, monkeypatch):
    if level != "mixed":
        monkeypatch.setattr(reduce, "_MOST_COLUMNS", 0)
    X, y, _ = hard_problem(0, 1009, 4, digits, ())
    fit = fr.fit(np.tile(X, (2000, 1)), np.tile(y, 2000))
    assert fit._result.solved.precision_level == level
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
    for _ in range(500):
        X = rng.choice(rng.normal(size=2), (3000, 1))
        X = X + 10 ** rng.uniform(-2.7, -1.5) * (rng.random((3000, 2)) < 0.05)
        y = X @ rng.normal(size=2) + (rng.random(3000) < 0.5)
        exact = fr.fit(X, y, precision="extended").coef
        assert reference.promised_error(fr.fit(X, y).coef, exact, X, y) < 1e-10


@pytest.mark.parametrize("copies", [1, 100])
def test_first_rows_that_are_unlike_the_rest(copies):
    x = np.logspace(16, 0, 5000).repeat(copies)
    y = 2 * x + 5 + 0.1 * x * np.random.default_rng(0).normal(size=5000).repeat(copies)
    weights = x**-2.0
    exact = reference.solve_exactly(x[::copies], y[::copies], weights=weights[::copies])[0]
    close(fr.fit(x, y, weights=weights).theta, exact, 1e-10)
    close(fr.Accumulator().update(x, y, weights).solve().theta, exact, 1e-10)


@pytest.mark.parametrize("digits", [0, 3])
def test_hundreds_of_features(digits):
    """Whole numbers, with residuals that cancel in pairs, have a known exact answer."""
    rng = np.random.default_rng(digits)
    half = rng.integers(-9, 10, (900, 700)) + 10**digits * rng.integers(-9, 10, (900, 1))
    slopes, noise = rng.integers(-5, 6, 700), rng.integers(-99, 100, 900)
    X, y = np.vstack([half, half]), np.tile(half @ slopes + 7, 2) + np.append(noise, -noise)
    assert reference.promised_error(fr.fit(X, y).coef, slopes, X, y) < 1e-10


def polynomial(x, degree, noise, rng):
    y = np.polyval(rng.uniform(1, 2, degree + 1), x) + noise * rng.normal(size=len(x))
    return x[:, None], y, degree


def economy(rng):
    """Six trending series with large means, over sixteen years."""
    years = np.arange(1947.0, 1963)
    growth = rng.uniform(0.02, 0.06, 5) * (years[:, None] - 1947)
    series = 10 ** rng.uniform(2, 5.5, 5) * (1 + growth + 0.003 * rng.normal(size=(16, 5)))
    X = np.column_stack([series.round(1), years])
    return X, (X @ rng.normal(size=6) + 300 * rng.normal(size=16)).round(), 1


LIKE_NIST = {
    "a line": lambda rng: polynomial(rng.uniform(0, 1000, 36), 1, 1, rng),
    "a parabola of large values": lambda rng: polynomial(rng.uniform(1e5, 3e6, 40), 2, 1e6, rng),
    "degree ten, far from zero": lambda rng: polynomial(rng.uniform(-9, -3, 82), 10, 1e5, rng),
    "a quintic, nearly exact": lambda rng: polynomial(np.arange(21.0), 5, 1e-3, rng),
    "a quintic, lost in noise": lambda rng: polynomial(np.arange(21.0), 5, 2e7, rng),
    "an economy": economy,
}


def worst_error(X, y, degree):
    terms = np.hstack([reference.fractions(X) ** power for power in range(1, degree + 1)])
    A = np.column_stack([np.ones(len(y), object), terms])
    exact = reference.solve_system(np.column_stack([A.T @ A, A.T @ reference.fractions(y)]))
    return np.abs(fr.fit(X, y, expand=fr.Polynomial(degree)).theta / exact.astype(float) - 1).max()


@pytest.mark.parametrize("kind", LIKE_NIST)
def test_thirteen_digits_on_problems_as_hard_as_nists(kind):
    """Degree ten uses up double-double's digits, so an unlucky draw may keep only twelve."""
    errors = [worst_error(*LIKE_NIST[kind](np.random.default_rng(seed))) for seed in range(5)]
    assert np.median(errors) < 1e-13
    assert max(errors) < (1e-12 if "ten" in kind else 1e-13)
