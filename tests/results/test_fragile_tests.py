"""p values and intervals that rest on rounding, or on a few clusters or rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr


@pytest.mark.both_routes
@pytest.mark.parametrize("options", [{}, {"errors": "HC1"}, {"by": "g"}])
@pytest.mark.parametrize("formula", ["y ~ x + z + C(t)", "y ~ x + z | t", "y ~ x + z | t + g"])
@pytest.mark.filterwarnings("ignore:The errors of")
def test_an_exact_fit_tests_only_its_real_coefficients(formula, options):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        x, z = rng.normal(size=(2, 200))
        t, g = rng.integers(5, size=200), rng.integers(20, size=200)
        data = {"x": x, "z": z, "t": t, "g": g, "y": np.sin(t + 1) + z * (seed % 2) + 50 * seed}
        fit = fr.fit_formula(formula, data, **options)
        if np.isnan(fit.stderr[1]):
            continue
        with pytest.warns(fr.AccuracyWarning, match="'x'.* exact"):
            pvalues = fit.pvalues
        assert np.isnan(pvalues[1])
        assert pvalues[2] < 1e-12 if seed % 2 else np.isnan(pvalues[2])
        assert "the fit is exact" in fit.summary()
        with pytest.warns(fr.AccuracyWarning, match="test is NaN"):
            assert np.isnan(fit.test("x").pvalue)


@pytest.mark.parametrize("base", [1.0, 0.1])
def test_exact_polynomials_keep_their_tests(base):
    X = np.arange(21.0)[:, None] ** np.arange(1, 6)
    assert (fr.fit(X, 1 + X @ base ** np.arange(1, 6)).pvalues < 1e-12).all()


def few(case, times):
    unit, t = np.divmod(np.arange(40 * times), times)
    if case == "large cluster":
        return np.ones(len(t)) * (t % 2), {"kind": "cluster", "by": unit * (unit < 6)}, {}
    if case in ("HC1", "HC3"):
        return 1.0 * (np.arange(len(t)) < 2), {"kind": case}, {}
    treated = 1.0 * (unit < case) * (t >= times // 2)
    return treated, {"kind": "cluster", "by": unit}, {"absorb": [unit, t]}


@pytest.mark.parametrize("times", [6, 120])
@pytest.mark.parametrize("case", [2, 3, "large cluster", "HC1", "HC3"])
def test_intervals_cover_where_few_clusters_or_rows_bear_on_them(case, times):
    x, errors, keys = few(case, times)
    Y = np.random.default_rng(0).normal(size=(len(x), 400))
    fit = fr.fit(x, Y, **keys).robust(x, Y, **errors, **keys)
    low, high = fit.conf_int()[1].T
    covered = (low < 0) & (high > 0)
    assert 0.91 < covered.mean() < 0.999
    assert_array_equal(covered, fit.pvalues[1] > 0.05)
    assert_allclose(fit.test("x1").pvalue, fit.pvalues[1])
    assert_allclose(fit.f_pvalue, fit.pvalues[1])


def test_errors_and_the_other_coefficients_stay_conventional(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 200))
    data = pd.DataFrame({"x": x, "y": y, "d": 1.0 * (np.arange(200) < 2)})
    fr.fit_formula("y ~ x + d", data, errors="HC1").save(tmp_path / "fit.json")
    fit = fr.load(tmp_path / "fit.json")
    expected = smf.ols("y ~ x + d", data).fit(cov_type="HC1")
    assert_allclose(fit.stderr, expected.bse)
    assert_allclose(fit.pvalues[:2], expected.pvalues[:2])
    assert np.ptp(fit.conf_int()[2]) > 5 * np.ptp(expected.conf_int().loc["d"])
    assert "'d' allow for resting on few rows" in fit.summary()


@pytest.mark.parametrize("options", [{"l2": 1}, {"bounds": (0, 1)}, {"sum_to": 1}, {}])
def test_intervals_that_are_nan_say_why(options):
    X = np.random.default_rng(0).normal(size=(9 if options else 3, 3))
    fit = fr.fit(X[:, 1:], X[:, 0], **options)
    fit.summary(), fit.to_frame()  # which do not warn
    with pytest.warns(fr.AccuracyWarning, match="do not hold|no residual degrees"):
        assert np.isnan(fit.conf_int()).all()


def test_the_cures_for_effects_work():
    x, y = np.random.default_rng(0).normal(size=(2, 200))
    data = pd.DataFrame({"x": x, "y": y, "g": np.arange(200) % 20})
    with pytest.raises(fr.UnavailableError, match="use the fit with classical errors"):
        fr.fit_formula("y ~ x | g", data, by="g").predict_interval(data)
    assert np.isfinite(fr.fit_formula("y ~ x | g", data).predict_interval(data)).all()
    with pytest.warns(fr.CollinearityWarning):
        fit = fr.fit_formula("y ~ x + a | g", data.assign(a=data.g**2))
    with pytest.warns(fr.CollinearityWarning, match="redundant or absorbed"):
        fit.predict(data.assign(a=0.5))


@pytest.mark.parametrize("targets", [(), (2,)])
def test_exact_fits_in_a_table(targets):
    X = np.column_stack([np.random.default_rng(0).normal(size=240), np.arange(240) % 2])
    y = np.multiply.outer(np.sin(1 + X[:, 1]), np.ones(targets))
    for table in (fr.fit_groups(X, y, np.arange(240) // 40), fr.fit_rolling(X, y, 40)):
        with pytest.warns(fr.AccuracyWarning, match="exact"):
            pvalues = table.pvalues[-6:]
        assert np.isnan(pvalues[:, 1]).all()
        assert (pvalues[:, [0, 2]] < 1e-12).all()
