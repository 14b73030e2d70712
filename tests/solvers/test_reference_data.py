"""Certified and published values, on the files in FASTREG_REFERENCE_DATA."""

import re

import numpy as np
import pandas as pd
import pytest

import fastreg as fr
from tests import reference
from tests.problems import close

pytestmark = pytest.mark.both_routes

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"] + [
    f"Wampler{i}" for i in range(1, 6)
]


def read_nist(path):
    certified = np.array(re.findall(r"^\s+B\d+\s+(\S+)\s+(\S+)", path.read_text(), re.M), float).T
    table, intercept = np.loadtxt(path, skiprows=60), "NoInt" not in path.name
    expand = fr.Polynomial(certified.shape[1] - intercept) if table.shape[1] == 2 else None
    return table[:, 1:], table[:, 0], {"intercept": intercept, "expand": expand}, certified


@pytest.mark.parametrize("name", NIST)
def test_nist(data, name):
    X, y, options, (theta, stderr) = read_nist(data / "nist" / f"{name}.dat")
    total = fr.Accumulator(precision="extended", **options)
    for rows in np.array_split(np.arange(len(y))[::-1], 7):
        total.update(X[rows], y[rows])
    for fit in (fr.fit(X, y, **options), total.solve()):
        np.testing.assert_allclose(fit.theta, theta, rtol=1e-13)
        np.testing.assert_allclose(fit.stderr[stderr > 0], stderr[stderr > 0], rtol=1e-12)
    stack = fr.fit_stacked([X] * 60, [y] * 60, **options)
    assert np.abs(stack.theta / theta - 1).max() < 1e-9


def test_the_course_exercises(data):
    x, y = np.loadtxt(data / "course/ex1data1.txt", delimiter=",").T
    fit = fr.gradient_descent(x, y, learning_rate=0.01, epochs=1500, tol=0)
    assert fit.cost_history[0] == pytest.approx(32.072733877, abs=1e-9)
    assert fit.theta == pytest.approx([-3.630291439, 1.166362350], abs=1e-9)
    table = np.loadtxt(data / "course/ex1data2.txt", delimiter=",")
    fit = fr.normal_equation(table[:, :2], table[:, 2])
    assert fit.theta == pytest.approx([89597.909543, 139.210674, -8738.019112], abs=1e-6)
    assert fit.predict([[1650, 3]]) == pytest.approx([293081.464335], abs=1e-6)


def test_wine(data):
    X = pd.read_csv(data / "real/winequality-red.csv", sep=";")
    y = X.pop("quality")
    for solver in (fr.fit, fr.gradient_descent):
        close(solver(X, y).predict(X), reference.hypothesis(X, reference.solve(X, y)))


def test_king_county_has_three_redundant_columns(data):
    X = pd.read_csv(data / "real/kc_house_data.csv").drop(columns=["id", "date"])
    y = X.pop("price")
    with pytest.warns(
        fr.CollinearityWarning, match="features 'sqft_living', 'sqft_above', 'sqft_basement' are"
    ):
        close(fr.fit(X, y).predict(X), reference.hypothesis(X, reference.solve(X, y)))


def test_king_county_prices(data):
    sales = pd.read_csv(data / "real/kc_house_data.csv")
    X = sales[
        ["sqft_living", "bedrooms", "bathrooms", "grade", "waterfront", "yr_built", "zipcode"]
    ]
    y = np.log(sales.price)
    fit = fr.fit(X, y, expand=[fr.Polynomial(2, columns="sqft_living"), fr.OneHot("zipcode")])
    j, fits = fit.names.index("waterfront"), [fit, fit.robust(X, y, "HC1"), fit.robust(X, y, "HC3")]
    with pytest.warns(fr.AccuracyWarning, match="errors of 'zipcode=98002'.* and 63 more are NaN"):
        fits.append(fit.robust(X, y, "cluster", by=sales.zipcode))
    assert fit.df_resid == 21536
    assert [fit.r2, fit.sigma, fit.theta[j]] == pytest.approx(
        [0.8648917204, 0.1939351334, 0.6539915015], abs=1e-9
    )
    assert [f.stderr[j] for f in fits] == pytest.approx(
        [0.0158062334, 0.0232929109, 0.0235476766, 0.0564834789], abs=1e-9
    )
    assert fit.predict(X[:1]) == pytest.approx([12.3896915499], abs=1e-8)
    assert fit.predict_interval(X[:1])[0] == pytest.approx([12.0088133982, 12.7705697017], abs=1e-8)


def test_california_as_it_is_read(data):
    X = pd.read_csv(data / "real/housing.csv")
    y, expand = X.pop("median_house_value"), fr.OneHot("ocean_proximity")
    with pytest.raises(TypeError, match=r"'ocean_proximity'.*OneHot"):
        fr.fit(X, y)
    with pytest.raises(ValueError, match=r"'total_bedrooms'.*row 290.*drop"):
        fr.fit(X, y, expand=expand)
    fit, full = (
        fr.fit(X, y, expand=expand, missing="drop"),
        pd.get_dummies(X.dropna(), drop_first=True),
    )
    assert fit.n_samples == 20_640 - 207
    close(fit.theta, reference.solve(full, y[full.index]))
