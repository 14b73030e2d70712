"""Compiling, and the cache on disk, in real subprocesses."""

import gc
import os
import platform
import shutil
from pathlib import Path

import numba
import numpy as np
import pytest

import fastreg
from fastreg._kernels.compiler import helper, kernel
from tests.problems import output_of, run_python, start_python


def test_a_helper_serves_each_kind_of_argument_and_users_functions_compile_as_ever(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    @helper
    def twice(x):
        return x + x

    @kernel
    def ours(values):
        return twice(values[0]), twice(3)

    @numba.njit
    def theirs(n):
        def square(i):  # a closure, which our pipeline would refuse
            return i * i + n

        return square(2)

    assert repr(ours(np.array([0.75]))) == "(1.5, 6)"
    assert gc.isenabled()
    assert theirs(3) == 7


def test_the_bounds_check_catches_a_kernel_that_strays():
    code = """
import numpy as np
from fastreg._kernels.copies import gather_rows
from fastreg._kernels.reduce import add_triangles
from fastreg._passes.compiled.slabs import table_of
array = np.ones((5, 1))
for call in (
    lambda: add_triangles(np.zeros((2, 3, 3)), np.zeros((2, 4, 4))),
    lambda: gather_rows(table_of([array]), np.array([5]), np.zeros(16)),
):
    try:
        call()
    except IndexError:
        print("caught")
"""
    assert run_python(code, FASTREG_CHECK_BOUNDS="1").split() == ["caught"] * 2


# A kernel that compiles in a moment. Its helper is in another file, where Numba sees no edit.
HELPER = """
from .compiler import helper
@helper
def combine(a, b):
    return a + b
"""
KERNEL = """
from .compiler import kernel
from .probe_helper import combine
@kernel
def probe(values):
    return combine(values[0], values[1])
"""
CALL = """
from numba.core import event
import numpy as np
from fastreg._kernels.probe import probe
with event.install_recorder("numba:compile") as compiled:
    answer = probe(np.array([3, 4], "{}"))
print(int(answer), "compiled" if compiled.buffer else "loaded")
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """A copy of the package with an empty cache, which Python finds from its working folder."""
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    package = tmp_path / "fastreg"
    shutil.copytree(Path(fastreg.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    (package / "_kernels/probe.py").write_text(KERNEL)
    (package / "_kernels/probe_helper.py").write_text(HELPER)
    return tmp_path


def test_a_cache_that_is_raced_truncated_and_outdated(install):
    racers = [start_python(CALL.format(dtype), install) for dtype in ("f8", "f4", "i4", "f8")]
    assert {output_of(racer).split()[0] for racer in racers} == {"7"}
    assert run_python(CALL.format("f4"), install) == "7 loaded"
    for file in install.rglob("*.nbc"):
        os.truncate(file, file.stat().st_size // 2)
    assert run_python(CALL.format("f8"), install) == "7 compiled"
    assert run_python(CALL.format("f8"), install) == "7 loaded"
    (install / "fastreg/_kernels/probe_helper.py").write_text(HELPER.replace("+", "*"))
    assert run_python(CALL.format("f8"), install) == "12 compiled"


def test_an_install_with_nowhere_to_write(install):
    # Files in the folders' places stop even a user whom permissions would not.
    blocked = install / "fastreg/_kernels/__pycache__"
    blocked.touch()
    places = {"HOME": str(blocked), "XDG_CACHE_HOME": str(blocked)}
    assert run_python(CALL.format("f8"), install, **places) == "7 compiled"
    assert not list(install.rglob("*.nbc"))


def test_a_compilation_is_announced_only_to_a_watcher(install):
    def notices(dtype, watched):
        code = f"""
import io, sys
class Terminal(io.StringIO):
    isatty = lambda self: {watched}
sys.stderr = Terminal()
{CALL.format(dtype)}
probe(np.array([3, 4], "{dtype}")[::-1])
print(sys.stderr.getvalue().count("compiling"), sys.stderr.getvalue().count("\\n"))
"""
        return run_python(code, install).splitlines()

    assert notices("f8", watched=True) == ["7 compiled", "1 1"]
    assert notices("f8", watched=True) == ["7 loaded", "0 0"]
    assert notices("f4", watched=False) == ["7 compiled", "0 0"]


FIT = """
import numpy as np, fastreg as fr
X = np.random.default_rng(0).normal(size=(400_000, 4))
y = X.sum(axis=1) + np.sin(np.arange(len(X)))
"""


def test_disabling_the_jit_changes_nothing(tmp_path):
    code = FIT + "print(fr.hypothesis(X, np.arange(5.0)).sum().hex())"
    compiled = run_python(code, NUMBA_DISABLE_JIT="1", NUMBA_CACHE_DIR=str(tmp_path))
    assert list(tmp_path.rglob("*.nbc"))
    assert compiled == run_python(code)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="compiles for an older x86")
def test_narrower_vectors_give_the_same_fit():
    code = """
from fastreg._kernels.simd.numbers import LANES
print(LANES)
A = np.column_stack([np.ones(len(X)), X])
print(np.allclose(fr.fit(X, y).theta, np.linalg.lstsq(A, y, rcond=None)[0], rtol=1e-10))
"""
    assert run_python(FIT + code, NUMBA_CPU_NAME="generic") == "4\nTrue"
