"""Predictions from raw rows: dicts, unseen levels, and saved models in a bare process."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastreg as fr
import fastreg.plot
from tests.problems import close, noting_warnings, problem, run_python, some_weights

FORMULAS = [
    "np.log(price) ~ np.log(size) * wet + C(zipcode) + bs(year, df=5)",
    "price ~ size * town + I(year // 10) + I(year % 7) + I(size ** 0.3)",
    "price ~ 0 + town:C(zipcode) + I(size > 900) + I(town == 'b'):size",
    "price + size ~ poly(year, 3) + scale(wet) + town",
    "price ~ sqrt(size) | town + zipcode",
    "price ~ size | town:zipcode",
    "price ~ wet + [log(size) ~ rooms] | town",
]


def houses(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "rooms": rng.integers(1, 7, rows),
            "wet": rng.integers(0, 2, rows),
            "year": rng.integers(1900, 2020, rows),
            "town": rng.choice(list("abc"), rows, p=[0.2, 0.3, 0.5]),
            "zipcode": rng.integers(98001, 98006, rows),
            "w": rng.uniform(0.5, 2, rows),
        }
    )
    data["size"] = 300 * data.rooms + rng.uniform(0, 400, rows)
    level = data.town.map({"a": 1.0, "b": 2.0, "c": 4.0}) + data.zipcode % 5
    return data.assign(price=level * data["size"] * rng.lognormal(0, 0.2, rows))


@pytest.mark.both_routes
@pytest.mark.parametrize("formula", FORMULAS)
def test_dicts_predict_as_a_frame_does(formula):
    data = houses()
    fit = fr.fit_formula(formula, data)
    right = fit.predict(data)
    rows = data.to_dict("records")
    assert_allclose(fit.predict(rows), right, rtol=1e-12)
    assert_allclose(fit.predict(rows[:5]), right[:5], rtol=1e-10)
    assert_allclose(fit.predict(data.to_dict("list")), right, rtol=1e-12)
    assert_allclose(np.concatenate([fit.predict(row) for row in rows[:40]]), right[:40], rtol=1e-10)
    numpy_values = {name: column.to_numpy()[0] for name, column in data.items()}
    assert_allclose(fit.predict(numpy_values), right[:1], rtol=1e-10)


def test_a_dict_predicts_as_statsmodels_does():
    data = houses()
    row = {"size": 1234, "wet": 1, "zipcode": 98003, "year": 1977.5, "note": ["anything"]}
    right = smf.ols(FORMULAS[0], data).fit().predict(pd.DataFrame([row]))
    assert_allclose(fr.fit_formula(FORMULAS[0], data).predict(row), right, rtol=1e-12)


def outcome(fit, rows, **options):
    try:
        return fit.predict(rows, **options)
    except (TypeError, ValueError) as error:
        return str(error)


ODD = [None, np.nan, np.inf, -1, 0, 1.0, True, 98002.0, "b", "98002", 1e300, np.float32(2), [1, 2]]


@settings(max_examples=120)
@given(
    st.sampled_from(FORMULAS),
    st.sampled_from(["size", "wet", "year", "town", "zipcode"]),
    st.sampled_from(ODD),
    st.sampled_from(["raise", "nan", "average"]),
)
def test_the_short_cut_agrees_with_the_general_way(formula, name, value, unseen):
    data = houses(150)
    fit = fr.fit_formula(formula, data)
    row = data.iloc[0].to_dict() | {name: value}
    found = outcome(fit, row, unseen=unseen)
    right = outcome(fit, [row] * 50, unseen=unseen)
    if isinstance(right, str):
        assert found == right
    else:
        assert_allclose(found, right[:1], rtol=1e-9)


def test_a_dict_that_lacks_a_column_or_has_none_to_use():
    data = houses()
    with pytest.raises(ValueError, match=r"lacks the columns 'size'.*'Size'"):
        fr.fit_formula("price ~ size", data).predict({"Size": 3})
    mean = fr.fit_formula("price ~ 1", data)
    assert_allclose(mean.predict({"size": [1, 2, 3]}), [data.price.mean()] * 3)


def averaged(fit, row, name, shares):
    return sum(share * fit.predict(row | {name: level}) for level, share in shares.items())


@pytest.mark.parametrize("formula", ["price ~ size * town", "price ~ size | town", FORMULAS[3]])
@pytest.mark.parametrize("weights", [None, "w"])
def test_an_unseen_level(formula, weights):
    data = houses()
    fit = fr.fit_formula(formula, data, weights=weights)
    new = data[:6].assign(town=["a", "new", "b", "c", "other", "a"])
    unseen_ones = np.array([0, 1, 0, 0, 1, 0], bool)
    with pytest.raises(ValueError, match=r"unseen level 'new' in row 1.*unseen="):
        fit.predict(new)
    for frame in (new, pl.DataFrame(new.to_dict("list")), new.to_dict("records")):
        found = fit.predict(frame, unseen="nan")
        assert np.isnan(found[unseen_ones]).all()
        assert_allclose(found[~unseen_ones], fit.predict(new[~unseen_ones]))
    totals = data.groupby("town").w.agg("sum" if weights else "count")
    row = new.iloc[1].to_dict()
    right = averaged(fit, row, "town", totals / totals.sum())
    assert_allclose(fit.predict(new, unseen="average")[1:2], right)
    assert_allclose(fit.predict(row, "average"), right)


@pytest.mark.parametrize("base", [True, False])
def test_unseen_levels_of_one_hot(base):
    data = houses()
    X = data[["size", "town"]]
    fit = fr.fit(X, data.price, expand=fr.OneHot("town", base=base), intercept=base)
    row = {"size": 1000.0, "town": "new"}
    right = averaged(fit, row, "town", data.town.value_counts(normalize=True))
    assert_allclose(fit.predict(row, unseen="average"), right)


def test_unseen_hides_no_other_fault():
    data = houses()
    fit = fr.fit_formula("price ~ log(size) + town", data)
    with pytest.raises(ValueError, match="missing value"):
        fit.predict({"size": 10, "town": None}, unseen="nan")
    with pytest.raises(ValueError, match="not a finite real number"):
        fit.predict({"size": -1, "town": "new"}, unseen="average")
    with pytest.raises(ValueError, match="unseen must be one of"):
        fit.predict(data, unseen="zero")
    lenient = fr.fit_formula("price ~ log(size) + town", data, missing="drop")
    rows = [{"size": None, "town": "new"}, {"size": 5, "town": "new"}, {"size": 5}]
    assert_array_equal(np.isnan(lenient.predict(rows, unseen="average")), [True, False, True])


def test_a_formulas_frame_has_its_target_and_weights():
    data = houses()
    fit = fr.fit_formula("np.log(price) ~ size + town", data, weights="w")
    right = smf.wls("np.log(price) ~ size + town", data, weights=data.w)
    assert_allclose(fit.residuals(data), right.fit().resid, atol=1e-10)
    assert_allclose(fit.score(data), right.fit().rsquared)
    found = dict(zip(fit.names, fit.robust(data, kind="HC1").stderr, strict=True))
    assert_allclose(found["size"], right.fit(cov_type="HC1").bse["size"])
    assert_allclose(fit.influence(data).leverage.sum(), 4)
    assert fastreg.plot.residuals(fit, data).collections
    assert fastreg.plot.influence(fit, data).collections
    with pytest.raises(TypeError, match="y is needed"):
        fr.fit(data[["size"]], data.price).residuals(data)


def test_combined_effects_are_found_again():
    data = houses()
    fit = fr.fit_formula("price ~ size | town:zipcode", data)
    right = smf.ols("price ~ size + town:C(zipcode)", data)
    assert_allclose(fit.predict(data), right.fit().fittedvalues)
    assert_allclose(fit.robust(data).stderr[1], right.fit(cov_type="HC3").bse["size"])


@pytest.mark.parametrize("name", ["zipcode", "C(zipcode)", "bs(year,df=5)", "wet:np.log(size)"])
def test_a_term_of_a_formula_is_tested_whole(name):
    data = houses()
    theirs = {"zipcode": "C(zipcode)", "bs(year,df=5)": "bs(year, df=5)"}
    theirs["wet:np.log(size)"] = "np.log(size):wet"
    table = smf.ols(FORMULAS[0], data).fit().wald_test_terms(scalar=True).table
    right = table.loc[theirs.get(name, name)]
    found = fr.fit_formula(FORMULAS[0], data).test(name)
    assert_allclose(found, [right.statistic, right.pvalue, right.df_constraint], rtol=1e-7)


def test_saved_models_predict_in_a_process_without_formulaic(tmp_path):
    data = houses()
    rows = data.drop(columns="price")[:30].to_dict("records")
    rows[1]["town"] = "new"
    right = []
    for number, formula in enumerate(FORMULAS):
        fit = fr.fit_formula(formula, data)
        fit.save(tmp_path / f"{number}.json")
        right.append(fit.predict(rows, unseen="average"))
    out = run_python(f"""
import json, sys
sys.modules.update(formulaic=None, pandas=None, patsy=None)
import fastreg as fr
for number in range({len(FORMULAS)}):
    fit = fr.load({str(tmp_path)!r} + f"/{{number}}.json")
    rows = {rows!r}
    print(json.dumps([*fit.predict(rows[0]).tolist(), *fit.predict(rows[1:], "average").tolist()]))
""")
    for line, predictions in zip(out.splitlines(), right, strict=True):
        assert_allclose(json.loads(line), predictions, rtol=1e-10)


def test_averages_over_a_plain_category_and_one_in_a_product():
    data = houses()
    fit = fr.fit_formula("price + wet ~ size * town + C(zipcode)", data)
    unseen_ones = {"town": "nowhere", "zipcode": -1}
    for names in (["town"], ["zipcode"], ["town", "zipcode"]):
        row = data.iloc[0].to_dict()
        expected = 0.0
        for town, share in data.town.value_counts(normalize=True).items():
            rows = data.assign(size=row["size"], town=town if "town" in names else row["town"])
            rows = rows if "zipcode" in names else rows.assign(zipcode=row["zipcode"])
            expected += share * fit.predict(rows).mean(axis=0)
        new = row | {name: unseen_ones[name] for name in names}
        assert_allclose(fit.predict([row, new], unseen="average")[1], expected, rtol=1e-10)


def test_a_fit_from_arrays_takes_dicts_by_its_own_names():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12, 3))
    y = rng.normal(size=12)
    fit = fr.fit(X, y)
    rows = [{"x3": c, "x1": a, "x2": b} for a, b, c in X]
    assert_allclose(fit.predict(rows[0]), fit.predict(X[:1]))
    assert_allclose(fit.predict_interval(rows), fit.predict_interval(X))
    assert_allclose(fit.residuals(rows, y), fit.residuals(X, y))
    assert_allclose(fit.score(rows, y), fit.r2)
    table = fr.fit_groups(X, y, [0, 1] * 6)
    assert_allclose(table.predict({"firm": 1} | rows[0], "firm"), table.predict(X[:1], [1]))


def test_an_empty_batch_and_a_dict_of_dicts():
    data = houses()
    assert fr.fit_formula("price + size ~ town", data).predict([]).shape == (0, 2)
    with pytest.raises(ValueError, match=r'to_dict\("records"\)'):
        fr.fit_formula("price ~ size", data).predict(data[:2].to_dict())


def test_an_interval_takes_weights_by_name_but_no_counts():
    data = houses()
    fit = fr.fit_formula("price ~ town", data, weights="size")
    named = fit.predict_interval(data, weights="size")
    assert_array_equal(named, fit.predict_interval(data, weights=data["size"]))
    with pytest.raises(TypeError, match="one observation"):
        fit.predict_interval(data[:2], weights=fr.Counts([1, 4]))


def test_keys_in_the_place_of_unseen_are_reported():
    data = houses()
    fit = fr.fit(data[["size"]], data.price, absorb=data.town)
    with pytest.raises(TypeError, match="keys as absorb="):
        fit.predict(data[["size"]], data.town)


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


@pytest.mark.pairwise
@pytest.mark.both_routes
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
        for held in (rows, sparse.csr_array(rows)) if kind != "wide" else ():
            with pytest.warns(fr.CollinearityWarning, match="1 of these rows, from row 1"):
                model.predict(held)
        with pytest.warns(fr.CollinearityWarning, match="intervals are NaN"):
            assert np.isnan(model.predict_interval(rows)).tolist() == [[False] * 2, [True] * 2]


def test_intervals_for_weighted_observations():
    X, y = problem(30, 2)
    weights = some_weights(30) + 0.1
    fit = fr.fit(X, y, weights=weights)
    matrix = sm.add_constant(X)
    forecast = sm.WLS(y, matrix, weights).fit().get_prediction(matrix, weights=weights)
    close(fit.predict_interval(X, weights=weights), forecast.conf_int(obs=True))
    close(fit.predict_interval(X[:1], weights=weights[0]), forecast.conf_int(obs=True)[:1])
    assert fit.predict_interval(X[:1], weights=[0]).tolist() == [[-np.inf, np.inf]]
    for bad in ([-1], [np.nan], -1):
        with pytest.raises(ValueError, match="weights"):
            fit.predict_interval(X[:1], weights=bad)
