"""Fits that are right, or that say what is wrong and name a cure that works."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastreg as fr
from tests import reference
from tests.problems import close, noting_warnings, problem


@pytest.mark.parametrize("copies", [1, 100])
def test_first_rows_that_are_unlike_the_rest(copies):
    x = np.logspace(16, 0, 5000).repeat(copies)
    y = 2 * x + 5 + 0.1 * x * np.random.default_rng(0).normal(size=5000).repeat(copies)
    weights = x**-2.0
    exact = reference.solve_exactly(x[::copies], y[::copies], weights=weights[::copies])[0]
    close(fr.fit(x, y, weights=weights).theta, exact, 1e-10)
    close(fr.Accumulator().update(x, y, weights).solve().theta, exact, 1e-10)


def redundant(kind):
    """The data, and rows that it does and does not determine."""
    X, y = problem(300, 3)
    if kind == "zero":
        return np.column_stack([X, np.zeros(300)]), y, [9, 9, 9, 0], [9, 9, 9, 1]
    if kind == "constant":
        return np.column_stack([X, np.full(300, 0.1)]), y, [9, 9, 9, 0.1], [9, 9, 9, 0.1001]
    if kind == "sum":
        X = np.column_stack([X, X[:, 0] + 0.1 * X[:, 1]])
        return X, y, [1e7, 3, 9, 1e7 + 0.3], [1, 3, 9, 1.3001]
    wide = np.column_stack([X[:20], np.zeros((20, 200))])
    return wide, y[:20], [9, 9, 9] + [0] * 200, [9, 9, 9] + [0] * 199 + [1]


@pytest.mark.parametrize("collinear", ["min_norm", "drop"])
@pytest.mark.parametrize("kind", ["zero", "constant", "sum", "wide"])
def test_rows_that_the_data_does_not_determine(kind, collinear, tmp_path):
    X, y, known, unknown = redundant(kind)
    fit, _ = noting_warnings(fr.fit, X, y, collinear=collinear)
    fit.save(tmp_path / "fit.json")
    rows = np.array([known, unknown], float)
    for model in (fit, fr.load(tmp_path / "fit.json")):
        close(model.predict_interval(X), fr.fit(X[:, :3], y).predict_interval(X[:, :3]))
        model.predict(rows[:1])
        for given in (rows, sparse.csr_array(rows)) if kind != "wide" else ():
            with pytest.warns(fr.CollinearityWarning, match="1 of these rows, from row 1"):
                model.predict(given)
        with pytest.warns(fr.CollinearityWarning, match="intervals are NaN"):
            assert np.isnan(model.predict_interval(rows)).tolist() == [[False] * 2, [True] * 2]


def test_a_negative_two_way_variance_is_told():
    by = np.column_stack([np.arange(16) // 4, np.arange(16) % 4])
    outcomes = set()
    for seed in range(20):
        X, y = problem(16, 2, seed=seed)
        fit, warned = noting_warnings(fr.fit(X, y).robust, X, y, "cluster", by=by)
        lost = bool(np.isnan(fit.stderr).any())
        assert warned == [fr.AccuracyWarning] * lost
        intervals, warned = noting_warnings(fit.predict_interval, X, kind="mean")
        assert warned == [fr.AccuracyWarning] * bool(np.isnan(intervals).any())
        outcomes.add(lost)
    assert outcomes == {True, False}


@pytest.mark.parametrize("solver", [fr.fit, fr.gradient_descent, fr.ridge_cv])
@pytest.mark.parametrize("width", [2, 200])
def test_an_empty_column_is_named(solver, width):
    X, y = problem(30, width)
    frame = pd.DataFrame(X).assign(notes=np.nan)
    with pytest.raises(ValueError, match="every value of X column 'notes' is missing"):
        solver(frame, y, *[[1.0]] * (solver is fr.ridge_cv), missing="drop")


@pytest.mark.parametrize("name", [n for n in fr.__all__ if n.endswith(("Error", "Warning"))])
def test_exceptions_go_by_their_public_names(name):
    kind = getattr(fr, name)
    assert repr(kind) == f"<class 'fastreg.{name}'>"
    assert pickle.loads(pickle.dumps(kind)) is kind
    assert pickle.loads(f"cfastreg._errors\n{name}\n.".encode()) is kind


@pytest.mark.parametrize("limit", [{"sum_to": 1}, {"bounds": {"x2": (-9, 9)}}])
@pytest.mark.parametrize("unit", [1.0, 1e6])
def test_redundancy_within_limits_names_every_partner(limit, unit):
    X, y = problem(50, 4)
    X = X.round(2) * [1, 1, unit, 1]
    with pytest.warns(fr.CollinearityWarning, match="features 'x1', 'x5' are"):
        fr.fit(np.column_stack([X, X[:, 0]]), y, **limit)
    with pytest.warns(fr.CollinearityWarning, match="features 'x1', 'x4', 'x5' are"):
        fr.fit(np.column_stack([X, (X[:, 0] + X[:, 3]) / 2]), y, **limit)
