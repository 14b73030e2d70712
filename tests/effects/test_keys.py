"""The keys of absorbed effects, in every container and with gaps."""

from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr
from tests.panels import Dummies, check_like_dummies, panel

DAY = np.datetime64("2020-01-01")
KINDS = {
    "list": lambda k: k.tolist(),
    "text": lambda k: np.array([f"firm é{i}" for i in k]),
    "list of text": lambda k: [f"0{i}" for i in k],
    "bytes": lambda k: k.astype("S"),
    "negative": lambda k: (k * 12 - 120).astype(np.int8),
    "sparse": lambda k: (k - 10) * 2**59 + 1,
    "neighbours": lambda k: k + (2**63 - 20),
    "unsigned": lambda k: np.uint64(2**64 - 1) - k.astype(np.uint64),
    "sparse unsigned": lambda k: k.astype(np.uint64) * np.uint64(2**59 + 2**58),
    "beyond 64 bits": lambda k: [2**70 + int(i) for i in k],
    "swapped bytes": lambda k: k.astype(">i4"),
    "strided": lambda k: np.repeat(k[::-1], 2)[::-2],
    "floats": lambda k: k / 10,
    "infinite": lambda k: np.where(k == 3, np.inf, k),
    "float32": lambda k: (k / 10).astype(np.float32),
    "signed zeros": lambda k: np.where(k == 0, np.resize([0.0, -0.0], len(k)), k),
    "days": lambda k: DAY + k,
    "nanoseconds": lambda k: DAY + k.astype("m8[ns]"),
    "durations": lambda k: k.astype("m8[h]"),
    "dates": lambda k: [date(2020, 1, 1) + timedelta(int(i)) for i in k],
    "decimals": lambda k: [Decimal(int(i)) / 4 for i in k],
    "pandas text": lambda k: pd.Series(k).astype(str),
    "pandas categories": lambda k: pd.Series(pd.Categorical(k, np.arange(40)[::-1])),
    "pandas nullable": lambda k: pd.Series(k + 2**60, dtype="Int64"),
    "pandas zoned": lambda k: pd.Series(DAY + k.astype("m8[s]")).dt.tz_localize("Asia/Tokyo"),
    "pandas periods": lambda k: pd.Series(DAY + k.astype("m8[D]")).dt.to_period("D"),
    "pandas intervals": lambda k: pd.Series(pd.cut(k, np.arange(-1, 30))),
    "pandas index": lambda k: pd.Index(k),
    "polars text": lambda k: pl.Series(k).cast(pl.String),
    "polars categories": lambda k: pl.Series(k).cast(pl.String).cast(pl.Categorical),
    "polars dates": lambda k: pl.Series(DAY + k),
    "arrow chunks": lambda k: pa.chunked_array([k[:50], k[50:]]),
    "arrow dictionary": lambda k: pa.array(k.astype(str)).dictionary_encode(),
}


@pytest.mark.both_routes
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_key(kind, tmp_path):
    X, y, (codes,) = panel("one")
    right = Dummies(X, y, [codes])
    fit = fr.fit(X, y, absorb=KINDS[kind](codes))
    check_like_dummies(fit, right)
    fit.save(tmp_path / "fit.json")
    for model in (fit, fr.load(tmp_path / "fit.json")):
        residuals = model.residuals(X[:60], y[:60], KINDS[kind](codes[:60]))
        assert_allclose(residuals, right.weighted_residuals[:60], atol=1e-10)
        (effects,) = model.effects.values()
        assert_array_equal([effects[level] for level in effects], effects.estimates)
        assert len(effects.to_frame()) == 20


@pytest.mark.both_routes
def test_boolean_keys():
    X, y, (workers, years) = panel("balanced")
    keys = [workers, years > 3]
    check_like_dummies(fr.fit(X, y, absorb=keys), Dummies(X, y, keys))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_named_keys_are_not_features(frame):
    X, y, keys = panel("three")
    columns = {"firm": keys[0].astype(str), "a": X[:, 0], "worker": keys[1], "b": X[:, 1]}
    data = frame(columns | {"c": X[:, 2]})
    fit = fr.fit(data, y, absorb=["firm", "worker", keys[2]])
    assert fit.names[1:] == ("a", "b", "c")
    check_like_dummies(fit, Dummies(X, y, keys))
    apart = frame({"firm": columns["firm"], "worker": keys[1]})
    check_like_dummies(fr.fit(X, y, absorb=apart), Dummies(X, y, keys[:2]))


GAPS = {
    "nan": lambda k, gaps: np.where(gaps, np.nan, k),
    "none": lambda k, gaps: np.where(gaps, None, k.astype(str)).tolist(),
    "nat": lambda k, gaps: np.where(gaps, np.datetime64("NaT", "D"), DAY + k),
    "masked": lambda k, gaps: np.ma.array(k, mask=gaps),
    "pandas": lambda k, gaps: pd.Series(k, dtype="Int64").mask(gaps),
    "categories": lambda k, gaps: pd.Series(k).astype("category").mask(gaps),
    "polars": lambda k, gaps: pl.Series(pa.array(k, mask=gaps)),
    "arrow": lambda k, gaps: pa.array(k.astype(str), mask=gaps),
}


@pytest.mark.both_routes
@pytest.mark.parametrize("kind", GAPS)
def test_missing_keys_are_refused_or_dropped(kind):
    X, y, (workers, years) = panel("balanced")
    gaps = np.arange(len(y)) % 13 == 4
    keys = [workers, GAPS[kind](years, gaps)]
    with pytest.raises(ValueError, match=r'missing key in row 4\b.*missing="drop"'):
        fr.fit(X, y, absorb=keys)
    right = Dummies(X, y, [workers, years], 1.0 * ~gaps)
    check_like_dummies(fr.fit(X, y, absorb=keys, weights=~gaps), right)
    fit = fr.fit(X, y, absorb=keys, missing="drop")
    check_like_dummies(fit, right)
    assert_array_equal(np.isnan(fit.predict(X, absorb=keys)), gaps)
    robust = fit.robust(X, y, "cluster", by=keys[1], absorb=keys)
    assert_allclose(robust.cov[1:, 1:], right.clustered(years)[0], rtol=1e-8)


@pytest.mark.both_routes
def test_dropped_rows_take_their_levels_and_leave_singletons():
    X, y, keys = panel("balanced")
    weights = np.random.default_rng(0).uniform(1, 2, len(y))
    kept = np.arange(len(y)) > 10
    right = Dummies(X, y, keys, weights * kept)
    X[:6, 1] = np.nan
    y[6:9] = np.nan
    weights[9:11] = np.nan
    fit = fr.fit(X, y, absorb=keys, weights=weights, missing="drop")
    assert_allclose(fit.coef, right.coef, rtol=1e-10)
    assert (fit.n_samples, len(fit.effects["key1"])) == (168, 29)
    robust = fit.robust(X, y, "HC1", absorb=keys, weights=weights)
    assert_allclose(robust.cov[1:, 1:], right.heteroskedastic("HC1"), rtol=1e-8)


@pytest.mark.parametrize(
    ("absorb", "message"),
    [
        ("frim", "no column 'frim'.*firm"),
        (np.arange(5), "rows"),
        ([np.arange(6) % 2, np.arange(5)], "absorb"),
        ([], "absorb"),
        (["x", "firm"], "no columns left for features"),
        (pd.Series([0, 1] * 3, index=np.arange(6)[::-1]), "index"),
        ([1, "a"] * 3, "one type"),
    ],
)
def test_bad_keys_are_named(absorb, message):
    X = pd.DataFrame({"x": np.arange(6.0) ** 2, "firm": [0, 1] * 3})
    with pytest.raises((ValueError, TypeError), match=message):
        fr.fit(X, np.arange(6.0), absorb=absorb)


@pytest.mark.both_routes
def test_bad_values_are_named():
    X, y, keys = panel("balanced")
    with pytest.raises(ValueError, match=r"missing|no rows"):
        fr.fit(X, y, absorb=np.full(len(y), np.nan), missing="drop")
    with pytest.raises(ValueError, match=r"weights.*negative|negative.*weight"):
        fr.fit(X, y, absorb=keys, weights=np.arange(len(y)) - 1)
    X[7, 1] = np.nan
    with pytest.raises(ValueError, match="row 7"):
        fr.fit(X, y, absorb=keys)


def test_too_many_categories_point_to_absorb():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=14_000), "id": np.arange(14_000) // 2})
    y = rng.normal(size=14_000)
    with pytest.raises(fr.SizeError, match="absorb="):
        fr.fit(data, y, expand=fr.OneHot("id"))
    steps = np.diff(data["x"])[::2]
    slope = steps @ np.diff(y)[::2] / (steps @ steps)
    assert_allclose(fr.fit(data, y, absorb="id").coef, [slope], rtol=1e-10)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame])
def test_joined_keys_are_found_in_the_frame_again(container):
    rng = np.random.default_rng(0)
    g, h = rng.integers(3, size=(2, 90))
    x, y = rng.normal(size=(2, 90))
    frame = container({"x": x, "g": g, "h": h})
    dummies = np.column_stack([x, np.eye(9)[3 * g + h]])
    right = dummies @ np.linalg.lstsq(dummies, y, rcond=None)[0]

    fit = fr.fit(frame, y, absorb="g:h")
    assert_allclose(fit.predict(frame), right, atol=1e-12)
    assert_allclose(fit.predict(frame[["h", "x", "g"]]), right, atol=1e-12)
    assert_allclose(fit.predict({"x": x[0], "g": g[0], "h": h[0]}), right[0], atol=1e-12)
    named = fit.robust(frame, y, "HC1", absorb="g:h")
    assert_array_equal(fit.robust(frame, y, "HC1").stderr, named.stderr)
    with pytest.raises(ValueError, match="needs each row's 'g:h'"):
        fit.predict(frame[["x", "g"]])
