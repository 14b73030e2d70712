"""Absorbed slopes as a user meets them, against least squares on every explicit column."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastreg as fr

pytestmark = pytest.mark.numpy_route
FILES = Path(__file__).parents[1] / "files"
TRENDS = [fr.Slopes("firm", "t"), "year"]
COLUMNS = ["x", "firm", "t", "year"]


def panel(seed=0, rows=150, firms=12):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(rows, 5)), columns=["x", "t", "u", "z", "y"])
    data["firm"] = rng.integers(firms, size=rows)
    data["year"] = rng.integers(2000, 2006, size=rows)
    data["g"] = rng.choice(["a", "b"], rows)
    data["w"] = rng.uniform(0.5, 2, rows)
    data["x"] += data["z"]
    data["y"] += data["x"] + np.sin(data["firm"]) * data["t"] + data["firm"] / 3
    return data


def explicit(data, fitted, sets):
    """x, and each level's dummy with its products. A set is its keys and its variables."""
    blocks = [data[["x"]].to_numpy()]
    for keys, variables in sets:
        levels = fitted[keys].drop_duplicates().to_numpy()
        dummies = (data[keys].to_numpy()[:, None] == levels).all(axis=2)
        blocks += [dummies, *(dummies * (data[[v]] - fitted[v].min()).values for v in variables)]
    return np.hstack(blocks)


def reference(data, new, sets, weights=1.0):
    """The slope of x, and the new rows' predictions: NaN where they are not determined."""
    roots = np.sqrt(np.broadcast_to(weights, len(data)))
    A, B = explicit(data, data, sets) * roots[:, None], explicit(new, data, sets)
    inverse = np.linalg.pinv(A, 1e-11)
    theta = inverse @ (data["y"].to_numpy() * roots)
    determined = np.abs(B @ inverse @ A - B).max(axis=1) < 1e-7
    return theta[0], np.where(determined, B @ theta, np.nan)


MODELS = {
    "firm[t]": [(["firm"], ["t"])],
    "firm[t] + year": [(["firm"], ["t"]), (["year"], [])],
    "year + firm[t, u]": [(["firm"], ["t", "u"]), (["year"], [])],
    "firm[year] + year": [(["firm"], ["year"]), (["year"], [])],
    "firm:g[t]": [(["firm", "g"], ["t"])],
    "(firm + year)[t]": [(["firm"], ["t"]), (["year"], ["t"])],
    "firm + firm[t] + firm[u, t] + g[u]": [(["firm"], ["t", "u"]), (["g"], ["u"])],
}


@pytest.mark.filterwarnings("ignore::fastreg.CollinearityWarning")
@pytest.mark.parametrize("effects", MODELS)
@pytest.mark.parametrize(("seed", "firms"), [(0, 8), (1, 35)])
def test_formulas_fit_predict_and_serve_as_explicit_columns(effects, seed, firms, tmp_path):
    data = panel(seed, firms=firms)
    new = data.assign(t=data["t"][::-1].values, year=data["year"][::-1].values)
    new = pd.concat([new, data], ignore_index=True)
    fit = fr.fit_formula(f"y ~ x | {effects}", data, weights="w")
    slope, expected = reference(data, new, MODELS[effects], data["w"])
    assert_allclose(fit.coef, [slope], 1e-9)
    assert_allclose(fit.predict(new), expected, 1e-7, 1e-7)
    assert_allclose(fit.residuals(data), data["y"] - expected[len(data) :], atol=1e-8)
    served = [fit.predict(row)[0] for row in new[:25].to_dict("records")]
    assert_allclose(served, expected[:25], 1e-7, 1e-7)
    fit.save(tmp_path / "fit.json")
    for copy in (fr.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert_array_equal(copy.predict(new), fit.predict(new))
        assert_allclose(copy.robust(data, None, "HC1").stderr, fit.robust(data, None, "HC1").stderr)


def test_every_way_to_give_them_agrees():
    data = panel()
    expected = fr.fit_formula("y ~ x | firm[t] + year", data)
    odd = data.rename(columns={"firm": "the firm", "t": "t, [s]"})
    as_data = [fr.Slopes(data["firm"].values, data["t"].values), data["year"].values]
    fits = [
        fr.fit(data[COLUMNS], data["y"], absorb=TRENDS),
        fr.fit(data[COLUMNS], data["y"], absorb=["firm", fr.Slopes("firm", ["t"]), "year"]),
        fr.normal_equation(data["x"].values, data["y"].values, absorb=as_data),
        fr.fit_formula("y ~ . | `the firm`[`t, [s]`] + year", odd.drop(columns=list("uzgw"))),
    ]
    for fit in fits:
        assert_allclose(fit.theta, expected.theta, 1e-11)
    assert_allclose(fits[2].predict(data["x"].values, absorb=as_data), expected.predict(data))
    assert_allclose(fits[0].predict(data, absorb=["year", "firm"]), expected.predict(data))
    assert_allclose(fits[0].score(data, data["y"]), expected.r2)
    assert "Absorbed firm: 12 levels, with slopes on t" in str(expected.summary())


def test_instruments_agree_with_explicit_columns():
    data = panel()
    expected = fr.fit_formula("y ~ C(firm) * t + C(year) + [x ~ z]", data)
    for fit in (
        fr.fit_formula("y ~ [x ~ z] | firm[t] + year", data),
        fr.fit_iv(data[[*COLUMNS, "z"]], data["y"], "x", "z", absorb=TRENDS),
    ):
        assert_allclose(fit.predict(data.drop(columns="z")), expected.predict(data), 1e-9)
        assert_allclose(fit.stderr[1], expected.stderr[expected.names.index("x")], 1e-9)


@pytest.mark.parametrize("intercept", [True, False])
def test_effects_are_in_the_columns_own_units(intercept):
    data = panel().assign(t=lambda data: 2000 + 10 * data["t"])
    fit = fr.fit(data[COLUMNS], data["y"], absorb=TRENDS, intercept=intercept)
    firms, years = fit.effects.values()
    by_hand = [
        fit.intercept + fit.coef[0] * x + firms[firm] + firms.slopes["t"][firm] * t + years[year]
        for x, firm, t, year in data[COLUMNS].itertuples(index=False)
    ]
    assert_allclose(by_hand, fit.predict(data), atol=1e-9)
    assert list(firms.to_frame()) == ["firm", "effect", "slope[t]"] and not years.slopes
    assert_array_equal(firms.to_frame()["slope[t]"], firms.slopes["t"].estimates)


def test_predictions_keep_their_digits_far_from_zero():
    near = panel().assign(t=lambda data: np.round(20 * data["t"]))
    far = near.assign(t=near["t"] + 2.0**42)
    fits = [fr.fit_formula("y ~ x | firm[t] + year", data) for data in (near, far)]
    expected = fits[0].predict(near.assign(t=near["t"] + 7))
    later = far.assign(t=far["t"] + 7)
    assert_allclose(fits[1].predict(later), expected, atol=1e-11)
    assert_allclose(fits[1].predict(later[:3].to_dict("records")), expected[:3], atol=1e-11)


def test_a_new_time_for_a_unit_with_one_row_is_nan():
    data = panel()
    data.loc[0, "firm"] = 99
    fit = fr.fit_formula("y ~ x | firm[t]", data)
    later = data[:2].assign(t=5.0)
    assert_allclose(fit.predict(data[:1]), data["y"][:1])
    with pytest.warns(fr.CollinearityWarning, match="does not determine 1 of these rows"):
        assert_array_equal(np.isnan(fit.predict(later)), [True, False])
    with pytest.warns(fr.CollinearityWarning, match="score is NaN"):
        assert np.isnan(fit.score(later))


def test_an_unseen_level_gets_the_average_line():
    data = panel()
    fit = fr.fit_formula("y ~ x | firm[t] + year", data, weights="w")
    row = {"x": 1.0, "t": 3.0, "year": 2002, "firm": 99}
    shares = data.groupby("firm")["w"].sum()
    each = [fit.predict(row | {"firm": firm})[0] for firm in shares.index]
    assert_allclose(fit.predict(row, "average"), np.average(each, weights=shares))
    assert np.isnan(fit.predict(row, "nan"))
    with pytest.raises(ValueError, match="unseen level 99"):
        fit.predict(row)


def test_rows_that_lack_a_variable_are_dropped_or_refused():
    data = panel()
    gaps = data.assign(t=data["t"].astype("Float64").mask(data.index == 4))
    formula = "y ~ center(x) | firm[t] + year"
    with pytest.raises(ValueError, match="'t' has a missing value in row 4"):
        fr.fit_formula(formula, gaps)
    fit = fr.fit_formula(formula, gaps, missing="drop", by="firm")
    expected = fr.fit_formula(formula, data.drop(index=4), by="firm")
    assert_allclose([fit.theta, fit.stderr], [expected.theta, expected.stderr], 1e-9)
    assert_allclose(fit.score(gaps), expected.r2)
    assert_array_equal(np.isnan(fit.predict(gaps)), data.index == 4)
    with pytest.raises(ValueError, match="'t' has a missing value in row 4"):
        expected.predict(gaps)


@pytest.mark.parametrize(
    ("t", "error", "message"),
    [
        (np.inf, ValueError, "'t' has an infinite value in row 0"),
        ("2020", TypeError, "'t' must hold numbers"),
        (pd.Timestamp("2020"), TypeError, "'t' must hold numbers"),
    ],
)
def test_variables_are_finite_numbers(t, error, message):
    data = panel()
    with pytest.raises(error, match=message):
        fr.fit_formula("y ~ x | firm[t]", data.assign(t=t), missing="drop")
    with pytest.raises(error, match=message):
        fr.fit_formula("y ~ x | firm[t]", data, missing="drop").predict(data.assign(t=t))


def test_variables_given_as_data_are_not_looked_up_by_name():
    data = panel()
    fit = fr.fit(data[["x", "firm"]], data["y"], absorb=fr.Slopes("firm", data["t"] ** 2))
    with pytest.raises(ValueError, match="were given as data"):
        fit.predict(data)


def test_a_feature_that_has_slopes_by_level_is_absorbed():
    with pytest.warns(fr.CollinearityWarning):
        fit = fr.fit_formula("y ~ x + t | firm[t]", panel())
    assert_allclose(fit.coef, [*fr.fit_formula("y ~ x | firm[t]", panel()).coef, 0])


@pytest.mark.parametrize("effects", ["firm[t]", "firm[t] + year"])
def test_a_base_level_that_slopes_span_is_left_out(effects):
    fit = fr.fit_formula(f"y ~ x + C(g):t + C(g):u | {effects}", panel())
    assert [name for name in fit.names if name.endswith(":t")] == ["C(g)[T.b]:t"]
    assert len(fit.coef) == 4 and np.isfinite(fit.stderr).all()


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("x | firm[[t]]", "without their levels' intercepts"),
        ("x | firm[log(t)]", "Compute any other column first"),
        ("x | firm[t + u]", "with commas between"),
        ("x | firm[]", "keys and then columns"),
        ("x | firm[t][u]", "keys and then columns"),
        ("x | firm[yaer]", "The closest to 'yaer' is 'year'"),
        ("x + firm[t]", "follow a bar"),
        ("[t ~ z] | firm[t]", "it is endogenous"),
    ],
)
def test_mistakes_in_formulas(right, message):
    with pytest.raises(ValueError, match=message):
        fr.fit_formula(f"y ~ {right}", panel())


def test_what_takes_no_slopes_says_so():
    data = panel()
    X, y, slopes = data[["x"]], data["y"] > 2, fr.Slopes(data["firm"], data["t"])
    for call in (
        lambda: fr.fit(X, y, absorb=slopes, loss="poisson"),
        lambda: fr.fit(sparse.csr_array(X), y, absorb=slopes),
        lambda: fr.Accumulator(absorb=fr.Slopes("firm", "t")),
        lambda: fr.Accumulator().update(X, y, absorb=[slopes]),
    ):
        with pytest.raises(ValueError, match=r"not (take|support) fr\.Slopes"):
            call()
    with pytest.raises(fr.UnavailableError, match=r"in place of absorbing key\[t\]"):
        fr.fit_formula("y ~ x | firm[t]", data).predict_interval(data)


def fit_on_file():
    rows = np.arange(61)
    data = {"x": np.sin(rows**2), "firm": rows // 6, "year": 2000 + rows % 6}
    data["y"] = data["x"] + np.cos(data["firm"]) * (rows % 6) + np.sin(rows**3)
    return data, fr.fit_formula("y ~ x | firm[year] + year", data, by="firm")


def test_a_version_4_file_opens():
    data, fresh = fit_on_file()
    saved = fr.load(FILES / "v4-slopes.json")
    assert_allclose([saved.theta, saved.pvalues], [fresh.theta, fresh.pvalues], 1e-7)
    assert_allclose(saved.predict(data), fresh.predict(data), atol=1e-9)
    assert np.isnan(saved.effects["firm"].slopes["year"][10])


def test_a_file_lacks_the_features_of_rows_that_their_level_fits_exactly(tmp_path):
    data = panel()
    data.loc[:1, "firm"] = 99
    fr.fit_formula("y ~ x | firm[t]", data).save(tmp_path / "fit.json")
    arrays = json.loads((tmp_path / "fit.json").read_text())["content"]["arrays"]
    values = arrays["feature_effects"]["values"]
    assert [place for place, value in enumerate(values) if value == "nan"] == [12, 25]
