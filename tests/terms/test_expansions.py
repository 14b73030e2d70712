"""Scaling and expansions."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.preprocessing import PolynomialFeatures

import fastreg as fr
from tests import reference
from tests.problems import close, problem

pytestmark = pytest.mark.both_routes


@pytest.mark.pairwise
@pytest.mark.parametrize("shape", [(2, 1), (33, 7), (1001, 8), (40_001, 21), (50, 700)])
@pytest.mark.parametrize("order", "CF")
def test_scalers_agree_with_numpy(shape, order):
    X = np.asarray(problem(*shape)[0], order=order)
    for method, scale in (("std", X.std(axis=0)), ("range", np.ptp(X, axis=0))):
        scaler = fr.Scaler.fit(X, method)
        close(scaler.mean, X.mean(axis=0), 1e-13)
        close(scaler.scale, scale, 1e-13)
        close(scaler.transform(X), (X - X.mean(axis=0)) / scale, 1e-12)
        close(scaler.inverse_transform(scaler.transform(X)), X, 1e-13)


def test_constant_and_extreme_columns():
    constant = fr.Scaler.fit([0.1] * 3)
    assert constant.scale == 1 and not constant.transform([0.1] * 3).any()
    for x in (
        1e-20 * np.arange(1, 4),
        1e200 * np.arange(1, 4),
        1e-200 * np.arange(1, 4),
        1e12 + np.arange(3),
    ):
        close(fr.Scaler.fit(x).transform(x), [-(1.5**0.5), 0, 1.5**0.5])


def test_a_scaler_matches_names_and_finds_bad_values():
    scaler = fr.Scaler.fit(pd.DataFrame({"a": [0, 2], "b": [0, 20]}))
    close(scaler.transform(pd.DataFrame({"b": [30], "a": [0]})), [[-1, 2]])
    for call in (scaler.transform, fr.Scaler.fit):
        with pytest.raises(ValueError, match=r"column 1 .* row 1"):
            call([[0, 1], [2, np.nan]])


@pytest.mark.parametrize(
    ("m", "n", "degree"), [(60, 1, 5), (301, 2, 3), (5003, 5, 3), (900, 12, 2)]
)
def test_polynomials_agree_with_scikit_learn(m, n, degree):
    X, y = problem(m, n)
    expanded = PolynomialFeatures(degree, include_bias=False).fit_transform(X)
    close(fr.Polynomial(degree).transform(X), expanded, 1e-15)
    fit = fr.fit(X, y, expand=fr.Polynomial(degree))
    close(fit.theta, reference.solve(expanded, y))
    close(fit.predict(X), reference.hypothesis(expanded, fit.theta))


def test_terms_and_their_names():
    X, y = problem(99, 3)
    a, b, c = np.abs(X).T
    frame = pl.DataFrame({"a": a, "b": b, "c": c})
    expand = [
        fr.Powers(1, 0.5, -1, columns="c"),
        fr.Polynomial(2, columns=["a"], interactions=False),
    ]
    fit = fr.fit(frame, y, expand=expand)
    assert fit.names == ("intercept", "a", "a^2", "b", "c", "sqrt(c)", "c^-1")
    close(fit.theta, reference.solve(np.column_stack([a, a * a, b, c, c**0.5, 1 / c]), y))
    close(fr.gradient_descent(frame, y, expand=expand, method="conjugate").theta, fit.theta, 1e-6)


def test_integer_powers_do_not_overflow():
    assert fr.Powers(2).transform(np.int8([12])) == 144
    assert fr.Polynomial(2).transform(np.int32([50_000]))[0, 1] == 2.5e9


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_the_root_of_a_negative_is_named(missing):
    with pytest.raises(ValueError, match=r"sqrt\(x1\).* row 1"):
        fr.fit([1, -4, 9], [1, 2, 3], expand=fr.Powers(0.5), missing=missing)


@pytest.mark.parametrize(
    "frame",
    [
        lambda kind, x: pd.DataFrame({"kind": kind, "x": x}),
        lambda kind, x: pd.DataFrame(
            {"kind": pd.Categorical(kind, ["c", "unused", "new", "b", "a"]), "x": x}
        ),
        lambda kind, x: pl.DataFrame({"kind": pl.Series(kind, dtype=pl.Categorical), "x": x}),
    ],
)
def test_categories(frame):
    kinds, x = ["b", "a", "c"] * 4, np.arange(12.0) ** 2
    y = x + np.tile([10, 1, 100], 4)
    X = frame([*kinds, None, "new"], [*x, 0, np.nan])
    fit = fr.fit(X, [*y, 0, 0], expand=fr.OneHot("kind"), missing="drop")
    assert fit.names == ("intercept", "kind=b", "kind=c", "x")
    close(fit.theta, [1, 9, 99, 1])
    close(fit.predict(frame(["c"], [2.0])), [102])
    with pytest.raises(ValueError, match=r"'kind'.* unseen level 'new'"):
        fit.predict(frame(["a", "new"], [2.0, 2.0]))
    with pytest.raises(ValueError, match=r"'kind'.* missing .* row 12"):
        fr.fit(X, [*y, 0, 0], expand=fr.OneHot("kind"))


def test_an_unseen_level_is_found_beside_a_single_known_one():
    fit = fr.fit([["a", 1], ["a", 2]], [1, 2], expand=fr.OneHot(0))
    with pytest.raises(ValueError, match="unseen level 'b'"):
        fit.predict([["a", 1], ["b", 1]])


def test_oversized_expansions_are_refused():
    with pytest.raises(fr.SizeError, match=r"46,897,636,623,980 features.*GiB"):
        fr.fit(np.ones((5, 100)), np.ones(5), expand=fr.Polynomial(10))
    with pytest.raises(fr.SizeError, match="100,000 levels"):
        fr.fit(np.arange(100_000), np.ones(100_000), expand=fr.OneHot(0))


@pytest.mark.parametrize(
    "column",
    [pd.to_timedelta([0, 4, 12] * 2, "h"), pd.to_datetime([0, 4, 12] * 2, unit="h", utc=True)],
)
def test_times_as_levels(column):
    X = pd.DataFrame({"t": column})
    close(
        fr.fit(X, [1, 2, 4] * 2, expand=fr.OneHot("t", levels=list(column.unique()))).theta,
        [1, 1, 3],
    )
