"""Growth with the rows, and data that is not in memory."""

import resource
import tempfile
import time
from functools import partial

import numpy as np

import fastreg as fr

from .common import peak_bytes, problem, shape_of, sized
from .comparison import _Comparison


class Growth(_Comparison):
    section = "growth"
    works = ["5,000,000 × 20"]
    libraries = ["fastreg", "fastreg, a tenth of the rows"]

    def load(self, work):
        self.X, self.y = problem(*shape_of(work))

    def prepare(self, library):
        rows = len(self.y) if library == "fastreg" else len(self.y) // 10
        return partial(fr.fit, self.X[:rows], self.y[:rows])

    def error(self, library, answer):
        return None


def track_fit_memory(shape):
    X, y = problem(*shape_of(shape))
    fr.fit(X, y)
    return peak_bytes(lambda: fr.fit(X, y))


track_fit_memory.params = ["500,000 × 20", "5,000,000 × 20"]
track_fit_memory.unit = "bytes"


def _stream(batches=200):
    """An accumulator's rate over that of fits, through two batches of 1,000,000 × 10 in turn."""
    X, y = problem(sized(2_000_000), 10)
    halves = list(zip(np.split(X, 2), np.split(y, 2), strict=True))
    fr.fit(X, y)
    fr.Accumulator().update(*halves[0]).update(*halves[1])
    time.sleep(0.3)  # NumPy's threads spin for a while after making the data
    total = fr.Accumulator()
    streaming = 0.0
    fitting = 0.0
    for i in range(batches):
        start = time.perf_counter()
        total.update(*halves[i % 2])
        middle = time.perf_counter()
        fr.fit(*halves[1 - i % 2])
        fitting += time.perf_counter() - middle
        streaming += middle - start
    total.solve()
    return fitting / streaming


def track_stream_speed():
    return _stream()


track_stream_speed.unit = "of the in-memory rate"


def track_stream_memory():
    _stream()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


track_stream_memory.unit = "bytes"


def track_memory_map_memory():
    with tempfile.TemporaryFile() as file:
        table = np.memmap(file, float, "w+", shape=(sized(5_000_000), 11))
        for block in np.split(table, 10):
            block[:] = np.column_stack(problem(len(block), 10))
        fit = partial(fr.fit, table[:, :10], table[:, 10])
        fit()  # loading the kernels allocates too
        return peak_bytes(fit)


track_memory_map_memory.unit = "bytes"
