"""Growth with the rows, and data that is not in memory."""

import resource
import tempfile
import time

import numpy as np

import fastreg as fr

from .common import peak_bytes, problem


class Growth:
    param_names, params = ["rows"], [1_000_000, 10_000_000]
    rounds, warmup_time = 1, 0.5  # NumPy's threads spin for a while after making the data

    def setup(self, rows):
        self.data = problem(rows, 20)
        fr.fit(*self.data)

    def time_fit(self, rows):
        fr.fit(*self.data)

    def track_memory(self, rows):
        return peak_bytes(lambda: fr.fit(*self.data))

    track_memory.unit = "bytes"


def _stream(batches):
    """Rows a second, through two batches of 1,000,000 × 10 in turn, and by fits of the same."""
    X, y = problem(2_000_000, 10)
    halves = list(zip(np.split(X, 2), np.split(y, 2), strict=True))
    fr.fit(X, y)
    time.sleep(0.3)
    total, seconds = fr.Accumulator(), np.zeros(2)
    for i in range(batches):
        start = time.perf_counter()
        total.update(*halves[i % 2])
        middle = time.perf_counter()
        fr.fit(*halves[1 - i % 2])
        seconds += middle - start, time.perf_counter() - middle
    return total.solve().n_samples / seconds


def track_billion_rows_speed():
    streamed, in_memory = _stream(1000)
    return streamed / in_memory


track_billion_rows_speed.unit = "of the in-memory rate"


def track_billion_rows_memory():
    _stream(1000)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


track_billion_rows_memory.unit = "bytes"


def track_memory_map_memory():
    with tempfile.TemporaryFile() as file:
        table = np.memmap(file, float, "w+", shape=(10_000_000, 11))
        for block in np.split(table, 10):
            block[:] = np.column_stack(problem(len(block), 10))
        fr.fit(table[:9999, :10], table[:9999, 10])
        return peak_bytes(lambda: fr.fit(table[:, :10], table[:, 10]))


track_memory_map_memory.unit = "bytes"
