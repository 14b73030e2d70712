"""Inputs on which many fits could quietly go one at a time, or take far too much memory."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastreg as fr
from fastreg._many.stacks import flatten
from fastreg._solvers.direct.solve import solve_directly
from tests import reference
from tests.problems import close, noting_warnings, problem


@pytest.fixture
def single_fits(monkeypatch):
    """The fits that are made one at a time."""
    made = []

    def solve(source, options):
        made.append(source.rows)
        return solve_directly(source, options)

    monkeypatch.setattr("fastreg._many.singly.solve_directly", solve)
    return made


def quietly(function, *args, **options):
    return noting_warnings(function, *args, **options)[0]


def peak_bytes(call):
    call()  # which loads the kernels
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def intervals(rows, seed=0):
    """A start, an end and a length, which are redundant but for the end's rounding."""
    rng = np.random.default_rng(seed)
    start = 1.7e9 + rng.uniform(0, 1e7, rows)
    length = rng.uniform(1, 100, rows)
    return np.column_stack([start, start + length, length]), length + rng.normal(size=rows)


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 2, 1, 0], [1, 3, 0, 2]])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"intercept": False},
        {"precision": "extended"},
        {"expand": fr.Polynomial(2, columns=3)},
        {"l2": [0.0, 0.0, 0.0, 5.0]},
    ],
)
def test_a_rounded_dependency_is_fitted_in_batches(order, options, single_fits):
    X, y = intervals(700)
    X = np.column_stack([X, np.cos(np.arange(700))])[:, order]
    options = dict(options)
    if "l2" in options:
        options["l2"] = np.array(options["l2"])[order]
    if "expand" in options:
        options["expand"] = fr.Polynomial(2, columns=order.index(3))
    table = quietly(fr.fit_rolling, X, y, 100, **options)
    assert len(single_fits) < 10
    for stop in (100, 333, 700):
        single = quietly(fr.fit, X[stop - 100 : stop], y[stop - 100 : stop], **options)
        assert table.status[stop - 1] == "redundant"
        np.testing.assert_allclose(table.theta[stop - 1], single.theta, 1e-9)
        if "l2" not in options:
            np.testing.assert_allclose(table.stderr[stop - 1], single.stderr, 1e-6)


def test_groups_that_each_want_another_order(single_fits):
    X, y = intervals(600 * 20)
    X = X.reshape(600, 20, 3)
    y = y.reshape(600, 20)
    for turn in (1, 2):
        X[turn::3] = np.roll(X[turn::3], turn, axis=2)
    table = quietly(fr.fit_stacked, X, y)
    assert len(single_fits) < 10
    for i in (0, 1, 2, 301, 599):
        np.testing.assert_allclose(table.theta[i], quietly(fr.fit, X[i], y[i]).theta, 1e-9)


@pytest.mark.parametrize("outlier", [1e70, 1e200, 1e300])
@pytest.mark.parametrize("column", [0, 2])
def test_windows_stay_batched_while_an_outlier_fades(outlier, column, single_fits):
    data = np.column_stack(problem(4000, 2))
    data[100, column] = outlier
    X, y = data[:, :2], data[:, 2]
    table = quietly(fr.fit_rolling, X, y, None, half_life=2)
    assert len(single_fits) < 400
    for stop in (101, 700, 1000, 1500, 1800, 2100, 2400, 4000):
        weights = 0.5 ** (np.arange(stop)[::-1] / 2)
        first = max(0, stop - 2140)
        rows = np.union1d([100] if first <= 100 else [], np.arange(max(first, stop - 150), stop))
        rows = rows.astype(int)
        unit = outlier**0.6 if column == 2 else 1.0
        exact = reference.solve_exactly(X[rows], y[rows] / unit, weights=weights[rows])[0]
        np.testing.assert_allclose(table.theta[stop - 1] / unit, exact, 1e-6)
    # Rows that have faded to nothing still count toward the degrees of freedom.
    clean = quietly(fr.fit_rolling, *problem(4000, 2), None, half_life=2)
    close(table.sigma[2400:], clean.sigma[2400:])


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_many_targets_match_each_alone(missing):
    X, Y = problem(120, 3, 250)
    Y[:, 200] = X @ [1.0, 2.0, 3.0]
    keys = np.arange(120) % 4
    X[keys == 3, 0] = 1.0
    groups = quietly(fr.fit_groups, X, Y, keys, missing=missing)
    windows = fr.fit_rolling(X, Y, 30, missing=missing)
    assert groups.status.tolist() == ["ok", "ok", "ok", "redundant"]
    assert set(windows.status[:29]) == {"too few rows"}
    assert np.isnan(windows.theta[:29]).all()
    for t in (0, 47, 48, 200, 249):
        close(groups.theta[1, :, t], reference.solve(X[keys == 1], Y[keys == 1, t]))
        close(windows.theta[-1, :, t], reference.solve(X[-30:], Y[-30:, t]))
    close(groups.sigma[:, 249], quietly(fr.fit_groups, X, Y[:, 249], keys).sigma)


def test_a_fault_among_many_targets_is_named():
    X, Y = problem(40, 2, 250)
    Y[7, 222] = np.nan
    with pytest.raises(ValueError, match=r"y column 222 has a missing value .* row 7"):
        fr.fit_groups(X, Y, np.arange(40) % 2)


def test_memory_is_linear_in_the_targets():
    X, Y = problem(200, 3, 3000)
    assert peak_bytes(lambda: fr.fit_groups(X, Y, np.arange(200) % 4)) < 2 * Y.nbytes


def test_a_size_error_names_the_targets():
    Y = np.broadcast_to(1.0, (100_000, 20_000))
    with pytest.raises(fr.SizeError, match=r"100,000 fits .* 20,000 targets.*fewer targets"):
        fr.fit_rolling(np.arange(100_000.0), Y, 10)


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


def test_groups_on_both_sides_of_the_largest_running_sum():
    lengths = [8192, 8193, 10, 2**18, 2**18 + 1, 5]
    X, y = problem(sum(lengths), 1)
    keys = np.repeat(np.arange(6), lengths)
    table = fr.fit_groups(X, y, keys)
    for key in range(6):
        close(table.theta[key], reference.solve(X[keys == key], y[keys == key]))


@pytest.mark.parametrize("weighted", [False, True])
def test_long_groups_of_few_distinct_values_keep_the_promise(weighted):
    """Their roundings all fall the same way. Repeating rows does not change a fit."""
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.5, 2, 8) if weighted else np.ones(8)
    for closeness in (0.3, 0.1, 0.03, 0.01):
        X = rng.normal(size=(8, 1)) + closeness * rng.normal(size=(8, 2))
        y = rng.normal(size=8)
        rows = np.arange(2**18) % 8
        table = fr.fit_stacked(
            X[None, rows], y[None, rows], weights=weights[None, rows] if weighted else None
        )
        exact = reference.solve_exactly(X, y, weights=weights)[0]
        assert reference.promised_error(table.theta[0, 1:], exact[1:], X, y, True, weights) < 1e-10


def test_work_in_short_calls_gives_the_same_fits(monkeypatch):
    X, y = problem(3000, 2)
    monkeypatch.setattr("fastreg._many.passes.range_fits._LONGEST_CALL", 3000.0)
    table = fr.fit_rolling(X, y, None)
    for stop in (600, 1025, 2049, 3000):
        close(table.theta[stop - 1], reference.solve(X[:stop], y[:stop]))


def test_wide_windows_are_batched(single_fits):
    X, y = problem(420, 170)
    table = fr.fit_rolling(X, y, 400)
    close(table.theta[-1], reference.solve(X[-400:], y[-400:]))
    assert not single_fits
