"""Which work waits for the compiler, and what is said when it does, in real subprocesses."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fastreg
from tests.problems import run_python

pytestmark = pytest.mark.one_route

PRELUDE = """
import sys, numpy as np, fastreg as fr
rng = np.random.default_rng(0)
X = rng.normal(size=(2000, 4))
y = X.sum(axis=1) + rng.normal(size=len(X))
"""
LARGE = "fr.fit(np.tile(X, (200, 1)), np.tile(y, 200))\n"


def test_importing_loads_neither_numba_nor_scipy():
    assert (
        run_python("import sys, fastreg; print({'numba', 'scipy'} & set(sys.modules))") == "set()"
    )


def test_small_work_needs_no_numba(tmp_path):
    code = """
import pandas as pd
frame = pd.DataFrame(X, columns=list("abcd")).assign(town=rng.choice(list("pqr"), len(X)))
terms = [fr.Polynomial(2, columns="a"), fr.OneHot("town")]
fit = fr.fit(frame, y, weights=y**2, expand=terms)
fit.summary(), fit.predict_interval(frame), fit.robust(frame, y, weights=y**2).pvalues
fit.save("fit.json")
fr.load("fit.json").predict(frame[:1])
theta = fr.normal_equation(X, y, l2=1.0).theta
fr.hypothesis(X, theta), fr.cost(X, y, theta), fr.gradient(X, y, theta)
fr.gradient_descent(X, y).predict(X[:1])
fr.Scaler.fit(X).transform(X)
fr.fit(X, X.sum(axis=1))
fr.fit(X[:, :1] + 1e-7 * X, y)
fr.fit(rng.normal(size=(20, 500)), y[:20], l2=1.0)
fr.fit(np.tile(X, (100, 1)), np.tile(y, 100))
print("numba" in sys.modules)
"""
    assert run_python(PRELUDE + code, tmp_path) == "False"


def test_a_hot_loop_moves_to_the_kernels_at_the_same_call_every_time():
    code = """
calls = 0
while "numba" not in sys.modules:
    calls += 1
    fit = fr.fit(X, y)
print(calls, fit.theta.tobytes().hex())
"""
    first = run_python(PRELUDE + code)
    assert 50 < int(first.split()[0]) < 2000
    assert run_python(PRELUDE + code) == first


def test_kernels_from_the_cache_need_no_scipy_linalg():
    run_python(PRELUDE + LARGE)
    assert run_python(PRELUDE + LARGE + "print('scipy.linalg' in sys.modules)") == "False"


def test_after_precompile_nothing_compiles():
    subprocess.run([sys.executable, "-m", "fastreg", "precompile"], check=True, capture_output=True)
    code = """
import warnings, pandas as pd
from numba.core import event
from scipy import sparse
warnings.simplefilter("ignore")
with event.install_recorder("numba:compile") as compiled:
    fr.precompile()
    keys, hard = rng.integers(0, 100, len(X)), X[:, [0, 1, 1]]
    for data in (X, hard, X.astype("f4"), np.asfortranarray(X), pd.DataFrame((9 * X).astype(int))):
        for options in ({}, {"weights": y**2, "missing": "drop", "expand": fr.Polynomial(2)}):
            fr.fit(data, y, **options).predict_interval(data)
            fr.fit(data[:9], y[:9]).predict(data[:3])
            fr.gradient_descent(data, y, **options)
            fr.ridge_cv(data, y, [1, 2], folds=keys % 3, **options)
            fr.fit_groups(data, y, keys, **options).predict(data, keys)
            fr.fit_rolling(data, y, 600, half_life=50, **options)
            fr.fit_rolling(data, y, 30, times=np.arange(len(y)), by=keys % 2, **options)
            fr.fit_each(data, X**2, **options).predict(data)
    fr.gradient_descent(sparse.csc_array(X), y, method="conjugate")
print([event.data["dispatcher"].__name__ for _, event in compiled.buffer if event.is_start])
"""
    assert run_python(PRELUDE + code) == "[]"


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_compilation_is_announced_only_to_a_watcher(empty_cache):
    code = """
import io
class Terminal(io.StringIO):
    isatty = lambda self: self.watched
sys.stderr = Terminal()
sys.stderr.watched = {}
{}
print(sys.stderr.getvalue().count("compiling"), sys.stderr.getvalue().count("\\n"))
"""
    assert run_python(PRELUDE + code.format(True, LARGE)) == "1 1"
    assert run_python(PRELUDE + code.format(True, LARGE)) == "0 0"
    weighted = "fr.fit(np.tile(X, (200, 1)), np.tile(y, 200), weights=np.ones(400_000))"
    assert run_python(PRELUDE + code.format(False, weighted)) == "0 0"


def test_disabling_the_jit_changes_nothing(empty_cache):
    code = PRELUDE + f"print({LARGE.strip()}.theta.tolist())"
    assert run_python(code, NUMBA_DISABLE_JIT="1") == run_python(code)


def test_a_zipped_install_is_cached_and_never_stale(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    package = tmp_path / "source/fastreg"
    shutil.copytree(Path(fastreg.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    code = """
from numba.core import event
assert ".zip" in fr.__file__
with event.install_recorder("numba:compile") as compiled:
    theta = fr.fit(np.tile(X, (200, 1)), np.tile(y, 200)).theta
print(bool(compiled.buffer), np.allclose(theta[1:], 1, atol=0.2))
"""

    def install():
        return shutil.make_archive(str(tmp_path / "packed"), "zip", package.parent)

    def run():
        places = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
        return run_python(PRELUDE + code, tmp_path, PYTHONPATH=archive, **places)

    archive = install()
    assert [run(), run()] == ["True True", "False True"]
    helper = package / "_kernels/simd/grids.py"
    helper.write_text(helper.read_text() + "# an upgrade\n")
    install()
    assert run() == "True True"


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
