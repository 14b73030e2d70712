"""Every kind of 95% interval covers the truth, which is 0, about that often.

Each target is one draw of the noise, so a few fits make a simulation.
"""

import numpy as np
import pytest

import fastreg as fr

pytestmark = pytest.mark.numpy_route

DRAWS = 100
DESIGNS = 10


def series(rng, times, *shape):
    """Each time keeps 0.3 of the one before."""
    values = rng.normal(size=(times, *shape))
    for t in range(1, times):
        values[t] += 0.3 * values[t - 1]
    return values


def draw(rng, dependence, unit, t, columns):
    units, times = unit.max() + 1, t.max() + 1
    values = rng.normal(size=(len(t), columns))
    if "units" in dependence:
        values += rng.normal(size=(units, columns))[unit]
    if "times" in dependence:
        values += rng.normal(size=(times, columns))[t]
    if "common series" in dependence:
        values += series(rng, times, columns)[t]
    if "own series" in dependence:
        values += series(rng, times, units, columns)[t, unit]
    return values


def covered(intervals, truth=0.0):
    return ((intervals[..., 0] < truth) & (truth < intervals[..., 1])).mean(axis=-1)


@pytest.mark.parametrize("absorbed", [False, True])
@pytest.mark.parametrize(
    ("kind", "keys", "shape", "dependence"),
    [
        ("classical", {}, (4, 3), []),
        *[(kind, {}, (30, 4), []) for kind in ("HC0", "HC1", "HC2", "HC3")],
        ("cluster", {"by": "unit"}, (12, 10), ["units", "own series"]),
        ("cluster", {"by": "both"}, (20, 20), ["units", "times"]),
        ("HAC", {"lags": 10}, (1, 60), ["own series"]),
        ("HAC", {"times": "t", "lags": 3}, (10, 20), ["common series"]),
        ("HAC", {"times": "t", "by": "unit", "lags": 3}, (20, 20), ["own series"]),
    ],
)
def test_coefficients(kind, keys, shape, dependence, absorbed):
    rng = np.random.default_rng(0)
    unit, t = np.divmod(np.arange(np.prod(shape)), shape[1])
    named = {"unit": unit, "t": t, "both": [unit, t]}
    options = {name: named.get(value, value) for name, value in keys.items()}
    effects = {"absorb": unit} if absorbed else {}
    if absorbed and kind == "HAC":
        options["times"] = t
    if absorbed and kind == "HC0":  # which has no correction for so many effects
        effects = {"absorb": t}
    shares = []
    for _ in range(DESIGNS):
        x = draw(rng, dependence, unit, t, 1)
        y = draw(rng, dependence, unit, t, DRAWS)
        if kind.startswith("HC"):
            y *= 1 + np.abs(x) / 2
        fit = fr.fit(x, y, **effects)
        if kind != "classical":
            fit = fit.robust(x, y, kind, **options, **effects)
        shares.append(covered(fit.conf_int()))
    intercept, slope = np.mean(shares, axis=0)
    assert 0.91 < slope < 0.98
    assert 0.88 < intercept < 0.99


@pytest.mark.parametrize("absorbed", [False, True])
@pytest.mark.parametrize("weighting", ["none", "precisions"])
def test_predictions_and_weights(weighting, absorbed):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(16, 2))
    keys = {"absorb": np.arange(16) % 4} if absorbed else {}
    w = np.ones(16) if weighting == "none" else rng.integers(1, 6, 16)
    y, new = rng.normal(size=(2, 16, 2000)) / np.sqrt(w)[:, None]
    fit = fr.fit(x, y, weights=None if weighting == "none" else w, **keys)
    shares = [
        covered(fit.conf_int()).mean(),
        covered(fit.predict_interval(x, kind="mean", **keys)).mean(),
        covered(fit.predict_interval(x, weights=w, **keys), new).mean(),
    ]
    np.testing.assert_allclose(shares, 0.95, atol=0.012)


@pytest.mark.parametrize("absorbed", [False, True])
def test_counts(absorbed):
    """A sample with many repeats, tallied: x, a level and y take a few values each."""
    rng = np.random.default_rng(0)
    x, level, y = np.indices((3, 2, 5)).reshape(3, -1)
    keys = {"absorb": level} if absorbed else {}
    hits = []
    for _ in range(150):
        counts = fr.Counts(rng.multinomial(90, np.full(30, 1 / 30)))
        fit = fr.fit(x, y, weights=counts, **keys)
        robust = fit.robust(x, y, "HC1", weights=counts, **keys)
        hits.append([fit.pvalues[1] > 0.05, robust.pvalues[1] > 0.05])
    np.testing.assert_allclose(np.mean(hits, axis=0), 0.95, atol=0.04)


def test_a_formula_finds_the_weights_of_new_rows():
    data = {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5], "w": [100, 400, 100, 900]}
    fit = fr.fit_formula("y ~ x", data, weights="w")
    expected = fit.predict_interval({"x": data["x"]}, weights=data["w"])
    np.testing.assert_allclose(fit.predict_interval(data), expected)


def test_means_with_clustered_errors():
    rng = np.random.default_rng(0)
    unit, t = np.divmod(np.arange(120), 10)
    x, y = draw(rng, ["units"], unit, t, 1), draw(rng, ["units"], unit, t, 1000)
    fit = fr.fit(x, y).robust(x, y, "cluster", by=unit)
    assert 0.91 < covered(fit.predict_interval(x, kind="mean")).mean() < 0.97


@pytest.mark.parametrize("restrictions", [2, 6, 9])
def test_a_joint_test_keeps_its_size_with_few_clusters(restrictions):
    rng = np.random.default_rng(0)
    cluster = np.arange(1000) % 10
    X = rng.normal(size=(1000, restrictions))
    Y = rng.normal(size=(1000, 400))
    fit = fr.fit(X, Y).robust(X, Y, "cluster", by=cluster)
    assert 0.02 < np.mean(fit.f_pvalue < 0.05) < 0.12
    np.testing.assert_allclose(fit.test(list(fit.names[1:])).pvalue, fit.f_pvalue)
