"""Threads, forks, signals and the compile cache, in real subprocesses."""

import os
import platform
import shutil
import signal
import time
from pathlib import Path

import pytest

import fastreg
from tests.problems import output_of, run_python, start_python

PRELUDE = """
import numpy as np, fastreg as fr
rng = np.random.default_rng(0)
X = rng.normal(size=(200_000, 6))
y = X.sum(axis=1) + rng.normal(size=len(X))
def bits(_=None):
    return fr.fit(X, y).theta.tobytes()
"""
LINE = """
import numpy as np, fastreg as fr
fr._route.put_kernels_in_charge()
rows = np.arange(1000)
x = (rows // 2).astype("{}")
print(fr.fit(x, 1 + 2 * x + (-1) ** rows).theta.round(9).tolist())
"""
pytestmark = pytest.mark.one_route
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def test_many_threads_at_once():
    code = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(8) as pool:
    print(len(set(pool.map(bits, range(64))) | {bits()}))
"""
    assert run_python(PRELUDE + code) == "1"


@posix
def test_forked_children_joblib_workers_and_exit_handlers():
    code = """
import atexit, joblib, multiprocessing
first = bits()
with multiprocessing.get_context("fork").Pool(2) as pool:
    found = pool.map(bits, range(4))
found += joblib.Parallel(2)(joblib.delayed(bits)() for _ in range(4))
atexit.register(lambda: print(set(found) == {first, bits()}))
"""
    assert run_python(PRELUDE + code) == "True"


def test_the_same_bits_on_any_thread_count():
    code = """
fr.precompile()
def everything(threads):
    fr.set_threads(threads)
    results = (
        fr.fit(X, y, precision="extended").theta, fr.gradient(X, y, np.ones(7)),
        fr.Scaler.fit(X).scale,
        fr.gradient_descent(X, y, method="conjugate").theta, fr.fit_rolling(X, y, 50).theta,
        fr.fit_groups(X, y, np.arange(len(X)) % 999).theta,
    )
    return bits() + b"".join(result.tobytes() for result in results)
print(len({everything(threads) for threads in (1, 2, 3, 16)}))
"""
    assert run_python(PRELUDE + code) == "1"


@posix
def test_a_long_descent_answers_ctrl_c():
    code = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
fr.gradient_descent(X, y, epochs=9, tol=0)
try:
    print("started", flush=True)
    fr.gradient_descent(X, y, epochs=10**12, tol=0)
except KeyboardInterrupt:
    print("interrupted")
"""
    process = start_python(PRELUDE + code)
    assert process.stdout.readline() == "started\n"
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    assert output_of(process) == "interrupted"


def test_a_fit_imports_and_compiles_only_what_it_uses():
    code = """
import sys
bits()
optional = {"pandas", "narwhals", "sklearn", "scipy.stats", "matplotlib", "dask", "tqdm"}
print(sorted(optional & set(sys.modules)))
print(fr._kernels.sweep.sweep_tiles.signatures + fr._kernels.loading.expand_columns.signatures)
"""
    assert run_python(PRELUDE + code) == "[]\n[]"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """A copy of the package with an empty cache, which Python finds from its working folder."""
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    shutil.copytree(
        Path(fastreg.__file__).parent, tmp_path / "fastreg", ignore=lambda *_: ["__pycache__"]
    )
    return tmp_path


def test_a_cache_that_is_raced_truncated_and_outdated(install):
    racers = [start_python(LINE.format(dtype), install) for dtype in ("f8", "f4", "i4", "f8")]
    assert {output_of(racer) for racer in racers} == {"[1.0, 2.0]"}
    assert run_python(LINE.format("f4"), install) == "[1.0, 2.0]"
    for suffix in ("nbi", "nbc"):
        cached = list(install.rglob(f"*.{suffix}"))
        assert cached
        for file in cached:
            os.truncate(file, file.stat().st_size // 2)
        assert run_python(LINE.format("f8"), install) == "[1.0, 2.0]"
    helper = install / "fastreg/_kernels/simd/arithmetic.py"
    helper.write_text(
        helper.read_text().replace("builder.fdiv(x[0], y[0])", "builder.fmul(x[0], y[0])")
    )
    assert run_python(LINE.format("f8"), install) != "[1.0, 2.0]"


def test_an_install_with_nowhere_to_write(install):
    # Files in the folders' places stop even a user whom permissions would not.
    blocked = install / "fastreg/_kernels/__pycache__"
    blocked.touch()
    assert (
        run_python(LINE.format("f8"), install, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
        == "[1.0, 2.0]"
    )
    assert not list(install.rglob("*.nbi"))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="compiles for an older x86")
def test_narrower_vectors_give_the_same_fit():
    code = """
from fastreg._kernels.simd.numbers import LANES
print(LANES)
A = np.column_stack([np.ones(len(X)), X])
print(np.allclose(fr.fit(X, y).theta, np.linalg.lstsq(A, y, rcond=None)[0], rtol=1e-10))
"""
    assert run_python(PRELUDE + code, NUMBA_CPU_NAME="x86-64", NUMBA_CPU_FEATURES="") == "4\nTrue"
