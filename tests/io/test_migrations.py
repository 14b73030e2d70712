"""The steps from each version of the file format to the next."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastreg as fr
from fastreg._io import storage

FILES = Path(__file__).parents[1] / "files"


def write_as(version, path, kind, content):
    storage.write(path, kind, content)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": version}))


def test_there_are_files_of_every_version():
    versions = {json.loads(path.read_bytes())["version"] for path in FILES.glob("*.json")}
    assert versions == set(range(1, storage.VERSION + 1))


@pytest.mark.parametrize("path", sorted(FILES.glob("*.json")), ids=lambda path: path.stem)
def test_migrated_content_is_of_the_current_version(path, tmp_path):
    storage.write(tmp_path / "new.json", *storage.read(path))
    assert repr(fr.load(tmp_path / "new.json")) == repr(fr.load(path))


def test_version_1_moments_of_many_targets_are_split_into_chunks(tmp_path):
    random = np.random.default_rng(0)
    X, Y = random.normal(size=(40, 3)), random.normal(size=(40, 110))
    fr.Accumulator().update(X[:30], Y[:30]).save(tmp_path / "total")
    kind, content = storage.read(tmp_path / "total")
    rows = np.column_stack([X, Y, np.ones(40)])[:30]
    triangle = (rows.T @ rows)[np.tril_indices(114)]
    whole = {
        "products": [triangle, 0 * triangle],
        "affine": [np.zeros(114), np.ones(114), np.full(114, 1e-14)],
        "count": 30,
        "log_weight": 0.0,
        "roundoff": 1e-16,
    }
    write_as(1, tmp_path / "total", kind, content | {"arrays": storage.encode_arrays(whole)})
    fit = fr.load(tmp_path / "total").update(X[30:], Y[30:]).solve()
    expected = np.linalg.lstsq(np.column_stack([np.ones(40), X]), Y, rcond=None)[0]
    assert_allclose(fit.theta, expected, atol=1e-12)


@pytest.mark.parametrize("by", [None, np.arange(40) % 8], ids=["rows", "clusters"])
def test_a_robust_f_test_of_version_2_needs_no_count_of_clusters_or_is_nan(by, tmp_path):
    random = np.random.default_rng(1)
    X, y = random.normal(size=(40, 2)), random.normal(size=40)
    fit = fr.fit(X, y).robust(X, y, "HC1" if by is None else "cluster", by=by, use_t=False)
    fit.save(tmp_path / "fit")
    kind, content = storage.read(tmp_path / "fit")
    del content["arrays"]["f_freedom"]
    write_as(2, tmp_path / "fit", kind, content)
    assert_allclose(fr.load(tmp_path / "fit").f_pvalue, fit.f_pvalue if by is None else np.nan)


@pytest.mark.parametrize("content", [None, {}, {"design": 3}, {"design": {}}])
def test_content_that_cannot_be_migrated_is_called_damaged(content, tmp_path):
    write_as(1, tmp_path / "bad", "accumulator", content)
    with pytest.raises(ValueError, match="is damaged"):
        fr.load(tmp_path / "bad")


@pytest.mark.parametrize("unit", ["ns", "us"])
def test_version_1_labels_that_count_nanoseconds_match_durations(unit, tmp_path):
    counts = np.array([1_000, 2_000, 10**9] * 2)
    fr.fit(counts, [1, 2, 4] * 2, expand=fr.OneHot(0)).save(tmp_path / "fit")
    write_as(1, tmp_path / "fit", *storage.read(tmp_path / "fit"))
    for rows in (counts, counts.astype("m8[ns]").astype(f"m8[{unit}]")):
        assert_allclose(fr.load(tmp_path / "fit").predict(rows), [1, 2, 4] * 2)
