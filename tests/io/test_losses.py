"""Saved fits of the other losses."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastreg as fr

pytestmark = pytest.mark.numpy_route
FILES = Path(__file__).parents[1] / "files"
ROWS = np.arange(60)
DATA = {"x": np.sin(ROWS**2), "o": np.cos(ROWS) / 3, "g": ROWS % 12, "n": ROWS**3 % 7}
DATA["y"] = DATA["x"] + np.tan(ROWS**3)
MAKERS = {
    "poisson": lambda: fr.fit_formula("n ~ x", DATA, loss="poisson", offset="o", by="g"),
    "quantiles": lambda: fr.fit_formula("y ~ x", DATA, loss=fr.Quantile([0.33, 0.71])),
    "huber": lambda: fr.fit_formula("y ~ x", DATA, loss=fr.Huber(1.5, "joint")),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_version_4_files_open(kind):
    saved, fresh = fr.load(FILES / f"v4-{kind}.json"), MAKERS[kind]()
    assert saved.loss == fresh.loss
    for name in ("theta", "pvalues", "deviance", "r2", "aic"):
        assert_allclose(getattr(saved, name), getattr(fresh, name), 1e-7)
    assert_allclose(saved.residuals(DATA), fresh.residuals(DATA), atol=1e-7)


def test_a_file_has_the_documented_keys(tmp_path):
    MAKERS["poisson"]().save(tmp_path / "fit.json")
    content = json.loads((tmp_path / "fit.json").read_text())["content"]
    assert content["loss"] == {"name": "poisson"} and content["design"]["offset"] == "o"
    assert content["arrays"]["dispersion_root"]["values"] == [1]
