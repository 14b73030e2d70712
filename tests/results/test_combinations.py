"""Sums, differences and averages of coefficients."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastreg as fr

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(3, 1, (240, 3)), columns=list("abc"))
y = X @ [1, 0.9, 0] + rng.normal(size=240)
firm = np.arange(240) // 8
TREATED = pd.DataFrame({f"t{t}": (firm < 3) & (np.arange(240) % 8 == t) for t in range(4, 8)})


def figures(found):
    return [found.estimate, found.stderr, found.pvalue, *found.conf_int(0.9).T]


def assert_own_rows(fit):
    for j, name in enumerate(fit.names):
        row = [fit.theta[j], fit.stderr[j], fit.pvalues[j], *fit.conf_int(0.9)[j].T]
        assert_allclose(figures(fit.combine({name: 1})), row, rtol=1e-9)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(-4, 4), min_size=4, max_size=4).filter(any),
    st.sampled_from(["nonrobust", "HC1", "cluster"]),
)
def test_as_statsmodels(weights, kind):
    fit, options = fr.fit(X, y), {}
    if kind == "cluster":
        options = {"cov_kwds": {"groups": firm}, "use_t": True}
    if kind != "nonrobust":
        fit = fit.robust(X, y, kind, by=firm if options else None)
    right = sm.OLS(y, sm.add_constant(X)).fit(cov_type=kind, **options).t_test(weights)
    row = [right.effect.item(), right.sd.item(), right.pvalue.item(), *right.conf_int(0.1)[0]]
    named = dict(zip(fit.names, weights, strict=True))
    for given_as in (weights, named, pd.Series(named)[::-1]):
        assert_allclose(figures(fit.combine(given_as)), row, rtol=1e-7)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        (np.column_stack([y, y**2]), {}),
        (y, {"absorb": firm}),
        (y > 6, {"loss": "logistic"}),
        (y, {"loss": "huber"}),
        (y, {"loss": fr.Quantile([0.3, 0.6])}),
    ],
)
def test_one_name_gives_its_own_row(target, options, tmp_path):
    fr.fit(X, target, **options).save(tmp_path / "fit.json")
    fit = fr.load(tmp_path / "fit.json")
    assert_own_rows(fit)
    found = pickle.loads(pickle.dumps(fit.combine({"a": 1, "b": -0.5})))
    assert_allclose(found.pvalue, fit.test([0, 1, -0.5, 0]).pvalue)
    assert repr(found).startswith("Combination a - 0.5 * b\n")
    assert repr(found).count("95% interval") == np.size(found.estimate)


def test_an_average_is_no_surer_than_parts_on_few_clusters():
    data = X.join(TREATED)
    fit = fr.fit(data, y).robust(data, y, "cluster", by=firm)
    assert_own_rows(fit)
    reaches = np.ptp(fit.conf_int(), axis=1) / fit.stderr
    average = fit.combine(dict.fromkeys(TREATED, 0.25))
    assert np.ptp(average.conf_int()) / average.stderr >= reaches[4:].min() > 2 * reaches[1]
    assert_allclose(fit.test([0] * 4 + [3] * 4).pvalue, average.pvalue)
    barely = fit.combine({"a": 1, "t4": 1e-4})
    assert_allclose(np.ptp(barely.conf_int()) / barely.stderr, reaches[1], rtol=1e-4)


def test_redundant_features():
    with pytest.warns(fr.CollinearityWarning):
        fit = fr.fit(X.assign(again=X["a"]), y)
    right = fr.fit(X, y).combine({"a": 1})
    assert_allclose(figures(fit.combine({"a": 1, "again": 1})), figures(right))
    with pytest.warns(fr.CollinearityWarning, match="does not determine this combination"):
        assert np.isnan(figures(fit.combine({"a": 1, "again": -1}))).all()


def test_an_estimate_without_an_error():
    data = X.assign(one=firm == 0)
    with pytest.warns(fr.AccuracyWarning):
        collapsed = fr.fit(data, y).robust(data, y, "cluster", by=firm)
    for fit, cause in (collapsed, "one cluster"), (fr.fit(data, y, l2=1), "a penalty"):
        with pytest.warns(fr.AccuracyWarning, match=cause):
            found = fit.combine({"one": 1, "a": 1})
        assert_allclose(figures(found), [fit.theta[[1, 4]].sum()] + [np.nan] * 4)


def test_a_prediction_far_from_the_origin():
    far = X + 1e9
    fit = fr.fit(far, y)
    found = fit.combine([1, *far.iloc[0]])
    assert_allclose(found.conf_int(), fit.predict_interval(far[:1], kind="mean")[0], rtol=1e-10)


def test_categories():
    data = X.assign(town=np.array(list("ABC"))[firm % 3], y=y)
    plain = fr.fit(data[["a", "town"]], y, expand=fr.OneHot("town"))
    assert_allclose(plain.combine({"town": 0.5}).estimate, plain.theta[2:].mean())
    formula = fr.fit_formula("y ~ a * C(town)", data)
    for name in ("C(town)[T.A]", "C(town)[A]", "a:C(town)[T.A]"):
        with pytest.raises(ValueError, match="is a base level"):
            formula.combine({name: 1})
    with pytest.raises(ValueError, match="is a base level"):
        plain.combine({"town=B": 1, "town=A": -1})
    with pytest.raises(ValueError, match=r"closest to .* is 'C\(town\)\[T.B\]'"):
        formula.combine({"C(town)[B]": 1})


@pytest.mark.parametrize(
    ("weights", "error", "message"),
    [
        ({}, ValueError, "is empty"),
        ({"a": 0}, ValueError, "is empty"),
        ({"a": [1, 2]}, ValueError, "one number"),
        ({"a": np.nan}, ValueError, "weight of 'a'"),
        ([1, -1], ValueError, "each of the 4"),
        ("a - b", TypeError, "takes a dict"),
        (["a", "b"], TypeError, "takes a dict"),
    ],
)
def test_refusals(weights, error, message):
    with pytest.raises(error, match=message):
        fr.fit(X, y).combine(weights)


def test_a_joint_test_says_what_it_is():
    fit = fr.fit(X, y)
    assert "joint test" in repr(fit.test({"a": 1, "b": -1}))
    assert "combine" not in repr(fit.test({"a": 1}))
