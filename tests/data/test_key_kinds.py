"""Keys of another kind than the fitted ones are refused, and times keep their zones."""

from datetime import datetime, timedelta, timezone

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import fastreg as fr
import fastreg.dask
from fastreg._io import storage

pytestmark = pytest.mark.filterwarnings("error")

NUMBERS = pd.Series([1, 2, 3])
DAYS = pd.Series(pd.date_range("2020-01-01", periods=3))
# By kind: its keys, and the words for them.
KINDS = {
    "numbers": (NUMBERS, "numbers"),
    "text": (NUMBERS.astype(str), "text"),
    "naive": (DAYS, "without a zone"),
    "zoned": (DAYS.dt.tz_localize("UTC"), "with a zone"),
    "objects": (DAYS.dt.tz_localize("Asia/Tokyo").astype(object), "with a zone"),
}
CURES = {
    ("numbers", "text"): lambda keys: keys.astype(int),
    ("text", "numbers"): lambda keys: keys.astype(str),
    ("naive", "zoned"): lambda keys: keys.dt.tz_localize(None),
    ("zoned", "naive"): lambda keys: keys.dt.tz_localize("UTC"),
    ("objects", "naive"): lambda keys: keys.dt.tz_localize("Asia/Tokyo"),
}
MODELS = {
    "effects": lambda data: fr.fit_formula("y ~ x | k", data),
    "joined": lambda data: fr.fit_formula("y ~ x | k:h", data),
    "formula": lambda data: fr.fit_formula("y ~ x + C(k)", data),
    "one hot": lambda data: fr.fit(data[["x", "k"]], data["y"], expand=fr.OneHot("k")),
    "table": lambda data: fr.fit_groups(data[["x", "k"]], data["y"], "k"),
}


def rows_of(keys):
    i = np.arange(24)
    k = keys.take(i % 3).reset_index(drop=True)
    return pd.DataFrame({"x": np.sin(i**2), "k": k, "h": i % 2, "y": np.cos(i**3)})


def reloaded(model, folder):
    model.save(folder / "saved")
    return fr.load(folder / "saved")


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("fitted", "given"), CURES)
def test_predicting_another_kind_is_refused_and_the_cure_works(model, fitted, given, tmp_path):
    (ours, our_words), (theirs, their_words) = KINDS[fitted], KINDS[given]
    data = rows_of(ours)
    new = rows_of(theirs)
    cured = new.assign(k=CURES[fitted, given](new["k"]))
    fit = MODELS[model](data)
    by = {"by": "k"} if model == "table" else {}
    for each in (fit, reloaded(fit, tmp_path)):
        for unseen in ("raise", "nan", "average")[: 2 if model == "table" else 3]:
            with pytest.raises(TypeError, match=f"{their_words}.*{our_words}"):
                each.predict(new, unseen=unseen, **by)
        if model != "table":
            with pytest.raises(TypeError, match=f"{their_words}.*{our_words}"):
                each.predict(new.to_dict("records")[0], unseen="average")
        assert_allclose(each.predict(cured, **by), fit.predict(data, **by))


@pytest.mark.parametrize(("first", "second"), CURES)
def test_batches_keep_to_one_kind(first, second, tmp_path):
    def total_of(data):
        total = fr.Accumulator(absorb="k")
        total.update(data[["x", "k"]], data["y"])
        return total

    early, late = rows_of(KINDS[first][0]), rows_of(KINDS[second][0])
    words = f"{KINDS[second][1]}.*{KINDS[first][1]}"
    for total in (total_of(early), reloaded(total_of(early), tmp_path)):
        with pytest.raises(TypeError, match=words):
            total.update(late[["x", "k"]], late["y"])
        with pytest.raises(TypeError, match=words):
            total.merge(total_of(late))
        cured = late.assign(k=CURES[first, second](late["k"]))
        total.update(cured[["x", "k"]], cured["y"])
        assert len(total.solve().effects["k"]) == 3


@pytest.mark.parametrize("options", [{"absorb": "k"}, {"expand": fr.OneHot("k")}])
def test_partitions_keep_to_one_kind(options):
    frames = [rows_of(KINDS[kind][0]) for kind in ("naive", "zoned")]
    parts = dd.from_map(lambda i: frames[i], [0, 1], meta=frames[0][:0], enforce_metadata=False)
    with pytest.raises(TypeError, match=r"with a zone.*without a zone|without a zone.*with a zone"):
        fastreg.dask.fit(parts[["x", "k"]], parts["y"], **options)


@pytest.mark.parametrize("mixed", [[1, "1", 2], [DAYS[0], KINDS["zoned"][0][0], DAYS[1]]])
def test_kinds_cannot_mix_in_a_joined_key_or_in_clusters(mixed):
    data = rows_of(pd.Series(mixed, dtype=object))
    with pytest.raises(TypeError, match=r"'k' has keys that are .* in some rows and"):
        fr.fit_formula("y ~ x | k:h", data)
    with pytest.raises(TypeError, match="in some rows and"):
        fr.fit_formula("y ~ x", data).robust(data, kind="cluster", by="k")


def test_joined_keys_do_not_collide_by_their_text():
    pairs = [("a:b", "c"), ("a", "b:c"), ("a\\", ":c"), ("a\\:", "c")]
    k, h = zip(*pairs * 6, strict=True)
    fit = fr.fit_formula("y ~ x | k:h", rows_of(NUMBERS).assign(k=k, h=h))
    assert len(fit.effects["k:h"]) == 4


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_levels_are_named_in_their_zone_and_match_in_any(convert):
    data = rows_of(DAYS.dt.tz_localize("Asia/Tokyo"))
    formula = fr.fit_formula("y ~ x + C(k)", convert(data))
    assert formula.names[-1] == "C(k)[T.2020-01-03 00:00:00+09:00]"
    one_hot = fr.fit(convert(data[["x", "k"]]), data["y"], expand=fr.OneHot("k"))
    assert one_hot.names[-1] == "k=2020-01-03T00:00+09:00"
    elsewhere = data.assign(k=data["k"].dt.tz_convert("America/St_Johns"))
    first = {"x": 0.0, "k": datetime(2019, 12, 31, 14, tzinfo=timezone(timedelta(hours=-1)))}
    for fit in (formula, one_hot):
        assert_allclose(fit.predict(elsewhere), formula.predict(data))
        assert_allclose(fit.predict(first), formula.predict(data)[0])


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_times_a_nanosecond_apart_are_named_apart(zone):
    times = pd.Series(pd.to_datetime(1_600_000_000 * 10**9 + np.arange(3))).dt.tz_localize(zone)
    data = rows_of(times)
    expected = MODELS["formula"](rows_of(NUMBERS)).theta
    for fit in (MODELS["formula"](data), MODELS["one hot"](data)):
        assert_allclose(fit.theta, expected)
        assert ":40.000000002" in fit.names[-1]


def test_a_file_of_format_3_takes_times_with_or_without_a_zone(tmp_path, monkeypatch):
    data = rows_of(DAYS).assign(h=lambda rows: DAYS[0] + pd.to_timedelta(rows["h"], "h"))
    fit = fr.fit_formula("y ~ x + C(k) | h", data)
    fit.save(tmp_path / "fit")
    kind, content = storage.read(tmp_path / "fit")
    del content["design"]["absorbed"][0]["kinds"]
    with monkeypatch.context() as patch:
        patch.setattr(storage, "VERSION", 3)
        storage.write(tmp_path / "fit", kind, content)
    zoned = {name: data[name].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo") for name in "kh"}
    for rows in (data, data.assign(**zoned)):
        assert_allclose(fr.load(tmp_path / "fit").predict(rows), fit.predict(data))
