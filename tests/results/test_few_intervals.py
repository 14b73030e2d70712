"""The intervals of a few rows take a short cut, which must agree with the general way."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg as fr

pytestmark = pytest.mark.numpy_route

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(rng.normal(size=(120, 4)), columns=list("abzy")).assign(
    w=rng.uniform(1, 3, 120), town=rng.choice(list("pqrs"), 120), shop=np.arange(120) // 6
)
FRAME = FRAME.assign(c=FRAME.a + FRAME.b, e=FRAME.z + FRAME.b**2, time=1.7e9 + FRAME.a)
X = FRAME[["a", "b", "z"]].to_numpy()
Y = FRAME[["y", "e"]].to_numpy()


def outcome(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = call()
        except (ValueError, TypeError, fr.UnavailableError) as error:
            return np.nan, [type(error)]
    return result, [str(warning.message) for warning in caught]


def assert_same(fit, quick, general, **options):
    found, said = outcome(lambda: fit.predict_interval(quick, **options))
    expected, should_say = outcome(lambda: fit.predict_interval(general, **options))
    assert said == should_say
    assert np.shape(found) == np.shape(expected)
    assert_allclose(found, expected, rtol=1e-10)


OPTIONS = [{}, {"kind": "mean", "level": 0.5}, {"weights": 4}, {"weights": -1.0}, {"level": 1}]


@pytest.mark.filterwarnings("ignore::fastreg.CollinearityWarning")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ a + b", {}),
        ("y ~ 0 + a + town", {"missing": "drop"}),
        ("y ~ a * town + bs(b, df=4)", {"errors": "HC3"}),
        ("y ~ a + C(shop)", {"by": "shop"}),
        ("y ~ a + b + c", {}),
        ("y ~ time + I(time**2)", {}),
        ("y ~ a + town", {"weights": "w"}),
        ("y ~ a + town | shop", {"weights": "w"}),
        ("y ~ 0 + a | shop", {}),
        ("y ~ a | shop", {"by": "shop"}),
        ("y ~ a | shop + town", {}),
        ("y ~ a + [e ~ z]", {}),
    ],
)
def test_a_dict_gets_what_a_frame_gets(formula, options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fit = fr.fit_formula(formula, FRAME, **options)
    rows = FRAME.drop(columns="w")[:3].to_dict("records")
    for given in OPTIONS:
        assert_same(fit, rows, pd.DataFrame(rows), **given)
    for change in [{}, {"w": 9.0}, {"a": np.nan}, {"c": 5.0}, {"town": "new"}, {"shop": 99}]:
        assert_same(fit, rows[0] | change, pd.DataFrame([rows[0] | change]))


@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"expand": fr.Polynomial(2)}])
@pytest.mark.parametrize("y", [Y, Y[:, 0]], ids=["two targets", "one"])
def test_an_array_gets_what_lists_get(options, y):
    fit = fr.fit(X, y, **options)
    for given in OPTIONS:
        assert_same(fit, X[:1], X[:1].tolist(), **given)
    for rows in [X[:5], X[:1].astype("f4"), X[:1] * np.inf, X[:1] * 1e200, X[:1, :2]]:
        assert_same(fit.robust(X, y), rows, rows.tolist())


def test_ordinary_rows_are_not_read_the_general_way(monkeypatch):
    plain, panel = fr.fit(X, Y), fr.fit_formula("y ~ a * town | shop", FRAME)
    monkeypatch.delattr("fastreg._results.fit._weighted_rows")
    assert plain.predict_interval(X[:1]).shape == (1, 2, 2)
    assert panel.predict_interval({"a": 1, "town": "q", "shop": 3}).shape == (1, 2)
