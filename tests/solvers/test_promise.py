"""The accuracy promise holds where `fit` iterates, and in an accumulator."""

import numpy as np
import pytest
from scipy import sparse

import fastreg as fr
from fastreg._solvers import choice
from fastreg.sklearn import LinearRegression, Ridge
from tests.problems import noting_warnings


def assert_promise(found, exact, X, y):
    spreads = X.std(axis=0)
    errors = np.linalg.norm((found - exact).T * spreads, axis=-1)
    sizes = np.maximum(np.linalg.norm(exact.T * spreads, axis=-1), y.std(axis=0))
    assert np.all(errors <= 1e-10 * sizes)


def by_lstsq(X, y, l2=0.0, weights=None):
    """The smallest slopes, by an orthogonal factorisation."""
    weights = np.ones(len(X)) if weights is None else weights
    roots = np.sqrt(weights)
    Z = (X - np.average(X, axis=0, weights=weights)) * roots[:, None]
    targets = ((y - np.average(y, axis=0, weights=weights)).T * roots).T
    n = X.shape[1]
    stacked = np.concatenate([targets, np.zeros((n, *y.shape[1:]))])
    return np.linalg.lstsq(np.vstack([Z, np.eye(n) * np.sqrt(l2)]), stacked, rcond=1e-12)[0]


@pytest.fixture
def iterating(monkeypatch):
    """Make small problems iterate as large ones do."""
    monkeypatch.setattr(choice, "_ALWAYS_DIRECT", 10)
    monkeypatch.setattr(choice, "_RESOLVABLE", 10)
    monkeypatch.setattr(choice, "direct_cost", lambda source: 1e12)


def mostly_zeros(rng, m=600, n=60):
    return rng.normal(size=(m, n)) * (rng.random((m, n)) < 0.1)


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("l2", [0.0, 1e-6, 1.0])
@pytest.mark.parametrize("gap", [1.0, 1e-2, 1e-4, 1e-8])
def test_iterating_keeps_the_promise(iterating, hold, l2, gap):
    rng = np.random.default_rng(0)
    X = mostly_zeros(rng)
    X[:, -3:] = X[:, :3] * (1 + gap * rng.normal(size=(600, 3)))
    Y = X @ rng.normal(size=(60, 2)) + rng.normal(size=(600, 2)) * [1, 0]
    options = {"l2": l2, "weights": rng.random(600) + 0.5}
    fit = fr.fit(hold(X), Y, **options)
    assert_promise(fit.coef, fr.fit(X, Y, precision="extended", **options).coef, X, Y)
    if gap == 1 or l2 == 1:
        assert fit.solver == "conjugate_gradient"
        assert_promise(fit.coef, by_lstsq(X, Y, **options), X, Y)


@pytest.mark.parametrize("kind", ["copy", "indicators", "constant"])
def test_iterating_finds_the_smallest_slopes(iterating, kind):
    rng = np.random.default_rng(1)
    X = mostly_zeros(rng)
    if kind == "copy":
        X[:, 1] = 100 * X[:, 0]
    elif kind == "indicators":
        X[:, :8] = np.eye(8)[rng.geometric(0.4, 600).clip(max=8) - 1]
    else:
        X[:, :2] = [0, 3]
    y = X @ rng.normal(size=60) + rng.normal(size=600)
    with pytest.warns(fr.CollinearityWarning, match="'x1', 'x2'.* smallest"):
        fit = fr.fit(sparse.csr_array(X), y)
    assert fit.solver == "conjugate_gradient"
    assert np.abs(fit.coef - by_lstsq(X, y)).max() < 1e-10


def test_past_the_memory_limit_it_warns_only_if_it_must(iterating, monkeypatch):
    monkeypatch.setattr(choice, "MEMORY_LIMIT", 0)
    rng = np.random.default_rng(2)
    X = mostly_zeros(rng)
    y = X.sum(axis=1) + rng.normal(size=600)
    assert_promise(fr.fit(X, y).coef, by_lstsq(X, y), X, y)
    X[:, 1] = X[:, 0] * (1 + 1e-7 * rng.normal(size=600))
    for l2 in (0, 1e-9):
        fit, warned = noting_warnings(fr.fit, X, y, l2=l2)
        assert warned == [fr.AccuracyWarning] and not fit.converged
    assert_promise(Ridge(0.1).fit(X, y).coef_, by_lstsq(X, y, 0.1), X, y)  # the cures
    assert_promise(fr.fit(X[:, 1:], y).coef, by_lstsq(X[:, 1:], y), X[:, 1:], y)


@pytest.mark.one_route
@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_repeated_refinement_keeps_the_promise(hold, monkeypatch):
    monkeypatch.setattr("fastreg._solvers.direct.ladder._LAPACK_FEATURES", 30)
    monkeypatch.setattr("fastreg._solvers.direct.ladder._SWEEPS", 1)
    rng = np.random.default_rng(3)
    X = mostly_zeros(rng)
    X[:, -3:] = X[:, :3] * (1 + 1e-5 * rng.normal(size=(600, 3)))
    y = X.sum(axis=1) + rng.normal(size=600)
    fit = fr.normal_equation(hold(X), y, l2=1e-8)
    assert fit._details.refined
    assert_promise(fit.coef, fr.fit(X, y, l2=1e-8, precision="extended").coef, X, y)


@pytest.mark.one_route
def test_a_large_sparse_row_space_takes_the_last_rung(monkeypatch):
    monkeypatch.setattr("fastreg._solvers.direct.row_space.solve.DENSE_CELLS", 0)
    rng = np.random.default_rng(4)
    X = mostly_zeros(rng, 20, 200)
    X[1] = X[0] * (1 + 1e-7 * rng.normal(size=200))
    y = rng.normal(size=20)
    assert_promise(fr.fit(sparse.csr_array(X), y, l2=1e-14).coef, fr.fit(X, y, l2=1e-14).coef, X, y)
    monkeypatch.setattr("fastreg._solvers.direct.row_space.solve.MEMORY_LIMIT", 0)
    assert noting_warnings(fr.fit, X, y, l2=1e-14)[1] == [fr.AccuracyWarning]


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


@pytest.mark.one_route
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


@pytest.mark.one_route
def test_rows_that_a_large_fit_kept_only_in_float64_warn(monkeypatch):
    monkeypatch.setattr("fastreg._estimators.linear._QUICK", 0)
    X, y = hard_rows("easy", 2000)
    X[:, 1] = X[:, 0] + 1e-3 * X[:, 1]
    with pytest.warns(fr.AccuracyWarning, match="all the rows to partial_fit"):
        LinearRegression().fit(X[:1000], y[:1000]).partial_fit(X[1000:], y[1000:])
    cured = LinearRegression().partial_fit(X[:1000], y[:1000]).partial_fit(X[1000:], y[1000:])
    assert_promise(cured.coef_, fr.fit(X, y).coef, X, y)


@pytest.mark.one_route
@pytest.mark.parametrize("shape", [(20_000, 25_000), (26_000, 25_000)])
def test_the_cure_for_too_large_a_direct_fit(shape):
    rng = np.random.default_rng(7)
    places = tuple(rng.integers(0, size, 50_000) for size in shape)
    X = sparse.csr_array((rng.normal(size=50_000), places), shape=shape)
    y = rng.normal(size=shape[0])
    with pytest.raises(fr.SizeError, match=r"fr\.fit"):
        fr.fit(X, y, l2=1, precision="extended")
    fit = fr.fit(X, y, l2=1)
    assert np.abs(X.T @ (fit.predict(X) - y) + fit.coef).max() < 1e-9


def test_an_accumulator_of_many_hard_targets():
    X, _ = hard_rows("close", 3000)
    rng = np.random.default_rng(8)
    Y = X @ rng.normal(size=(5, 100)) + rng.normal(size=(3000, 100))
    total = fr.Accumulator().update(X[:1500], Y[:1500]).update(X[1500:], Y[1500:])
    assert_promise(total.solve().coef, fr.fit(X, Y).coef, X, Y)
