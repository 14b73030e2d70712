"""Dask collections, on the local scheduler and on a real cluster."""

import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import fastreg as fr
import fastreg.dask
from tests import reference
from tests.problems import close, conditioned, noting_warnings, problem, some_weights


@pytest.mark.parametrize("chunks", [(-1, -1), (70, 2), ((0, 1, 999, 0), 3)])
@pytest.mark.parametrize("k", [None, 2])
def test_any_chunking(chunks, k):
    (X, y), weights = problem(1000, 3, k), some_weights(1000)
    fit = fastreg.dask.fit(da.from_array(X, chunks), da.from_array(y, 333), weights=weights)
    close(fit.theta, fr.fit(X, y, weights=weights).theta)
    close(fit.stderr, fr.fit(X, y, weights=weights).stderr)


def test_unknown_chunk_sizes():
    X, y = problem(1000, 3)
    lazy, kept = da.from_array(X, (100, 3)), np.arange(1000) % 500 > 150
    mask = da.from_array(kept, 100)
    close(
        fastreg.dask.fit(lazy[mask], da.from_array(y, 100)[mask]).theta,
        fr.fit(X[kept], y[kept]).theta,
    )
    for target in (da.from_array(y[kept], 400), da.from_array(y[kept], 70), y[kept]):
        close(fastreg.dask.fit(lazy[mask], target).theta, reference.solve(X[kept], y[kept]))
    with pytest.raises(ValueError, match="X has 698 rows but y has 1000"):
        fastreg.dask.fit(lazy[mask], da.from_array(y, 100))


def test_frames_with_categories_gaps_and_empty_partitions():
    X, y = problem(600, 1)
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.repeat(list("cabdzz"), 100), "y": y})
    frame.loc[frame.kind == "d", "x"] = np.nan
    lazy, options = dd.from_pandas(frame, 6), {"expand": fr.OneHot("kind"), "missing": "drop"}
    lazy, frame = lazy[lazy.kind != "z"], frame[frame.kind != "z"]
    fit, expected = (
        fastreg.dask.fit(lazy[["x", "kind"]], lazy.y, **options),
        fr.fit(frame[["x", "kind"]], frame.y, **options),
    )
    assert fit.names == expected.names
    close(fit.theta, expected.theta)


def test_hard_data_gets_a_second_pass():
    X, y = conditioned(np.random.default_rng(0), 60_000, 4, 1e8), problem(60_000, 1)[1]
    close(fastreg.dask.fit(da.from_array(X, (30_000, 4)), y).theta, fr.fit(X, y).theta)


def test_a_collection_is_never_computed_in_silence():
    for lazy in (da.ones((4, 1)), dd.from_pandas(pd.DataFrame({"a": range(4)}), 2)):
        with pytest.raises(TypeError, match=r"fastreg\.dask\.fit"):
            fr.fit(lazy, np.ones(4))


def test_a_cluster_survives_a_killed_worker_and_names_a_bad_partition(tmp_path):
    X, y = problem(4000, 3)
    marker = tmp_path / "killed"

    def die_once(block, block_id=None):
        if block_id[0] == 5 and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": str(tmp_path),
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster):
        lazy = da.from_array(X, (400, 3)).map_blocks(die_once, meta=X[:0])
        close(fastreg.dask.fit(lazy, y).theta, fr.fit(X, y).theta)
        assert marker.exists()
        X[1207, 2] = np.nan
        with pytest.raises(ValueError, match=r"partition 3: X column 2 .* row 7"):
            fastreg.dask.fit(da.from_array(X, (400, 3)), y)


def test_masks_survive_chunked_columns():
    X, y = problem(40, 2)
    masked = np.ma.masked_greater(X, 1.5)
    fit = fastreg.dask.fit(da.from_array(masked, (10, 1), asarray=False), y, missing="drop")
    close(fit.theta, fr.fit(masked, y, missing="drop").theta)


def rows(m=1200):
    X, y = problem(m, 3)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y, "w": some_weights(m)})
    rng = np.random.default_rng(1)
    return frame.assign(k=rng.integers(40, size=m), id=rng.permutation(m), unused=X[:, 2])


def lookup():
    return dd.from_pandas(pd.DataFrame({"k": range(40), "u": np.arange(40.0)}), 3)


STEPS = {
    "as read": lambda g: g,
    "merged": lambda g: g.merge(lookup(), on="k", broadcast=False),
    "broadcast": lambda g: g.merge(lookup(), on="k", broadcast=True),
    "sorted": lambda g: g.sort_values("k"),
    "shuffled": lambda g: g.shuffle("k").reset_index(drop=True),
    "shuffled by tasks": lambda g: g.shuffle("k", shuffle_method="tasks"),
    "indexed": lambda g: g.set_index("k"),
    "reset": lambda g: g.reset_index(drop=True),
    "filtered": lambda g: g[g.k > 9],
    "merged and filtered": lambda g: STEPS["filtered"](STEPS["merged"](g)),
    "repartitioned": lambda g: STEPS["merged"](g).repartition(npartitions=2),
    "deduplicated": lambda g: g.drop_duplicates("id"),
}
IN_ORDER = ["as read", "reset", "filtered"]
# A cluster shuffles in its own way, and each of these asks it to in another manner.
ON_A_CLUSTER = ["as read", "merged", "sorted", "shuffled", "indexed", "deduplicated"]
each_step = pytest.mark.parametrize(
    ("scheduler", "step"),
    [("default", step) for step in STEPS] + [("cluster", step) for step in ON_A_CLUSTER],
    indirect=["scheduler"],
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("parquet")
    dd.from_pandas(rows(), 8).to_parquet(path)
    return path


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": str(tmp_path_factory.mktemp("cluster")),
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(params=["default", "cluster"])
def scheduler(request):
    if request.param == "default":
        yield
        return
    client = request.getfixturevalue("client")
    with (
        client.as_current(),
        dask.config.set({"scheduler": client, "dataframe.shuffle.method": "p2p"}),
    ):
        yield


def expected_theta(step, weighted=False):
    frame = rows()
    frame = frame[frame.k > 9] if "filtered" in step else frame
    roots = np.sqrt(frame.w.to_numpy()) if weighted else np.ones(len(frame))
    design = np.column_stack([np.ones(len(frame)), frame.a, frame.b])
    return np.linalg.lstsq(design * roots[:, None], frame.y * roots, rcond=None)[0]


@each_step
def test_columns_of_one_frame_stay_paired(folder, scheduler, step):
    g = STEPS[step](dd.read_parquet(folder))
    close(fastreg.dask.fit(g[["a", "b"]], g["y"]).theta, expected_theta(step))
    fit = fastreg.dask.fit(g[["a", "b"]], g[["y"]] * 2, weights=g.w / 3)
    close(fit.theta[:, 0], 2 * expected_theta(step, weighted=True))
    assert fit.names == ("intercept", "a", "b")


@each_step
def test_arrays_made_apart_are_paired_or_refused(folder, scheduler, step):
    g = STEPS[step](dd.read_parquet(folder))
    X = g[["a", "b"]]
    pairs = [(X.values, g.y.values), (X, g.y.to_dask_array())]
    if step in IN_ORDER:
        pairs.append((X.values.compute_chunk_sizes(), g.y))
    for pair in pairs:
        try:
            fit = fastreg.dask.fit(*pair)
        except ValueError as error:
            assert step not in IN_ORDER and "one Dask data frame" in str(error)
        else:
            close(fit.theta, expected_theta(step))
    whole = g[["a", "b", "y"]].values
    close(fastreg.dask.fit(whole[:, :2], whole[:, 2]).theta, expected_theta(step))


def test_separate_frames_are_checked_by_their_index():
    frame = rows()
    X, y = dd.from_pandas(frame, 5), dd.from_pandas(frame[::-1].reset_index(drop=True), 3)
    fit = fastreg.dask.fit(X.set_index("id")[["a", "b"]], y.set_index("id").y)
    close(fit.theta, expected_theta(""))
    with pytest.raises(ValueError, match="may not pair up"):
        fastreg.dask.fit(X.set_index("k")[["a", "b"]], y.set_index("k").y)
    with pytest.raises(ValueError, match="may not pair up"):
        fastreg.dask.fit(X.shuffle("k")[["a", "b"]], frame.y.to_numpy())
    with pytest.raises(ValueError, match="different pandas indexes"):
        fastreg.dask.fit(X[["a", "b"]], frame.y[::-1])


def test_permuted_arrays_are_not_taken_for_shuffled_frames():
    (X, y), order = problem(300, 2), np.random.default_rng(0).permutation(300)
    fit = fastreg.dask.fit(da.from_array(X, 50)[order], da.from_array(y, 70)[order])
    close(fit.theta, reference.solve(X, y))


@pytest.mark.parametrize("step", ["as read", "merged"])
def test_only_the_needed_columns_are_read(folder, monkeypatch, step):
    asked = set()
    read = pq.ParquetFile.read

    def spy(self, columns=None, **options):
        asked.update(columns)
        return read(self, columns, **options)

    monkeypatch.setattr(pq.ParquetFile, "read", spy)
    g = STEPS[step](dd.read_parquet(folder))
    fastreg.dask.fit(g[["a", "b"]], g.y)
    assert asked & set(rows()) == {"a", "b", "y"} | ({"k"} if step == "merged" else set())


def test_xarray(scheduler):
    X, y = problem(200, 2)
    time = {"time": np.arange(200)}
    lazy = xr.DataArray(X, time, ("time", "feature")).chunk({"time": 60, "feature": 1})
    target = xr.DataArray(y, time, "time")
    for given in (target, target.chunk(45)):
        close(fastreg.dask.fit(lazy, given).theta, reference.solve(X, y))
    with pytest.raises(ValueError, match="other coordinates"):
        fastreg.dask.fit(lazy, target[::-1])
    with pytest.raises(TypeError, match="to_dask_dataframe"):
        fastreg.dask.fit(lazy.to_dataset(name="x"), target)


@pytest.mark.parametrize("kind", ["intervals", "durations", "large"])
def test_levels_are_in_the_order_that_they_have_in_memory(scheduler, kind):
    frame = rows().sort_values("k", ascending=False, ignore_index=True)
    frame["level"] = {
        "intervals": pd.cut(frame.k, [-1, 2, 9, 10, 25, 40]),
        "durations": pd.to_timedelta(frame.k // 8 * 5, "h"),
        "large": frame.k // 8 + 2**60,
    }[kind]
    g = dd.from_pandas(frame, 5)
    if kind != "intervals":  # which a cluster cannot shuffle
        g = g.shuffle("k")
    options = {"expand": fr.OneHot("level", base=False), "intercept": False}
    fit = fastreg.dask.fit(g[["level"]], g.y, **options)
    assert fit.names == fr.fit(frame[["level"]], frame.y, **options).names
    close(fit.theta, frame.groupby("level", observed=True).y.mean().to_numpy())


def test_warnings_reach_the_caller_once(scheduler):
    frame = rows().assign(gaps=lambda f: f.y.where(f.k > 0))
    g = dd.from_pandas(frame, 4)
    _, told = noting_warnings(fastreg.dask.fit, g[["a"]], g[["y", "gaps"]], missing="drop")
    assert told == [fr.FastregWarning]


@pytest.mark.parametrize("expand", [None, fr.OneHot("k")])
def test_an_empty_column_is_named(expand):
    g = dd.from_pandas(rows().assign(b=np.nan), 3)
    with pytest.raises(ValueError, match="every value of X column 'b'"):
        fastreg.dask.fit(g[["k", "b"]], g.y, missing="drop", expand=expand)


@pytest.mark.parametrize("arrow", [False, True])
def test_columns_that_are_read_apart(folder, arrow):
    options = {"filesystem": "arrow"} if arrow else {}
    X = dd.read_parquet(folder, columns=["a", "b"], **options)
    y = dd.read_parquet(folder, columns=["y"], **options)
    close(fastreg.dask.fit(X, y["y"]).theta, expected_theta(""))
    close(fastreg.dask.fit(X, dd.read_parquet(folder, **options).y).theta, expected_theta(""))


@pytest.mark.parametrize("step", ["as read", "merged", "sorted", "indexed"])
def test_columns_that_are_worked_on_apart(folder, step):
    g = STEPS[step](dd.read_parquet(folder))
    features = ["a", "b"]
    close(fastreg.dask.fit(g[g.id >= 0][features], g.y[g.id >= 0]).theta, expected_theta(""))
    close(fastreg.dask.fit(g[features].dropna(), g.y.fillna(0)).theta, expected_theta(""))
    centred = g[features] - g[features].mean()
    close(fastreg.dask.fit(centred, g.y - g.y.mean()).coef, expected_theta("")[1:])
    with pytest.raises(ValueError, match="rows"):
        fastreg.dask.fit(g[g.id > 5][features], g.y)


def test_effects_terms_and_counts_travel(folder, scheduler):
    frame = rows()
    g = STEPS["merged"](dd.read_parquet(folder))
    options = {"absorb": "k", "expand": fr.Terms("bs(a, df=4) + scale(b)")}
    fit = fastreg.dask.fit(g[["a", "b", "k"]], g.y, weights=fr.Counts(g.id % 3), **options)
    repeated = frame.loc[frame.index.repeat(frame.id % 3)]
    right = fr.fit(repeated[["a", "b", "k"]], repeated.y, **options)
    close(fit.theta, right.theta)
    close(fit.stderr, right.stderr)


@pytest.mark.parametrize("step", ["as read", "shuffled by tasks"])
def test_what_was_persisted_apart_is_refused_and_the_cure_works(folder, scheduler, step):
    g = STEPS[step](dd.read_parquet(folder)).reset_index(drop=True)
    X = g[["a", "b"]]
    pairs = [
        (X.persist(), g.y.persist()),
        dask.persist(X, g.y),
        (X.persist(), g.y.compute()),
        (X.persist().values, g.y.persist().values),
        ((2 * X.values).persist(), (2 * g.y.values).persist()),
        (X.values.compute_chunk_sizes().persist(), g.y.values.compute_chunk_sizes().persist()),
    ]
    if step != "as read":
        arrays = X.values.compute_chunk_sizes(), g.y.values.compute_chunk_sizes()
        pairs.append([array.astype("f4").persist() for array in arrays])
    for pair in pairs:
        with pytest.raises(ValueError, match="persist that whole frame"):
            fastreg.dask.fit(*pair)
    whole = g.persist()
    array = g[["a", "b", "y"]].values.persist()
    features = whole[["a", "b"]]
    for pair in (features, whole.y), (features.values, whole.y), (array[:, :2], array[:, 2]):
        close(fastreg.dask.fit(*pair).theta, expected_theta(step))


def test_what_was_persisted_in_a_certain_order_pairs_up(scheduler):
    frame = rows()
    g = dd.from_pandas(frame, 4)
    X = da.from_array(frame[["a", "b"]].to_numpy(), 300) + 0
    y = da.from_array(frame.y.to_numpy(), 300) + 0
    everywhere = y < np.inf
    for pair in [
        (g[["a", "b"]].persist(), g.y.persist()),
        (g[["a", "b"]].persist(), frame.y.to_numpy()),
        (X.persist(), y.persist()),
        (X.persist()[everywhere], y.persist()[everywhere]),
    ]:
        close(fastreg.dask.fit(*pair).theta, expected_theta(""))
    tied = g.set_index("k")
    with pytest.raises(ValueError, match="may not pair up"):
        fastreg.dask.fit(tied[["a", "b"]].persist(), tied.y.persist())


@pytest.mark.parametrize("keyed", [False, True])
def test_partitions_are_summed_again_if_their_total_falls_short(keyed, monkeypatch):
    monkeypatch.setattr("fastreg._batches.totals.stays_accurate", lambda *_, **__: True)
    monkeypatch.setattr("fastreg._batches.panel_totals.stays_accurate", lambda *_, **__: True)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(24_000, 5))
    X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    y = X.sum(axis=1) + rng.normal(size=24_000)
    keys = np.arange(24_000) % 7 if keyed else None
    fit, warned = noting_warnings(fastreg.dask.fit, da.from_array(X, (8000, 5)), y, absorb=keys)
    assert not warned
    close(fit.coef, fr.fit(X, y, absorb=keys, precision="extended").coef)
