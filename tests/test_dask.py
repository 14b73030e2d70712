"""Dask collections, on the local scheduler and on a real cluster."""

import os

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import fastreg as fr
import fastreg.dask

from .problems import close, conditioned, problem, some_weights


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
    with pytest.raises(ValueError, match="10 partitions but y has 2"):
        fastreg.dask.fit(lazy[mask], da.from_array(y[kept], 400))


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
