"""What rows with unseen levels predict where factors are nested, or the panel is in parts."""

import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg as fr

pytestmark = pytest.mark.filterwarnings("error")


def fit_quietly(formula, data, **options):
    if "C(" not in formula:
        return fr.fit_formula(formula, data, **options)
    with pytest.warns(fr.CollinearityWarning):
        return fr.fit_formula(formula, data, **options)


def staff():
    """Workers in firms in regions, with unequal rows and weights."""
    rng = np.random.default_rng(0)
    w = rng.permutation(np.repeat(np.arange(12), rng.integers(3, 9, 12)))
    data = pd.DataFrame({"w": w, "f": w // 3, "r": w // 6, "x": rng.normal(size=len(w))})
    data["own"] = 10 * rng.normal(size=12)[w] + 100 * data["f"]
    return data.assign(y=data["x"] + data["own"], size=rng.uniform(1, 3, len(w)))


def mean_of(rows):
    return np.average(rows["own"], weights=rows["size"])


@pytest.mark.parametrize(
    "terms", ["| w + f", "| f + w", "+ C(w) + C(f)", "+ C(f) + C(w)", "+ C(w) | f", "+ C(f) | w"]
)
def test_an_unseen_level_is_averaged_over_those_that_go_with_the_row(terms):
    data = staff()
    fit = fit_quietly(f"y ~ x {terms}", data, weights="size")
    new = pd.DataFrame({"x": 0.0, "w": [99, 99, 4, 99, 4], "f": [2, 0, 99, 99, 1]})
    groups = [data.query(query) for query in ("f == 2", "f == 0", "w == 4", "w >= 0", "w == 4")]
    for model in (fit, pickle.loads(pickle.dumps(fit))):
        assert_allclose(model.predict(new, unseen="average"), list(map(mean_of, groups)))


@pytest.mark.parametrize("sets", list(permutations("wfr")))
def test_three_nested_sets_in_any_order(sets, tmp_path):
    data = staff()
    fr.fit_formula(f"y ~ x | {' + '.join(sets)}", data, weights="size").save(tmp_path / "fit")
    new = {"x": [0] * 4, "w": [99, 99, 4, 99], "f": [2, 99, 99, 3], "r": [1, 1, 99, 99]}
    expected = [mean_of(data.query(query)) for query in ("f == 2", "r == 1", "w == 4", "f == 3")]
    assert_allclose(fr.load(tmp_path / "fit").predict(new, unseen="average"), expected)


def test_a_category_that_is_nested_by_a_product():
    data = staff().assign(size=1)
    fit = fit_quietly("y ~ x + C(f) + C(f):C(w)", data)
    found = fit.predict({"x": 0, "w": 99, "f": 2}, unseen="average")
    assert_allclose(found, mean_of(data.query("f == 2")))


@pytest.mark.parametrize("sets", list(permutations(["a", "b", "a:b"])))
def test_an_empty_cell_gets_the_additive_fit(sets):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"a": rng.integers(4, size=200), "b": rng.integers(3, size=200)})
    data = data.query("a != 2 or b != 1").copy()
    data["x"] = rng.normal(size=len(data))
    data["own"] = rng.normal(size=(4, 3))[data["a"], data["b"]]
    data["y"] = data["x"] + data["own"]
    fit = fr.fit_formula(f"y ~ x | {' + '.join(sets)}", data)
    columns = np.hstack([np.eye(4)[data["a"]], np.eye(3)[data["b"]]])
    additive = np.linalg.lstsq(columns, data["own"], rcond=None)[0]
    found = fit.predict({"x": 0, "a": 2, "b": 1}, unseen="average")
    assert_allclose(found, additive[2] + additive[4 + 1])


def test_crossed_sets_keep_the_plain_average():
    data = staff().assign(t=lambda rows: np.arange(len(rows)) % 4)
    fit = fr.fit_formula("y ~ x | w + t + f", data, weights="size")
    found = fit.predict({"x": 0, "w": 99, "f": 99, "t": 3}, unseen="average")
    assert_allclose(found, mean_of(data))


def test_levels_that_never_met_predict_nan_beside_an_unseen_one():
    data = staff().assign(t=lambda rows: np.arange(len(rows)) % 4)
    fit = fr.fit_formula("y ~ x | w + f + t", data)
    new = {"x": [0, 0, 0], "w": [4, 4, 4], "f": [1, 3, 3], "t": [99, 99, 0]}
    with pytest.warns(fr.CollinearityWarning, match="unconnected"):
        found = fit.predict(new, unseen="average")
    assert_allclose(found, [mean_of(data.query("w == 4")), np.nan, np.nan])


def test_an_unseen_cohort_is_found_from_no_age_and_year():
    age, year = np.indices((6, 5)).reshape(2, -1).repeat(2, axis=1)
    rng = np.random.default_rng(0)
    data = {"age": age, "year": year, "born": year - age}
    data |= {"x": rng.normal(size=60), "y": rng.normal(size=60)}
    fit = fr.fit_formula("y ~ x | age + year + born", data)
    with pytest.warns(fr.CollinearityWarning, match="does not determine"):
        found = fit.predict({"x": 0, "age": 0, "year": 9, "born": 4}, unseen="average")
    assert np.isnan(found).all()


def test_a_value_that_no_level_had_of_an_absorbed_feature_is_reported():
    data = staff()
    with pytest.warns(fr.CollinearityWarning):
        fit = fr.fit_formula("y ~ x + f | w", data, weights="size")
    found = fit.predict({"x": 0, "f": 3, "w": 99}, unseen="average")
    assert_allclose(found, mean_of(data.query("f == 3")))
    with pytest.warns(fr.CollinearityWarning, match="does not determine"):
        fit.predict({"x": 0, "f": 3.5, "w": 99}, unseen="average")
