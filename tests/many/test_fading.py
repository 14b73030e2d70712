"""Sigma, errors and intervals of many fits, above all under fading weights."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import fastreg as fr
from tests.problems import close, problem

pytestmark = pytest.mark.filterwarnings("ignore::fastreg.FitStatusWarning")


def sandwich(X, Y, fading, weights, intercept=True):
    """Sigma and the standard errors, from the matrix that takes the targets to the parameters."""
    roots = np.sqrt(weights)[:, None]
    X = (np.column_stack([np.ones(len(X)), X]) if intercept else X) * roots
    Y = Y.reshape(len(X), -1) * roots
    estimator = np.linalg.pinv(X * np.sqrt(fading)[:, None]) * np.sqrt(fading)
    residual_maker = np.eye(len(X)) - X @ estimator
    sigma = np.sqrt(fading @ (residual_maker @ Y) ** 2 / (fading @ residual_maker**2).sum())
    return sigma, np.outer(np.linalg.norm(estimator, axis=1), sigma)


@settings(max_examples=60)
@given(
    st.integers(0, 10**6),
    st.sampled_from([None, 25]),
    st.sampled_from([0, 2]),
    st.sampled_from([3, 40]),
    st.sets(st.sampled_from(["by", "times", "weights", "missing", "no intercept", "extended"])),
)
def test_errors_are_those_of_the_linear_estimator(seed, window, gap, half_life, extras):
    rng = np.random.default_rng(seed)
    m = 200
    X, Y = problem(m, 3, 2, seed)
    X[rng.random(m) < 0.1 * ("missing" in extras), 0] = np.nan
    by = rng.integers(0, 2 if "by" in extras else 1, m)
    times = rng.integers(1, 3, m).cumsum()
    weights = rng.lognormal(size=m) if "weights" in extras else np.ones(m)
    given = {"by": by, "times": times, "weights": weights, "missing": "drop"}
    options = {name: value for name, value in given.items() if name in extras}
    options["intercept"] = "no intercept" not in extras
    options["precision"] = "extended" if "extended" in extras else "auto"
    table = fr.fit_rolling(X, Y, window, gap=gap, half_life=half_life, min_rows=6, **options)
    for i in rng.choice(np.flatnonzero(table.status == "ok"), 4):
        rows = np.flatnonzero(by[: i + 1] == by[i])[: -gap or None]
        clock = times[rows] if "times" in extras else np.arange(len(rows))
        ages = clock[-1] - clock
        kept = (ages < (window or np.inf)) & ~np.isnan(X[rows, 0])
        rows = rows[kept]
        fading = 0.5 ** (ages[kept] / half_life)
        sigma, stderr = sandwich(X[rows], Y[rows], fading, weights[rows], options["intercept"])
        close(table.sigma[i], sigma, 1e-7)
        close(table.stderr[i], stderr, 1e-7)


@pytest.mark.both_routes
@pytest.mark.parametrize("path", ["batched", "singly", "long", "close", "huge", "many targets"])
def test_every_path_gives_the_same_errors(path, monkeypatch):
    m = 1200 if path == "long" else 60
    X, Y = problem(m, 2, 300 if path == "many targets" else 2)
    fading = 0.5 ** (np.arange(m)[::-1] / (m / 5))
    sigma, stderr = sandwich(X, Y, fading, np.ones(m))
    if path == "singly":
        monkeypatch.setattr("fastreg._many.choice._WIDEST_WINDOWS", 0)
    if path == "close":  # the second slope's error grows as its own part shrinks
        X[:, 1] = X[:, 0] + 1e-6 * X[:, 1]
    X[:, 1] *= 1e200 if path == "huge" else 1
    table = fr.fit_rolling(X, Y, None, half_life=m / 5)
    close(table.sigma[-1], sigma, 1e-7)
    close(table.stderr[-1, 2] * {"close": 1e-6, "huge": 1e200}.get(path, 1), stderr[2], 1e-7)
    close(table.stderr[-1, 0], stderr[0], 1e-7)


@pytest.mark.both_routes
@pytest.mark.parametrize("collinear", ["min_norm", "drop"])
def test_a_redundant_feature_leaves_the_other_errors(collinear):
    X, y = problem(80, 2)
    plain = fr.fit_rolling(X, y, 30, half_life=9)
    table = fr.fit_rolling(np.column_stack([X, X[:, 1]]), y, 30, half_life=9, collinear=collinear)
    close(table.stderr[:, :2], plain.stderr[:, :2])
    close(table.df_resid, plain.df_resid)
    assert np.isnan(table.stderr[:, 3]).all()


@pytest.mark.parametrize("options", [{}, {"l2": 1e-3}, {"l1": 1e-5}])
def test_sigma_is_the_noise(options, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2500)
    table = fr.fit_rolling(x, x + 0.02 * rng.normal(size=2500), None, half_life=63, **options)
    assert table.sigma[500:].mean() == pytest.approx(0.02, rel=0.05)
    assert table.df_resid[-1] == pytest.approx(2 * 63 / np.log(2), rel=0.01)
    table.save(tmp_path / "table.json")
    close(fr.load(tmp_path / "table.json").df_resid, table.df_resid)


def test_slow_fading_is_none():
    X, y = problem(50, 2)
    plain = fr.fit_rolling(X, y, None)
    slow = fr.fit_rolling(X, y, None, half_life=1e13)
    for name in ("sigma", "stderr", "df_resid", "pvalues"):
        close(getattr(slow, name), getattr(plain, name), 1e-7)


@pytest.mark.parametrize("kind", ["groups", "windows", 3, 10, 40])
@pytest.mark.parametrize("weighted", [False, True])
def test_intervals_cover(kind, weighted):
    """A trend and a recent event are where an effective count of rows alone would fail."""
    rng = np.random.default_rng(0)
    trials, m = 2000, 80
    age = np.tile(np.arange(m)[::-1], trials)
    by = np.arange(trials).repeat(m)
    X = np.column_stack([rng.normal(size=len(age)), age, age < 3])
    weights = rng.lognormal(size=len(age)) if weighted else np.ones(len(age))
    y = X.sum(axis=1) + 1 + rng.normal(size=len(age)) / np.sqrt(weights)
    if kind == "groups":
        table = fr.fit_groups(X, y, by, weights=weights)
        last = slice(None)
    else:
        window, half_life = (20, None) if kind == "windows" else (m, kind)
        options = {"by": by, "weights": weights, "half_life": half_life}
        table = fr.fit_rolling(X, y, window, **options)
        last = age == 0
    reach = stats.t.ppf(0.975, table.df_resid[last])[:, None] * table.stderr[last]
    covered = (np.abs(table.theta[last] - 1) < reach).mean(axis=0)
    assert (np.abs(covered - 0.95) < 0.025).all(), covered
