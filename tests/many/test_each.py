"""Many targets on one X."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastreg as fr
from tests import reference
from tests.many.tables import assert_is_single_fit
from tests.problems import OPTIONS, close, hard_problem, noting_warnings, problem, some_weights


def with_gaps(Y, kind, seed=0):
    rng = np.random.default_rng(seed)
    Y = Y.copy()
    if kind == "scattered":
        Y[rng.random(Y.shape) < 0.1] = np.nan
    if kind == "leading":
        Y[np.arange(len(Y))[:, None] < rng.integers(0, len(Y) - 2, Y.shape[1])] = np.nan
    return Y


def expected_theta(X, Y):
    return np.array([reference.solve(X[~np.isnan(y)], y[~np.isnan(y)]) for y in Y.T])


@settings(max_examples=120)
@given(
    st.integers(0, 10**6),
    st.sampled_from([6, 70, 333, 2200]),
    st.sampled_from([1, 3, 7, 8, 17]),
    st.sampled_from([1, 5, 8, 61, 411]),
    st.sampled_from(OPTIONS),
    st.sampled_from(["none", "scattered", "leading"]),
    st.sets(st.sampled_from(["weights", "fortran", "float32", "strided", "gaps in X"])),
)
def test_each_target_is_its_single_fit(seed, m, n, k, options, gaps, extras):
    X, Y = problem(m, n, k, seed)
    Y = with_gaps(Y, gaps, seed)
    Y[-2:] = problem(2, 1, k, seed)[1]
    if "gaps in X" in extras:
        X[::7, 0] = np.nan
    if "float32" in extras:
        Y = Y.astype(np.float32)
    if "fortran" in extras:
        Y = np.asfortranarray(Y)
    if "strided" in extras:
        Y = np.repeat(Y, 2, axis=1)[:, ::-2]
    weights = some_weights(m) if "weights" in extras else None
    options = options | {"weights": weights, "missing": "drop"}
    table, warned = noting_warnings(fr.fit_each, X, Y, **options)
    assert warned == [fr.FitStatusWarning] * bool((table.status != "ok").any())
    assert table.keys.tolist() == list(range(k))
    for t in {0, k // 2, k - 1}:
        assert_is_single_fit(table, t, X, Y[:, t], **options)


@pytest.mark.parametrize(
    "trouble", [(), ("offset",), ("scales", "close"), ("outlier",), ("weights", "offset")]
)
@pytest.mark.parametrize("digits", [0, 3, 7, 12])
def test_hard_targets_keep_the_promise_or_say_so(trouble, digits):
    X, y, weights = hard_problem(digits, 60, 3, digits, trouble)
    Y = with_gaps(np.outer(y, np.linspace(1, 2, 64)), "scattered")
    table, _ = noting_warnings(fr.fit_each, X, Y, weights=weights, missing="drop")
    for t in range(0, 64, 5):
        rows = ~np.isnan(Y[:, t])
        data = X[rows], Y[rows, t], True, None if weights is None else weights[rows]
        if table.status[t] == "ok":
            exact = reference.solve_exactly(*data)[0]
            assert reference.promised_error(table.theta[t, 1:], exact[1:], *data) < 1e-10
        else:
            assert digits > 3


def test_a_target_keeps_the_rows_that_another_lacks():
    Y = np.array([[1, 2, 3, 4, 5, 20], [1, 2, 3, 4, 5, np.nan]]).T
    close(fr.fit_each(np.arange(1, 7), Y, missing="drop").theta[:, 1], [3, 1])


@pytest.mark.both_routes
@pytest.mark.parametrize("far", [1e9, 1e25, 1e200])
def test_rows_that_a_target_lacks_cannot_disturb_it(far):
    X, Y = problem(100, 2, 60)
    X[:70, 0] += far
    Y[:70] = np.nan
    table = fr.fit_each(X, Y, missing="drop")
    close(table.theta, expected_theta(X, Y), 1e-10)


@pytest.mark.both_routes
@pytest.mark.parametrize("k", [5, 70])
def test_odd_targets_do_not_stop_the_others(k):
    X, Y = problem(40, 2, k)
    expected = expected_theta(X, Y)
    units = np.array([1e170, 1e-170, 0])
    Y[:, :3] *= units
    Y[:, 3] = np.nan
    Y[5:, 4] = np.nan
    with pytest.warns(fr.FitStatusWarning, match="2 too few rows"):
        table = fr.fit_each(X, Y, missing="drop", min_rows=6)
    assert table.status[:5].tolist() == ["ok"] * 3 + ["too few rows"] * 2
    assert table.n_samples[:5].tolist() == [40, 40, 40, 0, 5]
    close(table.theta[:2] / units[:2, None], expected[:2])
    close(table.theta[2:5], [[0] * 3, [np.nan] * 3, [np.nan] * 3])
    close(table.theta[5:], expected[5:])


@pytest.mark.parametrize("k", [3, 30])
@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        lambda data: pd.DataFrame(data).astype("Float64"),
        lambda data: pd.DataFrame(data).astype("Int32"),
        lambda data: pl.DataFrame(data).fill_nan(None),
        lambda data: pl.DataFrame(data).fill_nan(None).cast(pl.Int64),
        pa.table,
    ],
)
def test_frames(make, k):
    X, Y = problem(50, 2, k)
    Y = with_gaps(Y.round(), "scattered")
    names = [f"asset {k - t}" for t in range(k)]
    frame = make(dict(zip(names, Y.T, strict=True)))
    table = pickle.loads(pickle.dumps(fr.fit_each(X, frame, missing="drop")))
    assert table.keys.tolist() == names
    close(table.theta, expected_theta(X, Y))
    close(table.predict(X[:7]), reference.with_ones(X[:7]) @ table.theta.T)
    assert type(table.to_frame()) is type(frame)
    assert np.asarray(table.to_frame()["target"]).tolist() == names


def test_other_containers():
    X, Y = problem(50, 2, 70)
    Y = with_gaps(Y.round(), "scattered")
    masked = np.ma.MaskedArray(np.nan_to_num(Y).astype(int), np.isnan(Y))
    for given_Y in (Y.tolist(), masked, Y.astype(">f8"), Y.astype(object)):
        close(fr.fit_each(X, given_Y, missing="drop").theta, expected_theta(X, Y))
    assert fr.fit_each(X, Y[:, 0], missing="drop").predict(X).shape == (50, 1)


def test_more_features_than_the_kernel_takes():
    X, Y = problem(400, 170, 9)
    Y[:20, ::2] = np.nan
    close(fr.fit_each(X, Y, missing="drop").theta, expected_theta(X, Y))


@pytest.mark.pairwise
@pytest.mark.parametrize("shape", [(50, 20, 9), (50, 20, 130), (20, 140, 9)])
@pytest.mark.parametrize("column", [0, 8])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_faults_are_named_among_targets_that_share_a_factor(shape, column, value):
    X, Y = problem(*shape)
    Y[7, column] = value
    with pytest.raises(ValueError, match=f"Y column {column} has .* row 7"):
        fr.fit_each(X, Y, l2=1.0)
    weights = np.arange(len(X)) != 7
    expected = fr.fit(X[weights], Y[weights], l2=1.0).theta.T
    close(fr.fit_each(X, Y, weights=weights, l2=1.0).theta, expected)


@pytest.mark.parametrize("k", [4, 40])
def test_faults_are_named(k):
    X, Y = problem(20, 2, k)
    Y[7, 3] = np.nan
    with pytest.raises(ValueError, match=r"Y column 3 has a missing value .* row 7"):
        fr.fit_each(X, Y)
    Y[7, 3] = -np.inf
    with pytest.raises(ValueError, match="Y column 3 has an infinite value in row 7"):
        fr.fit_each(X, Y, missing="drop")
    assert (fr.fit_each(X, Y, weights=np.arange(20) != 7).n_samples == 19).all()
    with pytest.raises(ValueError, match="Y has 19"):
        fr.fit_each(X, Y[1:])
    with pytest.raises(ValueError, match="different pandas indexes"):
        fr.fit_each(pd.DataFrame(X), pd.DataFrame(Y)[::-1])
    X[2, 1] = np.nan
    with pytest.raises(ValueError, match=r"X column 1 .* row 2"):
        fr.fit_each(X, Y[:, :3])


def test_neither_x_nor_y_is_copied_for_each_target():
    X, Y = problem(500, 5, 4000)
    Y = with_gaps(Y, "scattered")
    fr.fit_each(X, Y[:, :8], missing="drop")
    tracemalloc.start()
    fr.fit_each(X, Y, missing="drop")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Y.nbytes / 5
