"""HAC errors with times= and by=, and the arguments that say which rows belong together."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import fastreg as fr

UNITS, TIMES = 14, 12


def panel(holes=0.0):
    rng = np.random.default_rng(0)
    unit, t = np.divmod(np.arange(UNITS * TIMES), TIMES)
    x, u, z, y = rng.normal(size=(4, len(t))).cumsum(axis=1) / 4 + rng.normal(size=(4, len(t)))
    data = pd.DataFrame({"id": unit, "t": t, "x": x + z, "u": u, "z": z, "y": y})
    data["w"] = rng.integers(1, 4, len(t))
    return data[rng.random(len(t)) >= holes].reset_index(drop=True)


def shuffled(data):
    return data.sample(frac=1, random_state=1).reset_index(drop=True)


@pytest.mark.parametrize("by", [None, "id"])
def test_they_are_those_of_statsmodels(by):
    data = panel()
    keys = {"time": data.t.to_numpy()} if by is None else {"groups": data.id.to_numpy()}
    expected = sm.OLS(data.y, sm.add_constant(data[["x", "u"]])).fit(
        cov_type="hac-panel" if by else "hac-groupsum", cov_kwds={"maxlags": 3, **keys}
    )
    fit = fr.fit_formula("y ~ x + u", shuffled(data), times="t", by=by, lags=3)
    assert_allclose(fit.cov, expected.cov_params(), rtol=1e-9)


@pytest.mark.pairwise
@pytest.mark.both_routes
@pytest.mark.parametrize("by", [None, "id"])
@pytest.mark.parametrize("effects", [[], ["id"], ["id", "t"]])
@pytest.mark.parametrize("instrumented", [False, True])
def test_gaps_weights_effects_and_instruments(by, effects, instrumented):
    data = shuffled(panel(holes=0.2))
    data["t"] = data.t**2.0
    data.loc[data.t == 25, "y"] = np.nan  # a time with no kept row is no lag
    data.loc[3, "t"] = data.loc[8, "u"] = np.nan
    formula = "y ~ u + [x ~ z]" if instrumented else "y ~ u + x"
    formula += " | " + " + ".join(effects) if effects else ""
    fit = fr.fit_formula(formula, data, times="t", by=by, lags=2, weights="w", missing="drop")

    kept = data.dropna()
    root = np.sqrt(kept[["w"]].to_numpy())
    dummies = [pd.get_dummies(kept[name], drop_first=True) for name in effects]
    X, Z = (root * np.column_stack([kept.u, kept[last], root**0, *dummies]) for last in "xz")
    fitted = Z @ np.linalg.lstsq(Z, X)[0] if instrumented else X
    influence = np.linalg.pinv(fitted)
    y = root[:, 0] * kept.y.to_numpy()
    scores = influence[:2] * (y - X @ influence @ y)
    ranks = np.unique(kept.t, return_inverse=True)[1]
    kernel = (1 - np.abs(ranks - ranks[:, None]) / 3).clip(0)
    rows, parameters = X.shape
    times = ranks.max() + 1
    if by:
        kernel *= kept.id.to_numpy() == kept[["id"]].to_numpy()
        factor = rows / (rows - parameters)
    else:
        parameters -= (times - 1) * ("t" in effects)
        factor = times / (times - 1) * (rows - 1) / (rows - parameters)
        assert "t(4)" in fit.summary()
    places = [fit.names.index(name) for name in "ux"]
    assert_allclose(fit.cov[np.ix_(places, places)], factor * scores @ kernel @ scores.T, rtol=1e-7)


MONTHS = np.array(
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
)
SPELLINGS = {
    "far integers": lambda t: t * 10**12 - 5,
    "floats": lambda t: t / 4,
    "zoned": lambda t: pd.to_datetime(t, unit="D").dt.tz_localize("Asia/Tokyo"),
    "dates": lambda t: pd.to_datetime(t, unit="D").dt.date,
    "periods": lambda t: pd.to_datetime(t * 31, unit="D").dt.to_period("M"),
    "text": lambda t: "2020-" + (t + 1).astype(str),
    "numbered text": lambda t: [f"week {i}" for i in t],
    "categories": lambda t: pd.Series(pd.Categorical(MONTHS[t], MONTHS, ordered=True)),
    "categories of numbers": lambda t: t.astype("category"),
    "enum": lambda t: pl.Series(MONTHS[t], dtype=pl.Enum(MONTHS.tolist())),
    "nullable": lambda t: t.astype("Int64"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_times_of_any_type(spelling):
    data = shuffled(panel())
    fit = fr.fit_formula("y ~ x | id", data)
    expected = fit.robust(data, kind="HAC", lags=2, times="t", by="id")
    times = SPELLINGS[spelling](data.t)
    found = fit.robust(data, kind="HAC", lags=2, times=times, by=[f"u{i}" for i in data.id])
    assert_allclose(found.cov, expected.cov, rtol=1e-10)


@pytest.mark.parametrize("texts", [MONTHS, np.array([f"01/{i + 1:02}/2020" for i in range(12)])])
def test_text_that_does_not_show_its_order_is_refused(texts):
    data = panel()
    with pytest.raises(ValueError, match="Convert it to dates, numbers"):
        fr.fit_formula("y ~ x", data, times=texts[data.t], lags=1)


def test_special_cases_are_other_kinds():
    data = panel()

    def same(formula, rows, options, other_rows, other_options):
        fit = fr.fit_formula(formula, rows, **options)
        other = fr.fit_formula(formula, other_rows, **other_options)
        assert_allclose(fit.conf_int(), other.conf_int(), rtol=1e-9)

    same("y ~ x | id + t", data, {"times": "t", "lags": 0}, data, {"by": "t"})
    same("y ~ x | id", data, {"times": "t", "by": "id", "lags": 0}, data, {"errors": "HC1"})
    same(
        "y ~ x",
        shuffled(data.assign(year=data.id + 2000)),
        {"times": "year:t", "lags": 3},
        data,
        {"lags": 3},
    )
    counted = {"times": "t", "lags": 2, "weights": fr.Counts("w")}
    same(
        "y ~ x | id", data, counted, data.loc[data.index.repeat(data.w)], {"times": "t", "lags": 2}
    )


def test_each_target_has_its_own():
    data = panel()
    both = fr.fit_formula("y + u ~ x | t", data, times="t", lags=2)
    assert_allclose(both.cov[1], fr.fit_formula("u ~ x | t", data, times="t", lags=2).cov)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_clusters_of_pairs(frame):
    data = panel().assign(a=lambda d: d.id % 5, b=lambda d: d.t % 3)[["y", "x", "a", "b", "id"]]
    pairs = data.a * 3 + data.b
    given = frame(data.to_dict("list"))
    expected = fr.fit_formula("y ~ x + id", data, by=pairs)
    assert_allclose(fr.fit_formula("y ~ .", given, by="a:b").cov, expected.cov)
    expected = fr.fit_formula("y ~ x | a:b", data, by=[pairs, data.id])
    assert_allclose(fr.fit_formula("y ~ x | a:b", given, by=["a:b", "id"]).cov, expected.cov)


def test_a_row_that_lacks_half_of_a_pair_is_dropped():
    data = panel().assign(b=lambda d: (d.t % 3).where(d.index != 5))
    found = fr.fit_formula("y ~ x", data, by="id:b", missing="drop")
    assert_allclose(found.cov, fr.fit_formula("y ~ x", data.dropna(), by="id:b").cov)
    with pytest.raises(ValueError, match="missing key in row 5"):
        fr.fit_formula("y ~ x", data, by="id:b")


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("HAC", {"lags": 2}, "With effects.*times="),
        ("HAC", {"times": "t"}, "needs lags="),
        ("HAC", {"by": "id", "lags": 2}, "needs times="),
        ("HAC", {"times": "t", "lags": 12}, "under the 12 distinct times"),
        ("HAC", {"times": "t", "lags": 1, "by": ["id", "w"]}, "one column"),
        ("HAC", {"times": ["t", "w"], "lags": 1}, "one column"),
        ("cluster", {}, "needs by="),
        ("cluster", {"by": "id", "times": "t"}, "takes no times="),
        ("cluster", {"by": "id:tt"}, "no column 'tt'"),
        ("HC1", {"lags": 1}, "takes no lags="),
        ("DK", {}, "HC0.*cluster.*HAC"),
    ],
)
def test_mistakes(kind, options, message):
    data = panel()
    with pytest.raises(ValueError, match=message):
        fr.fit_formula("y ~ x | id", data, errors=kind, **options)
    with pytest.raises(ValueError, match=message):
        fr.fit_formula("y ~ x | id", data).robust(data, kind=kind, **options)
