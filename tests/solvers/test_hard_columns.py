"""The one-pass routes for hard columns and for categories, against exact answers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastreg as fr
from fastreg._solvers.direct import elimination
from tests import reference
from tests.problems import close, conditioned, noting_warnings, problem

TROUBLES = ["offset", "scales", "weights", "missing", "sorted", "outlier", "rare", "close", "few"]


@settings(max_examples=150)
@given(
    st.integers(0, 10**6),
    st.integers(2, 7),
    st.integers(0, 8),
    st.sets(st.sampled_from(TROUBLES), max_size=3),
    st.booleans(),
    st.sampled_from([0.0, 0.0, 1e-4]),
)
def test_a_basis_keeps_the_promise_whatever_the_sample_missed(
    seed, n, digits, troubles, intercept, l2
):
    rng = np.random.default_rng(seed)
    m = 5000
    X = conditioned(rng, m, n, 10.0**digits) * m**0.5
    y = X @ rng.normal(size=n) + rng.normal(size=m) * (1e-8 if "close" in troubles else 1)
    if "few" in troubles:  # repeated rows repeat their rounding errors too
        X, y = X[np.arange(m) % 20], y[np.arange(m) % 20]
    if "rare" in troubles:
        X[:, rng.integers(n)] = np.arange(m) == 77
    if "outlier" in troubles:
        X[rng.integers(m), rng.integers(n)] = 10 ** rng.uniform(1, 9)
    if "sorted" in troubles:
        X, y = X[np.argsort(X[:, 0])], y[np.argsort(X[:, 0])]
    if "offset" in troubles:
        X += 10 ** rng.uniform(-1, 1.5, n)
    if "scales" in troubles:
        X *= 10 ** rng.uniform(-9, 9, n)
    weights = 10 ** rng.uniform(-3, 3, m) if "weights" in troubles else None
    given_y, counted = y.copy(), np.ones(m) if weights is None else weights.copy()
    if "missing" in troubles:
        given_y[::7], counted[::7] = np.nan, 0
    options = {"intercept": intercept, "weights": weights, "l2": l2}
    if "rare" in troubles:
        given_y[77], counted[77] = y[77], 1 if weights is None else weights[77]
    fit = fr.fit(X, given_y, missing="drop" if "missing" in troubles else "raise", **options)
    exact, squares = reference.solve_exactly(X, y, intercept, counted, l2)
    assert reference.promised_error(fit.coef, exact[-n:], X, y, intercept, counted) < 1e-10
    assert fit.sigma**2 * fit.df_resid == pytest.approx(squares, rel=2e-6)


@pytest.mark.parametrize("factor", [10**2, 10**4, 10**6])
def test_residuals_that_cancel_exactly_do_not_hide_rounding(factor):
    """With no chance correlation to enlarge the slopes, every rounding error shows in them."""
    rng = np.random.default_rng(0)
    half = rng.integers(-9, 10, (15, 4)) + factor * rng.integers(-9, 10, (15, 1)) + 0.25
    slopes, noise = np.array([1, -1, 2, 3]), rng.integers(-9, 10, 15) * factor
    X = np.tile(half, (2000, 1))
    y = X @ slopes + np.tile(np.append(noise, -noise), 1000)
    assert reference.promised_error(fr.fit(X, y).coef, slopes, X, y) < 1e-10


def test_usual_hard_data_takes_one_pass(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = problem(20_000, 6)
    x = rng.uniform(10, 20, 20_000)
    for fit in (
        fr.fit(X[:, :1] + 1e-4 * X, y),
        fr.fit(X, X.sum(axis=1) + 1e-6 * rng.normal(size=len(y))),
        fr.fit(x, x**2 + y, expand=fr.Polynomial(4)),
    ):
        assert fit._result.solved.precision_level == "mixed"


def test_powers_are_mixed_before_they_are_rounded():
    rng = np.random.default_rng(0)
    x, y = 1000 + rng.random(25), rng.normal(size=25)
    A = np.column_stack([reference.fractions(x) ** power for power in range(4)])
    exact = reference.solve_system(np.column_stack([A.T @ A, A.T @ reference.fractions(y)]))
    fit = fr.fit(np.tile(x, 400), np.tile(y, 400), expand=fr.Polynomial(3))
    np.testing.assert_allclose(fit.theta, exact.astype(float), rtol=1e-10)


@pytest.mark.parametrize("collinear", ["min_norm", "drop"])
@pytest.mark.parametrize("rare", [0, 3])
def test_a_full_set_of_dummies(collinear, rare):
    X, y = problem(20_000, 2)
    codes = np.random.default_rng(0).integers(0, 5, len(y))
    codes[1234 : 1234 + rare] = 5 + np.arange(rare)  # levels that no sample sees
    X = np.column_stack([X, np.eye(5 + rare)[codes]])
    fit, warned = noting_warnings(fr.fit, X, y, collinear=collinear)
    assert warned == [fr.CollinearityWarning] and fit._result.solved.precision_level == "mixed"
    dropped = np.append(reference.solve(X[:, :-1], y), 0)
    close(fit.theta, dropped if collinear == "drop" else reference.solve(X, y), 1e-11)
    close(fit.stderr[1:3], fr.fit(X[:, :-1], y).stderr[1:3])


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?", "f4"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_every_dtype_is_read_where_it_lies(dtype, order):
    rng = np.random.default_rng(0)
    limits = np.iinfo(dtype if dtype[0] in "iu" else "u1")
    X = rng.integers(limits.min, limits.max, (1003, 11), limits.dtype, endpoint=True)
    X = (X % 2 if dtype == "?" else X).astype(dtype, order=order)
    y = rng.normal(size=len(X))
    np.testing.assert_array_equal(
        fr.Scaler(np.zeros(11), np.ones(11)).transform(X), X.astype(float)
    )
    close(fr.fit(X, y).coef, fr.fit(X.astype(float), y).coef, 1e-12)


@pytest.mark.pairwise
@pytest.mark.parametrize("precision", ["auto", "extended"])
@pytest.mark.parametrize("categories", [["a"], ["a", "b", "c"]])
@pytest.mark.parametrize("numbers", [0, 3])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.both_routes
def test_many_levels_give_the_fit_of_their_indicators(precision, categories, numbers, weighted):
    rng = np.random.default_rng(0)
    values, y = problem(6000, 3, 2)
    frame = pd.DataFrame(values[:, :numbers] + 50).add_prefix("x")
    for place, (name, levels) in enumerate(zip(categories, [40, 7, 1], strict=False)):
        frame.insert(
            min(place, frame.shape[1]), name, rng.integers(0, levels, len(y)).astype(float)
        )
    frame.loc[5, "a"] = np.nan
    weights = rng.random(len(y)) if weighted else None
    expand = [fr.OneHot(name) for name in categories]
    options = {"weights": weights, "precision": precision, "missing": "drop"}
    fit = fr.fit(frame, y, expand=expand, **options)
    kept = np.arange(len(y)) != 5
    dense = pd.get_dummies(
        frame[kept].astype(dict.fromkeys(categories, int)), prefix_sep="=", columns=categories
    )
    dense = dense[list(fit.names[1:])].to_numpy(float)
    close(fit.theta, reference.solve(dense, y[kept], weights=weights[kept] if weighted else None))
    with pytest.raises(ValueError, match=r"'a' has a missing value .* row 5"):
        fr.fit(frame, y, expand=expand)


def test_nested_categories_are_redundant():
    X, y = problem(5000, 1)
    towns = np.arange(5000) % 60
    data = np.column_stack([X, towns, towns // 10])
    fit, warned = noting_warnings(fr.fit, data, y, expand=[fr.OneHot(1), fr.OneHot(2)])
    assert warned == [fr.CollinearityWarning]
    dense = np.column_stack([X, np.eye(60)[towns, 1:], np.eye(6)[towns // 10, 1:]])
    close(fit.theta, reference.solve(dense, y))


@pytest.mark.parametrize("rank", [30, 290])
def test_hundreds_of_dependencies(rank):
    rng = np.random.default_rng(0)
    X = rng.integers(-9, 9, (600, rank)) @ rng.integers(-3, 4, (rank, 500))
    y = rng.normal(size=(600, 2))
    fit, warned = noting_warnings(fr.fit, X, y)
    assert warned == [fr.CollinearityWarning] and fit.rank == rank + 1
    close(fit.theta, reference.solve(X, y))


def test_a_long_elimination_returns_to_python_so_that_ctrl_c_is_answered(monkeypatch):
    solve_one = elimination.solve_one
    steps = []

    def counted(*arguments):
        start, stop = arguments[-2:]
        steps.append(stop - start)
        return solve_one(*arguments)

    monkeypatch.setattr(elimination, "solve_one", counted)
    X, y = problem(800, 700)
    close(fr.fit(X, y, precision="extended").theta, reference.solve(X, y))
    assert 0 < max(steps) < 350
