"""New processes, from the start of Python to the answer, and the time spent compiling."""

import os
import pickle
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import fastreg as fr

from .common import SMALL, problem
from .comparison import _Comparison

README = Path(__file__).parents[2] / "README.md"

HOUSES = """
import numpy as np
X = np.array([[1706, 2, 8], [1321, 3, 6], [601, 7, 3], [370, 11, 2], [180, 8, 2]])
y = np.array([163, 122, 57, 32, 15])
"""
MANY_ROWS = """
import numpy as np
rng = np.random.default_rng(0)
X = rng.random((600_000, 3))
y = rng.random(600_000)
"""
BOTH_SOLVERS = {
    "fastreg": """
import fastreg as fr
fr.normal_equation(X, y).predict(X)
fr.gradient_descent(X, y, epochs=100_000).predict(X)
""",
    "scikit-learn": """
from sklearn.linear_model import LinearRegression, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
LinearRegression().fit(X, y).predict(X)
make_pipeline(StandardScaler(), SGDRegressor(max_iter=100_000)).fit(X, y).predict(X)
""",
}
LOAD_AND_PREDICT = {
    "fastreg": """
import fastreg as fr
fr.load("model.json").predict([[1.0, 2.0, 3.0]])
""",
    "scikit-learn": """
import pickle
with open("model.pickle", "rb") as file:
    pickle.load(file).predict([[1.0, 2.0, 3.0]])
""",
}
FIT = {
    "fastreg": """
import fastreg as fr
fr.fit(X, y).theta
""",
    "scikit-learn": """
from sklearn.linear_model import LinearRegression
LinearRegression().fit(X, y)
""",
}
SCRIPTS = {
    "the house table by both solvers, empty cache": (HOUSES, BOTH_SOLVERS),
    "load a model and predict a row, empty cache": ("", LOAD_AND_PREDICT),
    "fit 600,000 × 3, warm cache": (MANY_ROWS, FIT),
    "fit 600,000 × 3, empty cache": (MANY_ROWS, FIT),
}


def _run_python(*arguments, cache=None):
    """The seconds that a new process takes, with the usual cache of kernels or another."""
    environment = dict(os.environ)
    if cache and not SMALL:  # compiling cannot be made small
        environment["NUMBA_CACHE_DIR"] = cache
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, *arguments], env=environment, check=True, stdout=subprocess.DEVNULL
    )
    return time.perf_counter() - start


def _run_with_empty_cache(*arguments):
    with tempfile.TemporaryDirectory() as cache:
        return _run_python(*arguments, cache=cache)


class NewProcess(_Comparison):
    title = "New process"
    section = "start-up"
    works = list(SCRIPTS)
    libraries = ["fastreg", "scikit-learn"]

    def choose_route(self):
        """Each new process chooses its own."""

    def load(self, work):
        self.data, self.scripts = SCRIPTS[work]

    def prepare(self, library):
        # asv gives each class a working folder of its own.
        X, y = problem(100, 3)
        if library == "fastreg":
            fr.fit(X, y).save("model.json")
        else:
            from sklearn.linear_model import LinearRegression

            Path("model.pickle").write_bytes(pickle.dumps(LinearRegression().fit(X, y)))
        run = _run_with_empty_cache if "empty cache" in self.work else _run_python
        return partial(run, "-c", self.data + self.scripts[library])

    def error(self, library, answer):
        return None


def track_compile_readme_example():
    """The example's first run less its second."""
    example = re.search(r"```python\n(.*?)```", README.read_text(encoding="utf-8"), re.S).group(1)
    with tempfile.TemporaryDirectory() as cache:
        first = _run_python("-c", example, cache=cache)
        second = _run_python("-c", example, cache=cache)
    return first - second


track_compile_readme_example.unit = "seconds"


def track_precompile():
    return _run_with_empty_cache("-m", "fastreg", "precompile")


track_precompile.unit = "seconds"
