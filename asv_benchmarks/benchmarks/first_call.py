"""A new process that imports a library and fits 1,000 × 4."""

import importlib.util
import os
import subprocess
import sys
import tempfile

DATA = (
    "import numpy as np; r = np.random.default_rng(0); X, y = r.random((1000, 4)), r.random(1000); "
)
FASTREG = "import fastreg; fastreg.fit(X, y).theta"
SKLEARN = "from sklearn.linear_model import LinearRegression; LinearRegression().fit(X, y)"


class FirstCall:
    param_names = ["work", "library"]
    params = [["1,000 × 4"], ["fastreg", "fastreg, empty cache", "scikit-learn"]]
    rounds, number, repeat, warmup_time = 1, 1, 5, 0

    def setup(self, work, library):
        if library == "scikit-learn" and not importlib.util.find_spec("sklearn"):
            raise NotImplementedError
        self.time_call(work, library.partition(",")[0])

    def time_call(self, work, library):
        with tempfile.TemporaryDirectory() as empty:
            cache = {"NUMBA_CACHE_DIR": empty} if "empty" in library else {}
            code = DATA + (SKLEARN if library == "scikit-learn" else FASTREG)
            subprocess.run([sys.executable, "-c", code], env=os.environ | cache, check=True)
