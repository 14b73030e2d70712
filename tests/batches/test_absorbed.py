"""One set of absorbed effects, over batches and Dask partitions."""

import copy
import datetime
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr
import fastreg.dask
from fastreg._batches import panel_totals as stream
from tests import reference

pytestmark = pytest.mark.filterwarnings("error::fastreg.FastregWarning")


def panel(rows=240, levels=90, seed=0, effects=1.0):
    rng = np.random.default_rng(seed)
    keys = rng.integers(levels, size=rows)
    X = rng.normal(size=(rows, 3)) + effects * rng.normal(size=(levels, 3))[keys]
    y = X @ [1, -2, 0.5] + effects * rng.normal(size=levels)[keys] + rng.normal(size=rows)
    return X, y, keys, rng.uniform(0.1, 3, rows)


def as_frame(X, y, keys, weights):
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    return frame.assign(y=y, w=weights, firm=[f"f{key}" for key in keys])


def accumulate(X, y, keys, weights=None, batches=7, **options):
    total = fr.Accumulator(**options)
    for rows in np.array_split(np.arange(len(X)), batches):
        total.update(X[rows], y[rows], None if weights is None else weights[rows], keys[rows])
    return total


def by_accumulator(X, y, keys, weights=None, batches=7, **options):
    return accumulate(X, y, keys, weights, batches, **options).solve()


def by_dask(X, y, keys, weights=None, batches=7, **options):
    size = -(-len(X) // batches)
    X, y = (da.from_array(data, chunks=size) for data in (X, y))
    keys = da.from_array(keys, chunks=size + 3)
    return fastreg.dask.fit(X, y, weights=weights, absorb=keys, **options)


either = pytest.mark.parametrize("streamed", [by_accumulator, by_dask])


def exact_slopes(X, y, keys, weights=None):
    """By fractions, from the rows less their levels' means."""
    Z = reference.fractions(np.column_stack([X, y]))
    w = reference.fractions(np.ones(len(y)) if weights is None else weights)
    products = (Z.T * w) @ Z
    for key in np.unique(keys):
        sums = w[keys == key] @ Z[keys == key]
        products -= np.outer(sums, sums) / w[keys == key].sum()
    return np.array(reference.solve_system(products[:-1]), float)


def assert_same(found, wanted, inference=True):
    names = ["theta", "r2", "r2_within", "n_samples"]
    for name in names + ["stderr", "df_resid"] * inference:
        assert_allclose(getattr(found, name), getattr(wanted, name), 1e-9, 1e-12, err_msg=name)
    assert found.summary() == wanted.summary()  # which has the singletons and AIC
    assert list(found.effects) == list(wanted.effects)
    for name, effects in wanted.effects.items():
        assert_array_equal(found.effects[name].levels, effects.levels)
        assert_allclose(found.effects[name].estimates, effects.estimates, 1e-9, 1e-10)


@pytest.mark.both_routes
@either
@pytest.mark.parametrize("weighted", [False, True])
def test_it_is_the_fit_with_dummies(streamed, weighted, tmp_path):
    X, y, keys, weights = panel()
    weights = weights if weighted else None
    found = streamed(X, y, keys, weights)
    wanted = fr.fit(X, y, weights=weights, absorb=keys)
    assert_same(found, wanted)
    assert len(y) - found.n_samples == np.count_nonzero(np.bincount(keys) == 1) > 0
    dummies = np.column_stack([X, keys[:, None] == np.unique(keys)[1:]])
    theta = reference.solve(dummies, y, weights=weights)
    assert_allclose(found.coef, theta[1:4], 1e-10)
    found.save(tmp_path / "fit.json")
    for fit in (found, fr.load(tmp_path / "fit.json")):
        assert_allclose(
            fit.predict(X, absorb=keys), reference.hypothesis(dummies, theta), atol=1e-9
        )
        robust = [one.robust(X, y, weights=weights, absorb=keys) for one in (fit, wanted)]
        assert_allclose(robust[0].stderr, robust[1].stderr, 1e-9)


@either
@pytest.mark.parametrize(
    "options",
    [
        {"intercept": False},
        {"precision": "extended"},
        {"expand": fr.Polynomial(2)},
        {"l2": 30.0, "standardize": True},
        {"l1": 0.3},
        {"bounds": (0, None)},
    ],
    ids=lambda options: next(iter(options)),
)
def test_options(streamed, options):
    X, y, keys, weights = panel()
    Y = np.column_stack([y, y**2])
    wanted = fr.fit(X, Y, weights=weights, absorb=keys, **options)
    inference = not {"l1", "l2", "bounds"} & set(options)
    assert_same(streamed(X, Y, keys, weights, **options), wanted, inference)


@pytest.mark.both_routes
@either
def test_dropped_rows_and_whole_batches(streamed):
    X, y, keys, weights = panel()
    keys = keys.astype(float)
    keys[:40] = np.nan
    X[60:110, 1] = np.nan
    weights[135:180] = 0
    wanted = fr.fit(X, y, weights=weights, absorb=keys, missing="drop")
    assert_same(streamed(X, y, keys, weights, missing="drop"), wanted)
    with pytest.raises(ValueError, match="missing key"):
        streamed(X[:50], y[:50], keys[:50])


@pytest.mark.both_routes
def test_many_targets(tmp_path):
    X, y, keys, weights = panel()
    Y = y[:, None] + np.random.default_rng(1).normal(size=(len(y), 110))
    accumulate(X, Y, keys, weights).save(tmp_path / "total.json")
    wanted = fr.fit(X, Y, weights=weights, absorb=keys)
    assert_same(fr.load(tmp_path / "total.json").solve(), wanted)


@pytest.mark.both_routes
@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(1, 50), st.integers(2, 25), st.integers(0, 8))
def test_any_split_keeps_the_promise(seed, batches, levels, power):
    X, y, keys, weights = panel(45, levels, seed, 10.0**power)
    found = by_accumulator(X, y, keys, weights, batches)
    assert_allclose(found.coef, exact_slopes(X, y, keys, weights), 1e-11)


@pytest.mark.pairwise
@pytest.mark.both_routes
@either
@pytest.mark.parametrize("case", ["plain", "effects", "sorted", "timestamps", "close"])
def test_long_batches_keep_the_promise(streamed, case, monkeypatch):
    monkeypatch.setattr("fastreg._batches.totals._CHEAP", 0)
    X, y, keys, _ = panel(400, 4, effects=1e8 if case in ("effects", "sorted") else 1.0)
    if case == "sorted":
        order = np.argsort(keys)
        X, y, keys = X[order], y[order], keys[order]
    if case == "timestamps":
        X[:, 0] += 1.7e12
    if case == "close":
        y = X @ [1, 2, 3] + keys + 1e-8 * y**2
    found = streamed(X, y, keys)
    assert_allclose(found.coef, exact_slopes(X, y, keys), 1e-11)
    assert_allclose(found.stderr, fr.fit(X, y, absorb=keys, precision="extended").stderr, 1e-6)


@pytest.mark.both_routes
def test_nearly_redundant_features_keep_their_digits(monkeypatch):
    monkeypatch.setattr("fastreg._batches.totals._CHEAP", 0)
    X, y, keys, _ = panel(400, 10)
    X[:, 2] = X[:, 0] + 1e-6 * X[:, 2]
    exact = exact_slopes(X, y, keys)
    assert_allclose(by_accumulator(X, y, keys).coef, exact, 1e-10)
    assert_allclose(by_accumulator(X, y, keys, precision="extended").coef, exact, 1e-10)
    assert_allclose(by_dask(X, y, keys).coef, exact, 1e-10)


@pytest.mark.both_routes
@either
@pytest.mark.parametrize("rows", [240, 60_000])
def test_a_feature_that_the_effects_explain(streamed, rows):
    X, y, keys, weights = panel(rows)
    X[:, 1] = np.sqrt(keys) * 1e5
    with pytest.warns(fr.CollinearityWarning, match="absorb .*x2"):
        found = streamed(X, y, keys, weights, batches=3)
    assert found.coef[1] == 0
    assert_allclose(found.coef[::2], fr.fit(X[:, ::2], y, weights=weights, absorb=keys).coef, 1e-10)


@pytest.mark.both_routes
@pytest.mark.parametrize("size", [1e-150, 1e150])
def test_extreme_units(size):
    X, y, keys, weights = panel()
    X[:40, 0] = 0
    found = by_accumulator(X * [size, 1, 1], y * size, keys, weights * size)
    wanted = fr.fit(X, y, weights=weights, absorb=keys)
    assert_allclose(found.coef / [1, size, size], wanted.coef, 1e-10)
    assert_allclose(found.r2, wanted.r2, 1e-10)


def days(keys):
    return np.datetime64("2020-01-01") + keys


SPELLINGS = {
    "numbers": [np.int8, np.float64, np.uint64, pl.Series, lambda k: pd.array(k, "Int64"), list],
    "large": [lambda k: k + 2**62, lambda k: (k + 2**62).astype(np.uint64)],
    "tenths": [lambda k: k / 10, lambda k: (k / 10).astype(np.float32)],
    "text": [
        lambda k: k.astype(str),
        lambda k: pd.Categorical(k.astype(str)),
        lambda k: pa.array(k.astype(str)),
        lambda k: pl.Series(k.astype(str)).cast(pl.Categorical),
    ],
    "dates": [
        lambda k: days(k).tolist(),
        days,
        lambda k: pd.Series(days(k).astype("M8[ns]")),
        lambda k: pl.Series(days(k)),
    ],
    "durations": [
        lambda k: [datetime.timedelta(int(n)) for n in k],
        lambda k: k.astype("m8[D]").astype("m8[s]"),
    ],
    "decimals": [
        lambda k: [Decimal(f"{n}.5") for n in k],
        lambda k: [Decimal(f"{n}.50") for n in k],
    ],
    "bytes": [lambda k: k.astype("S2"), lambda k: k.astype("S2").astype(object)],
}


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("kind", SPELLINGS)
def test_keys_may_change_container(kind, saved, tmp_path):
    X, y, keys, _ = panel()
    spellings = SPELLINGS[kind]
    total = fr.Accumulator()
    for b, rows in enumerate(np.array_split(np.arange(len(y)), 12)):
        total.update(X[rows], y[rows], absorb=spellings[b % len(spellings)](keys[rows]))
        if saved and b % 5 == 0:
            total.save(tmp_path / "total.json")
            total = fr.load(tmp_path / "total.json")
    found = total.solve()
    wanted = fr.fit(X, y, absorb=keys)
    assert len(found.effects["key"].to_frame()) == len(set(keys))
    for spell in spellings:
        assert_allclose(
            found.predict(X, absorb=spell(keys)), wanted.predict(X, absorb=keys), atol=1e-10
        )


def test_frames_merge_pickle_and_resume(tmp_path):
    frame = as_frame(*panel()).assign(z=lambda frame: frame.y**2)
    first, second, third = frame[:80], frame[80:160], frame[160:]
    fr.Accumulator(absorb="firm").save(tmp_path / "total.json")
    total = fr.load(tmp_path / "total.json")
    total.update(first[["a", "firm", "b"]], first[["y", "z"]], absorb=first.firm.to_numpy())
    total.update(first[["a", "firm", "b"]][:0], first[["y", "z"]][:0])
    other = fr.Accumulator().update(second[["firm", "b", "a"]], second[["z", "y"]], absorb="firm")
    total.merge(pickle.loads(pickle.dumps(other))).save(tmp_path / "total.json")
    resumed = fr.load(tmp_path / "total.json")
    assert_array_equal(resumed.solve().theta, total.solve().theta)
    resumed.update(pl.from_pandas(third), third[["y", "z"]].to_numpy())
    wanted = fr.fit(frame[["a", "b", "firm"]], frame[["y", "z"]], absorb="firm")
    assert_same(resumed.solve(), wanted)
    assert_allclose(resumed.solve().predict(frame), wanted.predict(frame), atol=1e-9)


def test_a_file_without_keys_says_nothing_of_them(tmp_path):
    fr.Accumulator().update([0, 1, 2], [1, 3, 4]).save(tmp_path / "total.json")
    text = (tmp_path / "total.json").read_text()
    assert "absorb" not in text
    assert list(json.loads(text)["content"]) == ["settings", "design", "arrays"]


def test_threads():
    X, y, keys, _ = panel()
    total = fr.Accumulator()
    batches = np.array_split(np.arange(len(y)), 40)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda rows: total.update(X[rows], y[rows], absorb=keys[rows]), batches))
    assert_same(total.solve(), fr.fit(X, y, absorb=keys))


def test_small_updates_leave_the_large_table_alone(monkeypatch):
    X, y, keys, _ = panel(11_000, 5000)
    total = fr.Accumulator().update(X[:10_000], y[:10_000], absorb=keys[:10_000])
    pooled = []
    pool = stream.pool

    def counting(tables, remainders):
        pooled.extend(len(table.counts) for table in tables)
        return pool(tables, remainders)

    monkeypatch.setattr(stream, "pool", counting)
    for rows in np.array_split(np.arange(10_000, 11_000), 200):
        total.update(X[rows], y[rows], absorb=keys[rows])
    assert 0 < sum(pooled) < 3000
    assert_same(total.solve(), fr.fit(X, y, absorb=keys))


def test_refusals_change_nothing():
    X, y, keys, _ = panel()
    total = fr.Accumulator().update(X, y, absorb=pd.Series(keys, name="firm"))
    before = copy.copy(total).solve()
    plain = fr.Accumulator().update(X, y)
    refusals = [
        ("without", lambda: total.update(X, y)),
        ("without", lambda: total.merge(plain)),
        ("without", lambda: plain.merge(total)),
        ("without", lambda: plain.update(X, y, absorb=keys)),
        ("without", lambda: fr.Accumulator(absorb="firm").merge(plain)),
        ("only one", lambda: total.update(X, y, absorb=[keys, keys % 3])),
        ("only one", lambda: fr.Accumulator(absorb=["firm", "year"])),
        ("update", lambda: fr.Accumulator(absorb=keys)),
        ("one type", lambda: total.update(X, y, absorb=keys.astype(str))),
        ("rename", lambda: total.update(X, y, absorb=pd.Series(keys, name="year"))),
        ("rename", lambda: fr.Accumulator(absorb="year").merge(total)),
        ("rows", lambda: total.update(X, y, absorb=keys[1:])),
        ("row 0", lambda: total.update(X * np.inf, y, absorb=keys)),
        ("no column 'firm'", lambda: fr.Accumulator(absorb="firm").update(X, y)),
        ("every row exactly", lambda: by_accumulator(X, y, np.arange(len(y)))),
    ]
    for message, call in refusals:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
    assert_array_equal(total.solve().theta, before.theta)
    assert total.n_samples == plain.n_samples == len(y)


def test_dask_frames():
    frame = as_frame(*panel()).assign(year=np.arange(240) % 4)
    frame.loc[5, ["firm", "year"]] = [None, 9]  # a year that only a dropped row has
    options = {"expand": fr.OneHot("year"), "missing": "drop"}
    features = ["a", "b", "year"]
    wanted = fr.fit(frame[features], frame.y, weights=frame.w, absorb=frame.firm, **options)
    whole = dd.from_pandas(frame, npartitions=11)
    shuffled = whole.shuffle("c", npartitions=3)
    for data, columns, absorb in [
        (whole, [*features, "firm"], "firm"),
        (whole, [*features, "firm"], ["firm"]),
        (whole, features, whole.firm.repartition(npartitions=3)),
        (whole, features, whole.firm.astype("category")),
        (whole, features, frame.firm),
        (shuffled, features, shuffled.firm),
    ]:
        found = fastreg.dask.fit(data[columns], data.y, weights=data.w, absorb=absorb, **options)
        assert_same(found, wanted)
    for absorb in (["firm", "year"], [whole.firm, whole.year], whole[["firm", "year"]]):
        with pytest.raises(ValueError, match="only one"):
            fastreg.dask.fit(whole[["a", "firm", "year"]], whole.y, absorb=absorb)


@pytest.mark.parametrize("column", [0, -1])
def test_a_singleton_that_dwarfs_the_other_rows_is_refused(column):
    rng = np.random.default_rng(0)
    keys = np.append(np.arange(40) // 4, 99)
    data = rng.normal(size=(41, 3))
    data[-1, column] = 1e20
    with pytest.raises(ValueError, match="level 99 has a single row"):
        by_accumulator(data[:, :2], data[:, 2], keys)
    rest = data[:-1, :2], data[:-1, 2]
    assert_allclose(by_accumulator(*rest, keys[:-1]).coef, fr.fit(*rest, absorb=keys[:-1]).coef)
