import os

# BLAS threads that spin while they wait would starve the other workers. NumPy reads this on import.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import math
import subprocess
import sys
from itertools import combinations, groupby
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

ROUTES = {
    "kernel_route": ["kernels"],
    "numpy_route": ["in_numpy"],
    "both_routes": ["kernels", "in_numpy"],
}


def pytest_addoption(parser):
    parser.addoption(
        "--exhaustive", action="store_true", help="run every combination of a pairwise test"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session):
    """Before a parallel run of everything, share out the compiling, which workers would repeat."""
    config = session.config
    if config.getoption("numprocesses", None) and config.args_source != config.ArgsSource.ARGS:
        subprocess.run([sys.executable, "-m", "fastreg", "precompile"], check=True)


def pytest_generate_tests(metafunc):
    """A test's own marker chooses its routes, or else its file's. The default is the kernels."""
    marked = [mark.name for mark in metafunc.definition.iter_markers() if mark.name in ROUTES]
    if marked:
        metafunc.parametrize("route", ROUTES[marked[0]], indirect=True)


def pairs_in(case):
    values = [(name, id(value)) for name, value in case.callspec.params.items()]
    return set(combinations(values, 2))


def covering(cases):
    """Few cases among which every pair of arguments still takes every pair of its values."""
    uncovered = {case: pairs_in(case) for case in cases}
    chosen = set()
    while any(uncovered.values()):
        best = max(cases, key=lambda case: len(uncovered[case]))
        chosen.add(best)
        uncovered = {case: pairs - uncovered[best] for case, pairs in uncovered.items()}
    return [case for case in cases if case in chosen]


def pytest_collection_modifyitems(config, items):
    if config.getoption("exhaustive"):
        return
    tests = [list(cases) for _, cases in groupby(items, lambda item: item.nodeid.split("[")[0])]
    items.clear()
    for cases in tests:
        items += covering(cases) if cases[0].get_closest_marker("pairwise") else cases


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
    monkeypatch.setattr("fastreg._solvers.direct.precision._LAPACK_FEATURES", 30)
