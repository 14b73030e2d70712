"""Data and measures that the benchmarks share."""

import os
import re
import tracemalloc

import numpy as np

from fastreg._route import put_kernels_in_charge

SMALL = os.environ.get("FASTREG_SMALL_BENCHMARKS") == "1"  # smoke.py sets it
_SIZE = r"\d+(?:,\d{3})*"


def sized(count):
    """The count itself, or a far lower one for a small run. Tall data stays tall, and wide wide."""
    if not SMALL or count <= 200:
        return count
    return 100 * round(2 * (count / 200) ** 0.3)


def shape_of(text):
    """The first shape in a text such as "1,000,000 × 10, sorted rows"."""
    shape = re.search(f"{_SIZE}( × {_SIZE})+", text).group()
    return tuple(sized(int(size.replace(",", ""))) for size in shape.split(" × "))


def number_in(text, pattern):
    """The number that stands at the braces of a pattern such as "window {}"."""
    number = re.search(pattern.format(r"(\d[\d,e-]*)"), text).group(1)
    return float(number.replace(",", ""))


def problem(m, n, correlation=0.0):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((m, n))
    if correlation:  # each feature leans on the one before
        for j in range(1, n):
            X[:, j] = correlation * X[:, j - 1] + (1 - correlation**2) ** 0.5 * X[:, j]
    return X, X @ rng.standard_normal(n) + 3 + rng.standard_normal(m)


def sparse_problem(m, n, per_row):
    from scipy.sparse import csr_array

    rng = np.random.default_rng(0)
    columns = rng.integers(0, n, m * per_row, np.int32)
    starts = np.arange(m + 1, dtype=np.int32) * per_row
    X = csr_array((rng.standard_normal(m * per_row), columns, starts), shape=(m, n))
    X.sum_duplicates()
    return X, X @ rng.standard_normal(n) + 3 + rng.standard_normal(m)


def with_ones(X):
    return np.concatenate([np.ones((*X.shape[:-1], 1)), X], axis=-1)


def true_slopes(X, y, l2=0.0):
    """For well-conditioned data: a NumPy solve, refined with long-double residuals."""
    mean, slopes = X.mean(axis=0, dtype=float), np.zeros(X.shape[1])
    gram = (X - mean).T @ (X - mean) + l2 * np.eye(len(mean))
    for _ in range(2):
        errors = (y - y.mean()) - (X - mean) @ slopes
        gradient = np.einsum("ij,i", X - mean, errors, dtype=np.longdouble) - l2 * slopes
        slopes += np.linalg.solve(gram, gradient.astype(float))
    return slopes


def relative_error(values, expected):
    values = np.asarray(values, float).reshape(np.shape(expected))
    return float(np.linalg.norm(values - expected) / np.linalg.norm(expected))


def peak_bytes(call):
    """The most that a call allocates. asv's peakmem_ would count the set-up too."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


class _Benchmark:
    """fastreg alone, with the kernels in charge.

    A subclass's ``prepare(*params)`` returns the call and a function that gives its answer.
    """

    rounds, repeat, warmup_time, sample_time = 1, (3, 40, 2.0), 0.3, 0.05
    call = None

    def setup(self, *params):
        if self.call:  # asv calls this before every sample, in one process for each case
            return
        put_kernels_in_charge()  # precompile() would load every kernel in each of many processes
        try:
            self.call, self.expected = self.prepare(*params)
        except ImportError as error:
            raise NotImplementedError from error  # which asv takes as a skip
        self.result = self.call()

    def time_call(self, *params):
        self.call()

    def track_error(self, *params):
        return self.error()

    track_error.unit = "relative error"

    def error(self):
        return relative_error(self.result, self.expected())
