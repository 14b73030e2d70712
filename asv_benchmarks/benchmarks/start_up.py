"""New processes, from the start of Python to the answer, and the time spent compiling."""

import os
import pickle
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import fastreg as fr

from .common import SMALL, problem, sized
from .comparison import _Comparison, seconds_of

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
LARGE_DATA = """
import time
import numpy as np
import fastreg as fr
rng = np.random.default_rng(0)
X = rng.standard_normal((rows, 4))
y = X.sum(axis=1) + rng.standard_normal(rows)
shop, town, year = np.arange(rows) // 10, rng.integers(0, 50, rows), rng.integers(0, 9, rows)
data = dict(y=y, a=X[:, 0], b=X[:, 1], c=X[:, 2], shop=shop, town=town, year=year)
"""
TWICE = """
seconds = []
for _ in range(2):
    start = time.perf_counter()
    {}
    seconds.append(time.perf_counter() - start)
print(seconds[0] - seconds[1])
"""
KINDS_OF_CALL = {
    "A plain fit": "fr.fit(X, y)",
    "A fit with a redundant column": "fr.fit(X[:, [0, 1, 2, 2]], y, collinear='drop')",
    "A fit, its HC3 errors and its predictions": "fr.fit(X, y).robust(X, y).predict(X)",
    "A formula with a category": "fr.fit_formula('y ~ a * b + C(town)', data)",
    "One set of effects, clustered": "fr.fit_formula('y ~ a + b + c | shop', data, by='shop')",
    "Three sets of effects": "fr.fit_formula('y ~ a + b + c | shop + town + year', data)",
    "Gradient descent": "fr.gradient_descent(X, y)",
    "The lasso": "fr.fit(X, y, l1=0.1)",
    "`ridge_cv`": "fr.ridge_cv(X, y)",
    "`fit_groups`": "fr.fit_groups(X, y, by=shop)",
    "`fit_rolling`": "fr.fit_rolling(X, y, window=100)",
}


def _run_python(*arguments, cache=None):
    """What a new process prints, with the usual cache of kernels or another."""
    environment = dict(os.environ)
    if cache and not SMALL:  # compiling cannot be made small
        environment["NUMBA_CACHE_DIR"] = cache
    return subprocess.check_output([sys.executable, *arguments], env=environment)


def run_with_empty_cache(*arguments):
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
        run = run_with_empty_cache if "empty cache" in self.work else _run_python
        return partial(run, "-c", self.data + self.scripts[library])

    def error(self, library, answer):
        return None


def track_compile(kind):
    """A large call's first time less its second, with Numba's import."""
    script = f"rows = {sized(400_000)}" + LARGE_DATA + TWICE.format(KINDS_OF_CALL[kind])
    if SMALL:  # a process for each would take long, and compile nothing
        exec(script, {"print": float})
        return 0.0
    return float(run_with_empty_cache("-c", script))


track_compile.params = list(KINDS_OF_CALL)
track_compile.param_names = ["kind"]
track_compile.unit = "seconds"


def track_compile_readme_example():
    """The example's first run less its second."""
    example = re.search(r"```python\n(.*?)```", README.read_text(encoding="utf-8"), re.S).group(1)
    with tempfile.TemporaryDirectory() as cache:
        run = partial(_run_python, "-c", example, cache=cache)
        return seconds_of(run) - seconds_of(run)


track_compile_readme_example.unit = "seconds"


def track_precompile():
    return seconds_of(partial(run_with_empty_cache, "-m", "fastreg", "precompile"))


track_precompile.unit = "seconds"
track_precompile.timeout = 600
