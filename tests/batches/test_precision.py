"""Batches take the precision that their total needs."""

import numpy as np
import pytest

import fastreg as fr
from fastreg.sklearn import LinearRegression
from tests.problems import assert_promise, noting_warnings

pytestmark = pytest.mark.both_routes


def hard_rows(kind, m=24_000):
    rng = np.random.default_rng(5)
    X = rng.normal(size=(m, 5))
    noise = rng.normal(size=m)
    third = np.arange(m) * 3 // m
    if kind == "close":
        X[:, 1] = X[:, 0] + 1e-6 * X[:, 1]
    elif kind == "drifting":  # each batch is easy, and their total is not
        X[:, :2] += 1e6 * third[:, None]
    elif kind == "swamped":
        X[third == 2, :2] += 1e5 * rng.normal(size=(m // 3, 1))
    elif kind == "perfect":
        noise *= 1e-8
    elif kind == "perfect_overall":
        X[:, 0] += 1e9 * third
    elif kind == "redundant":
        X[:, :3] = np.eye(3)[np.arange(m) % 3]
    elif kind == "steps":  # constant in each batch, and redundant overall
        X[:, :3] = np.eye(3)[third]
    return X, X @ [1, -2, 3, 0, 1] + noise


KINDS = ["close", "drifting", "swamped", "perfect", "perfect_overall", "redundant", "steps"]


@pytest.mark.pairwise
@pytest.mark.parametrize("absorb", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_an_accumulator_takes_the_precision_that_it_needs(kind, absorb, tmp_path):
    X, y = hard_rows(kind)
    keys = np.arange(len(y)) % 7 if absorb else None
    parts = [
        fr.Accumulator().update(X[rows], y[rows], absorb=keys[rows] if absorb else None)
        for rows in np.split(np.arange(len(y)), 3)
    ]
    parts[0].merge(parts[1]).save(tmp_path / "total.json")
    total = fr.load(tmp_path / "total.json").merge(parts[2])
    for options in ({}, {"l2": 1e-3}, {"l1": 1e-9, "l2": 1e-3}):
        fit, warned = noting_warnings(total.solve, **options)
        exact, due = noting_warnings(fr.fit, X, y, absorb=keys, precision="extended", **options)
        assert warned == due and fr.AccuracyWarning not in warned
        assert_promise(fit.coef, exact.coef, X, y)
        if not options:
            np.testing.assert_allclose(fit.stderr, exact.stderr, rtol=1e-6)


@pytest.mark.kernel_route
@pytest.mark.parametrize("rows", [100, 300, 2400])
def test_short_batches_of_many_features(rows):
    rng = np.random.default_rng(6)
    X = rng.normal(size=(2400, 520))
    X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    y = X.sum(axis=1) + rng.normal(size=2400)
    total = fr.Accumulator()
    for start in range(0, 2400, rows):
        total.update(X[start : start + rows], y[start : start + rows])
    assert_promise(total.solve().coef, fr.fit(X, y).coef, X, y)


def test_easy_batches_stay_in_float64():
    X, y = hard_rows("easy")
    (moments,) = fr.Accumulator().update(X, y)._total.chunks
    assert (moments.noise[:-1] > 1e-16 * moments.squares).all()


@pytest.mark.pairwise
@pytest.mark.parametrize("first", ["fit", "partial_fit"])
@pytest.mark.parametrize("rows", [3000, 24_000])
@pytest.mark.parametrize("kind", KINDS[:5])
def test_partial_fit_keeps_the_promise(kind, rows, first):
    X, y = hard_rows(kind, rows)
    cut = rows // 3
    model = getattr(LinearRegression(), first)(X[:cut], y[:cut]).partial_fit(X[cut:], y[cut:])
    exact = fr.fit(X, y, precision="extended")
    assert_promise(model.coef_, exact.coef, X, y)
    np.testing.assert_allclose(model.fit_.stderr, exact.stderr, rtol=1e-6)


@pytest.mark.kernel_route
def test_rows_that_a_large_fit_kept_only_in_float64_warn(monkeypatch):
    monkeypatch.setattr("fastreg._estimators.linear._QUICK", 0)
    X, y = hard_rows("easy", 2000)
    X[:, 1] = X[:, 0] + 1e-3 * X[:, 1]
    with pytest.warns(fr.AccuracyWarning, match="all the rows to partial_fit"):
        LinearRegression().fit(X[:1000], y[:1000]).partial_fit(X[1000:], y[1000:])
    cured = LinearRegression().partial_fit(X[:1000], y[:1000]).partial_fit(X[1000:], y[1000:])
    assert_promise(cured.coef_, fr.fit(X, y).coef, X, y)


def test_an_accumulator_of_many_hard_targets():
    X, _ = hard_rows("close", 3000)
    rng = np.random.default_rng(8)
    Y = X @ rng.normal(size=(5, 100)) + rng.normal(size=(3000, 100))
    total = fr.Accumulator().update(X[:1500], Y[:1500]).update(X[1500:], Y[1500:])
    assert_promise(total.solve().coef, fr.fit(X, Y).coef, X, Y)
