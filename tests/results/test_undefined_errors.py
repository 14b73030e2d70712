"""A robust error that the residuals cannot give is NaN, with a warning, and no other is."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastreg as fr


def panel(units, times):
    i = np.arange(units * times)
    s, t = np.divmod(i, times)
    rng = np.random.default_rng(units)
    x, y, y2, z = rng.normal(size=(4, len(i)))
    data = pd.DataFrame({"s": s, "t": t, "x": x, "y": y + rng.normal(size=units)[s], "y2": y2})
    post = 1.0 * (t >= times // 2)
    data = data.assign(post=post, treated=1.0 * (s == 0), d=post * (s == 0), pulse=1.0 * (i == 1))
    return data.assign(g=np.where(i == 0, "a", np.where(i % 2, "b", "c")), w=1 + i % 3, z=x + z)


def without_errors(formula, data, **options):
    with pytest.warns(fr.AccuracyWarning, match=r"errors of .* are NaN") as caught:
        fit = fr.fit_formula(formula, data, **options)
    missing = np.isnan(fit.stderr).reshape(len(fit.names), -1)
    assert (missing == missing[:, :1]).all()
    names = [name for name, lost in zip(fit.names, missing[:, 0], strict=True) if lost]
    assert any(repr(names[0]) in str(warning.message) for warning in caught)
    return names


@pytest.mark.pairwise
@pytest.mark.both_routes
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("formula", "shape", "options", "expected"),
    [
        ("y ~ x | s + t", (2, 12), {"by": "s"}, ["x"]),
        ("y ~ s * post", (2, 12), {"by": "s"}, ["intercept", "s", "post", "s:post"]),
        ("y ~ x + treated", (30, 8), {"by": "s"}, ["treated"]),
        ("y ~ x + treated", (3, 40), {"by": "s"}, ["treated"]),
        ("y + y2 ~ x + treated", (30, 8), {"by": ["s", "t"]}, ["treated"]),
        ("y ~ x + C(s)", (3, 40), {"by": "s"}, ["intercept", "C(s)[T.1]", "C(s)[T.2]"]),
        ("y ~ x + d | s", (30, 8), {"by": "s"}, ["d"]),
        ("y ~ x + d | t", (30, 8), {"by": "s"}, ["d"]),
        ("y ~ x + d | s + t", (30, 8), {"by": "s"}, ["d"]),
        ("y ~ x + d | s + t", (4, 30), {"by": "s"}, ["intercept", "d"]),
        ("y ~ treated + [x ~ z]", (30, 8), {"by": "s"}, ["treated"]),
        ("y ~ x + pulse", (1, 100), {"lags": 4}, ["pulse"]),
        ("y ~ x + I(t < 3)", (1, 200), {"lags": 20}, ["I(t < 3)"]),
        ("y ~ x + I(t == 3)", (10, 30), {"times": "t", "lags": 1}, ["I(t == 3)"]),
        ("y ~ x | s", (30, 2), {"times": "t", "lags": 0}, ["x"]),
        ("y ~ x + pulse | s", (30, 8), {"times": "t", "by": "s", "lags": 2}, ["pulse"]),
        ("y ~ x + pulse | s", (30, 3), {"errors": "HC3"}, ["pulse"]),
        ("y ~ x + pulse | s + t", (30, 3), {"errors": "HC1"}, ["pulse"]),
        # Large data is screened before it is examined.
        ("y ~ x + treated", (60, 300), {"by": "s"}, ["treated"]),
        ("y ~ x + d | s + t", (60, 300), {"by": "s"}, ["d"]),
        ("y ~ x + d | s + t", (2000, 10), {"by": "s"}, ["d"]),
        ("y ~ x + pulse | s + t", (6000, 3), {"errors": "HC1"}, ["pulse"]),
        ("y ~ x + pulse", (1, 20000), {"lags": 4}, ["pulse"]),
    ],
)
def test_just_those_concerned(formula, shape, options, expected, weights):
    assert without_errors(formula, panel(*shape), weights=weights, **options) == expected


@pytest.mark.parametrize("formula", ["y ~ x + treated", "y ~ x + d | s + t"])
def test_one_treated_cluster_that_is_half_of_the_data(formula):
    data = panel(40, 6).assign(c=lambda d: d.s * (d.s >= 20), treated=lambda d: 1.0 * (d.s < 20))
    names = without_errors(formula, data.assign(d=data.treated * data.post), by="c")
    assert set(names) - {"intercept"} in ({"d"}, {"treated"})


@pytest.mark.parametrize("rows", [400, 12_000])
@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3"])
def test_a_base_level_of_one_row(kind, rows):
    assert without_errors("y ~ g + x", panel(1, rows), errors=kind) == [
        "intercept",
        "g[T.b]",
        "g[T.c]",
    ]


def test_all_that_a_fit_says_agrees(tmp_path):
    data = panel(1, 400)
    with pytest.warns(fr.AccuracyWarning, match="one row"):
        fr.fit_formula("y ~ g + x", data, errors="HC1").save(tmp_path / "fit.json")
    fit = fr.load(tmp_path / "fit.json")
    expected = smf.ols("y ~ g + x", data).fit(cov_type="HC1")
    lost = np.array([True, True, True, False])
    for values in (fit.tvalues, fit.pvalues, *fit.conf_int().T, fit.cov[3]):
        assert_array_equal(np.isnan(values), lost)
    assert_allclose(fit.stderr[3], expected.bse["x"])
    assert np.isnan(fit.fvalue)
    assert "'g[T.b]', 'g[T.c]' are NaN" in fit.summary()

    for hypothesis in ("g", "g[T.b]"):
        with pytest.warns(fr.AccuracyWarning, match="test is NaN"):
            assert np.isnan(fit.test(hypothesis).pvalue)
    contrast = [[0, 1, -1, 0]]  # the other two levels can still be compared
    assert_allclose(fit.test(contrast).pvalue, expected.wald_test(contrast, scalar=True).pvalue)
    with pytest.warns(fr.AccuracyWarning, match="1 of these rows, from row 0"):
        intervals = fit.predict_interval(data[:3], kind="mean")
    assert np.isnan(intervals[0]).all()
    assert_allclose(intervals[1:], expected.get_prediction(data[1:3]).conf_int())


@pytest.mark.parametrize("by", ["s", ["s", "t"]])
def test_more_restrictions_than_the_clusters_can_bear(by):
    data = panel(4, 50)
    features = np.random.default_rng(1).normal(size=(200, 4))
    data["y"] += features.sum(axis=1) * np.array([-2, 2, -1, 1])[data.s]
    keys = data[by]
    fit = fr.fit(features, data.y).robust(features, data.y, "cluster", by=keys)
    assert np.isfinite(fit.stderr).all()
    assert np.isfinite(fit.test(["x1"]).pvalue)
    assert np.isnan(fit.f_pvalue)
    with pytest.warns(fr.AccuracyWarning, match="Test fewer at once"):
        assert np.isnan(fit.test(["x1", "x2", "x3", "x4"]).pvalue)


@pytest.mark.pairwise
@pytest.mark.both_routes
@pytest.mark.parametrize("shape", [(5, 10), (6, 4000), (10, 6)])
@pytest.mark.parametrize(
    "formula", ["y ~ x + z + I(s % 2) * post", "y ~ x + I(s % 2 * post) | s + t", "y ~ [x ~ z] | t"]
)
def test_a_few_sound_clusters_keep_their_errors(formula, shape):
    data = panel(*shape).assign(z=lambda d: d.x + d.y2 / 5)
    assert (fr.fit_formula(formula, data, by="s").stderr > 1e-4).all()


def test_effects_that_dwarf_the_noise_leave_the_test_of_the_slopes():
    data = panel(20, 5)
    expected = fr.fit_formula("y ~ x + z | s", data, by="s").fvalue
    assert_allclose(
        fr.fit_formula("I(y + 1e7 * s) ~ x + z | s", data, by="s").fvalue, expected, 1e-6
    )


@pytest.mark.both_routes
@pytest.mark.parametrize("container", [pl.DataFrame, sparse.csr_array, np.asfortranarray])
@pytest.mark.parametrize("absorbed", [False, True])
def test_rows_too_many_to_hold_are_read_by_cluster(container, absorbed, monkeypatch):
    monkeypatch.setattr("fastreg._results.inference.leverage._AT_ONCE", 5000)
    data = panel(5, 4000)
    X = container(data[["x", "d"]].to_numpy())
    keys = {"absorb": [data.s, data.t]} if absorbed else {}
    with pytest.warns(fr.AccuracyWarning, match="one cluster"):
        fit = fr.fit(X, data.y, **keys).robust(X, data.y, "cluster", by=[data.s, data.t], **keys)
    assert_array_equal(np.isnan(fit.stderr[1:]), [False, True])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("formula", "by"),
    [
        ("y ~ x + C(s)", "s"),
        ("y + y2 ~ x + C(s) - 1", "s"),
        ("y ~ C(s) + [x ~ z]", "s"),
        ("y ~ x + C(s)", "pair"),
        ("y ~ x + C(pair)", "s"),
        ("y ~ z + x * C(s)", "s"),
    ],
)
def test_screening_finds_what_examining_each_cluster_does(formula, by, weighted, monkeypatch):
    data = panel(12, 20)
    data = data.assign(pair=data.s // 2, w=(data.w - 1) * (data.s != 5))
    options = {"by": by, "weights": "w" if weighted else None}

    def errors():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return fr.fit_formula(formula, data, **options).stderr

    examined = errors()
    monkeypatch.setattr("fastreg._results.inference.leverage._QUICK", 0)
    assert_array_equal(errors(), examined)


def test_a_large_fit_with_more_features_than_clusters_keeps_its_errors():
    X = np.random.default_rng(0).normal(size=(6000, 9))
    fit = fr.fit(X[:, 1:], X[:, 0]).robust(X[:, 1:], X[:, 0], "cluster", by=np.arange(6000) % 5)
    assert np.isfinite(fit.stderr).all()


@pytest.mark.parametrize("limit", [{"l2": 1}, {"l1": 0.01}, {"bounds": (0, 1)}, {"sum_to": 1}])
def test_a_constrained_fit_says_why_it_has_no_intervals(limit):
    data = panel(1, 20)
    with pytest.raises(fr.UnavailableError, match=r"do not hold with.*Fit without"):
        fr.fit(data[["x", "z"]], data.y, **limit).predict_interval(data[["x", "z"]])


def test_so_do_descent_and_a_fit_with_no_rows_to_spare():
    with pytest.raises(fr.UnavailableError, match="normal_equation"):
        fr.gradient_descent([1, 2, 4], [1, 3, 4]).predict_interval([3])
    with pytest.raises(fr.UnavailableError, match="no residual degrees of freedom"):
        fr.fit([1, 2], [1, 3]).predict_interval([3])
