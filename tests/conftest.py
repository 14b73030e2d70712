import math
import os
from pathlib import Path

import hypothesis
import matplotlib
import matplotlib.pyplot as plt
import pytest

matplotlib.use("Agg")
hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    # The route is meant to stay the same for all of a test's examples.
    suppress_health_check=[
        hypothesis.HealthCheck.function_scoped_fixture,
        hypothesis.HealthCheck.too_slow,
    ],
)
hypothesis.settings.load_profile("seeded")


def pytest_generate_tests(metafunc):
    """Run each test with the kernels in charge, and again with small work in NumPy."""
    if not metafunc.definition.get_closest_marker("one_route"):
        metafunc.parametrize("route", ["kernels", "in_numpy"], indirect=True)


@pytest.fixture(autouse=True)
def route(request, monkeypatch):
    name = getattr(request, "param", "kernels")
    monkeypatch.setattr("fastreg._route._budget", 0.0 if name == "kernels" else math.inf)
    return name


@pytest.fixture(autouse=True)
def close_figures():
    """Matplotlib warns of a twenty-first open figure, in whichever test happens to make it."""
    yield
    plt.close("all")


@pytest.fixture
def data():
    if not (folder := os.environ.get("FASTREG_REFERENCE_DATA")):
        pytest.skip("FASTREG_REFERENCE_DATA does not name a folder of reference data")
    return Path(folder)


@pytest.fixture
def early_lapack(monkeypatch):
    """Reach the factorisation for many features with fewer of them."""
    monkeypatch.setattr("fastreg._solvers.direct.ladder._LAPACK_FEATURES", 30)
