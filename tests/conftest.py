import os
from pathlib import Path

import hypothesis
import matplotlib
import pytest

matplotlib.use("Agg")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def data():
    if not (folder := os.environ.get("FASTREG_REFERENCE_DATA")):
        pytest.skip("FASTREG_REFERENCE_DATA does not name a folder of reference data")
    return Path(folder)


@pytest.fixture
def early_lapack(monkeypatch):
    """Reach the factorisation for many features with fewer of them."""
    monkeypatch.setattr("fastreg._solvers.solution._LAPACK_FEATURES", 30)
