"""The cluster jackknife, against least squares with every dummy, refitted without each cluster."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fastreg as fr

pytestmark = [pytest.mark.both_routes, pytest.mark.pairwise]


def panel(clusters=9, rows=400, seed=0):
    """Unequal states, with two counties each."""
    rng = np.random.default_rng(seed)
    shares = rng.uniform(0.3, 2, clusters) ** 2
    state = np.append(
        np.arange(clusters).repeat(4), rng.choice(clusters, rows, p=shares / shares.sum())
    )
    state = rng.permutation(state)
    rows = len(state)
    data = pd.DataFrame({"state": state, "county": 2 * state + rng.integers(2, size=rows)})
    data["year"] = rng.integers(2000, 2006, rows)
    data["trade"] = rng.integers(4, size=rows)
    data["era"] = 2 * state + (data["year"] > 2002)
    data["x"] = rng.normal(size=rows) + rng.normal(size=clusters)[state]
    data["d"] = 1.0 * ((state % 3 == 0) & (data["year"] > 2001 + state % 2))
    data["w"] = rng.integers(1, 5, rows)
    data["y"] = (
        data["x"] + rng.normal(size=rows) * (1 + state % 3) + rng.normal(size=clusters)[state]
    )
    return data


def refits(X, y, by, weights=None, dummies=None):
    """The jackknife's covariance. Beside effects, the intercept is the mean of them all."""
    X, y, by = np.asarray(X, float), np.asarray(y, float), np.asarray(by)
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    others = np.ones((len(y), 1)) if dummies is None else dummies
    rows = np.column_stack([X, others, y]) * np.sqrt(weights)[:, None]

    def theta(kept):
        slopes = np.linalg.lstsq(rows[kept, :-1], rows[kept, -1], rcond=1e-11)[0][: X.shape[1]]
        return np.append(np.average((y - X @ slopes)[kept], weights=weights[kept]), slopes)

    clusters = np.unique(by[weights > 0])
    changes = np.array([theta(by != g) for g in clusters]) - theta(weights > 0)
    return changes.T @ changes * (len(clusters) - 1) / len(clusters)


def dummies_of(data, sets):
    columns = []
    for name, *variables in (own.rstrip("]").split("[") for own in sets):
        columns.append(pd.get_dummies(data[name]).to_numpy(float))
        columns += [columns[-1] * (data[[v]] - data[v].min()).to_numpy() for v in variables]
    return np.hstack(columns)


def assert_same(cov, expected, tolerance=1e-8):
    errors = np.sqrt(expected.diagonal())
    assert_allclose(
        cov / errors / errors[:, None], expected / errors / errors[:, None], 0, tolerance
    )


SHAPES = {"few small": (9, 300), "few large": (4, 14_000), "many": (102, 300)}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("weighted", [False, True])
def test_equals_refits(shape, weighted):
    data = panel(*SHAPES[shape])
    weights = (data["w"] * (data["state"] != 1) * (data.index % 7 > 0)) if weighted else None
    X = data[["x", "d", "year"]]
    fit = fr.fit(X, data["y"], weights=weights)
    fit = fit.robust(X, data["y"], "CR3", by=data["state"], weights=weights)
    assert_same(fit.cov, refits(X, data["y"], data["state"], weights))


@pytest.mark.parametrize(
    "sets",
    [
        "state",
        "county",
        "state year",
        "year",
        "county year trade",
        "county era",
        "county era trade",
        "state[year]",
        "county[year] year",
        "state trade[year]",
        "county[year] era trade",
    ],
)
@pytest.mark.parametrize("weights", [None, "w"])
def test_effects_equal_refits(sets, weights):
    data = panel()
    formula = "y ~ x + d | " + sets.replace(" ", " + ")
    fit = fr.fit_formula(formula, data, errors="CR3", by="state", weights=weights)
    dummies = dummies_of(data, sets.split())
    expected = refits(data[["x", "d"]], data["y"], data["state"], data.get(weights), dummies)
    assert_same(fit.cov, expected)


@pytest.mark.parametrize("clusters, rows", [(5, 12_000), (100, 20)])
def test_years_are_fitted_again(clusters, rows):
    data = panel(clusters, rows)
    data.loc[data.index[data["state"] == 2][:2], "year"] = 1999  # which leaves with its state
    data.loc[5, "x"] = np.nan
    fit = fr.fit_formula("y ~ x + d | state + year", data, errors="CR3", by="state", missing="drop")
    data = data.dropna()
    dummies = dummies_of(data, ["state", "year"])
    assert_same(fit.cov, refits(data[["x", "d"]], data["y"], data["state"], None, dummies))


@pytest.mark.parametrize("seed", range(6))
def test_random_shapes_with_several_targets(seed):
    rng = np.random.default_rng(seed)
    data = panel(rng.choice([3, 30, 110]), 300, seed).sort_values("state" if seed % 2 else "x")
    X = rng.standard_t(2, (len(data), rng.integers(1, 20)))
    Y = rng.normal(size=(len(data), 2)) * [1, 1e6]
    fit = fr.fit(X, Y).robust(X, Y, "CR3", by=data["state"].to_numpy())
    for cov, y in zip(fit.cov, Y.T, strict=True):
        assert_same(cov, refits(X, y, data["state"]))


def test_counts_are_repeated_rows():
    data = panel()
    formula = "y ~ x + d | state + year"
    counted = fr.fit_formula(formula, data, errors="CR3", by="state", weights=fr.Counts("w"))
    repeated = fr.fit_formula(
        formula, data.loc[data.index.repeat(data["w"])], errors="CR3", by="state"
    )
    assert_same(counted.cov, repeated.cov)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("effects", ["", "| state + year"])
def test_offsets_and_near_redundancy_change_nothing(shape, effects):
    data = panel(*SHAPES[shape])
    data[["x", "y"]] = (data[["x", "y"]] * 1024).round() / 1024
    plain = fr.fit_formula(f"y ~ x + d + trade {effects}", data, errors="CR3", by="state")
    moved = data.assign(x=data["x"] + 2.0**36, y=data["y"] + 2.0**36)
    fit = fr.fit_formula(f"y ~ x + d + trade {effects}", moved, errors="CR3", by="state")
    assert_same(fit.cov[1:, 1:], plain.cov[1:, 1:], 1e-7)
    mixed = data.assign(trade=data["x"] + data["trade"] / 2**14)
    fit = fr.fit_formula(f"y ~ x + d + trade {effects}", mixed, errors="CR3", by="state")
    assert_allclose(fit.stderr[2:], plain.stderr[2:] * [1, 2**14], 1e-7)


def test_redundant_columns_leave_the_others_their_errors():
    data = panel().assign(twice=lambda data: 2 * data["x"])
    with pytest.warns(fr.CollinearityWarning):
        fit = fr.fit_formula("y ~ d + x + twice", data, errors="CR3", by="state")
    assert np.isnan(fit.stderr[2:]).all()
    assert_same(fit.cov[:2, :2], refits(data[["d", "x"]], data["y"], data["state"])[:2, :2])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("sets", [[], ["state", "year"]])
def test_one_treated_cluster_has_no_error(shape, sets):
    data = panel(*SHAPES[shape])
    data["d"] = 1.0 * ((data["state"] == 3) & (data["year"] > 2002))
    formula = "y ~ x + d" + (" | state + year" if sets else "")
    with pytest.warns(fr.AccuracyWarning, match="errors of '?d'? are NaN.*cannot be left out"):
        fit = fr.fit_formula(formula, data, errors="CR3", by="state")
    dummies = dummies_of(data, sets) if sets else None
    expected = refits(data[["x", "d"]], data["y"], data["state"], None, dummies)
    assert_same(fit.cov[:2, :2], expected[:2, :2])
    assert np.isnan([fit.stderr[2], *fit.conf_int()[2]]).all()
    assert_allclose(fit.test("x").pvalue, fit.pvalues[1])
    assert_allclose(fit.combine({"x": 2}).stderr, 2 * fit.stderr[1])
    with pytest.warns(fr.AccuracyWarning):
        assert np.isnan(fit.combine({"x": 1, "d": 1}).stderr)
    with pytest.warns(fr.AccuracyWarning):
        assert np.isnan(fit.test(["x", "d"]).pvalue)


@pytest.mark.parametrize("shape", ["few small", "many"])
@pytest.mark.parametrize("outlier", [1e4, 1e6])
def test_a_gross_outlier_can_be_left_out(shape, outlier):
    data = panel(*SHAPES[shape])
    data.loc[3, "x"] = outlier
    fit = fr.fit_formula("y ~ x + d", data, errors="CR3", by="state")
    assert_same(fit.cov, refits(data[["x", "d"]], data["y"], data["state"]), 1e-6)


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ 1 | state + year"])
def test_a_mean(formula):
    data = panel()
    fit = fr.fit_formula(formula, data, errors="CR3", by="state")
    assert_same(fit.cov, refits(data[[]], data["y"], data["state"]))


def test_the_clusters_own_indicators_have_no_errors():
    data = panel()
    with pytest.warns(fr.AccuracyWarning, match="cannot be left out"):
        fit = fr.fit_formula("y ~ x + C(state)", data, errors="CR3", by="state")
    absorbed = fr.fit_formula("y ~ x | state", data, errors="CR3", by="state")
    x = fit.names.index("x")
    assert_allclose(fit.stderr[x], absorbed.stderr[1])
    assert np.isnan(np.delete(fit.stderr, x)).all()


def test_tests_use_t_and_are_saved(tmp_path):
    fit = fr.fit_formula("y ~ x + d | state + year", panel(), errors="CR3", by="state")
    assert_allclose(fit.pvalues, 2 * stats.t.sf(np.abs(fit.tvalues), 8))
    assert_allclose(fit.conf_int()[:, 1], fit.theta + stats.t.ppf(0.975, 8) * fit.stderr)
    fit.save(tmp_path / "fit.json")
    loaded = fr.load(tmp_path / "fit.json")
    assert_allclose(loaded.pvalues, fit.pvalues)
    assert "CR3 errors" in loaded.summary()


@pytest.mark.kernel_route
def test_intervals_cover_with_few_unequal_clusters():
    rng = np.random.default_rng(0)
    by = np.arange(10).repeat([4, 5, 6, 8, 10, 14, 20, 30, 45, 70])
    covered = {"CR3": [], "cluster": []}
    for _ in range(30):
        x = rng.normal(size=10)[by] + 0.5 * rng.normal(size=len(by))
        Y = rng.normal(size=(10, 40))[by] + rng.normal(size=(len(by), 40))
        fit = fr.fit(x, Y)
        for kind, found in covered.items():
            found.append(fit.robust(x, Y, kind, by=by).pvalues[1] > 0.05)
    assert 0.92 < np.mean(covered["CR3"]) < 0.98
    assert np.mean(covered["cluster"]) < np.mean(covered["CR3"])


def test_other_rows_are_refused():
    data = panel()
    fit = fr.fit_formula("y ~ x", data)
    with pytest.raises(ValueError, match="other residuals"):
        fit.robust(data.assign(y=data["y"] * 2), kind="CR3", by="state")
    with pytest.raises(ValueError, match="row 3"):
        fit.robust(data.assign(x=data["x"].mask(data.index == 3)), kind="CR3", by="state")


@pytest.mark.parametrize(
    "formula, options, message",
    [
        ("y ~ [x ~ w]", {"by": "state"}, "instruments"),
        ("y ~ x", {"by": ["state", "year"]}, "two ways"),
        ("w ~ x", {"by": "state", "loss": "poisson"}, "poisson"),
    ],
)
def test_what_has_no_exact_jackknife_is_refused(formula, options, message):
    with pytest.raises(ValueError, match=f'CR3.*{message}.*"cluster"'):
        fr.fit_formula(formula, panel(), errors="CR3", **options)


def test_too_many_levels_across_clusters_are_refused():
    data = panel(rows=2400)
    data["pair"] = data.index // 2
    with pytest.raises(fr.SizeError, match=r'pair.*limit of 1,000. Use "cluster"'):
        fr.fit_formula("y ~ x | pair", data, errors="CR3", by="state")


@pytest.mark.parametrize(
    "kind, options, message",
    [
        ("CRV1", {"by": "state"}, "'CR3'.*mean \"cluster\""),
        ("hc1", {}, "'HC0'.*mean \"HC1\""),
        ("robust", {}, "'HAC'.*mean \"HC1\""),
        ("CR3", {}, 'needs by=.*"HC0"'),
        ("HAC", {"by": "state", "lags": 1}, 'needs times=.*"CR3"'),
    ],
)
def test_faulty_kinds_are_refused_before_the_rows_are_read(kind, options, message):
    data = panel()
    fit = fr.fit_formula("y ~ x", data)
    data["x"] = np.nan
    with pytest.raises(ValueError, match=message):
        fr.fit_formula("y ~ x", data, errors=kind, **options)
    with pytest.raises(ValueError, match=message):
        fit.robust(data[["state"]], kind=kind, **options)
