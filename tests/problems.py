"""Seeded problems, and helpers that several test files share."""

import os
import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
from numpy.testing import assert_allclose
from scipy import sparse

import fastreg as fr

HOUSES = np.array([[1706, 2, 8], [1321, 3, 6], [601, 7, 3], [370, 11, 2], [180, 8, 2]])
PRICES = np.array([163, 122, 57, 32, 15])


def problem(m, n, k=None, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(m, n)) * rng.uniform(0.5, 2, n) + rng.normal(size=n)
    shape = () if k is None else (k,)
    return X, X @ rng.normal(size=(n, *shape)) + 3 + rng.normal(size=(m, *shape))


def some_weights(m, seed=1):
    """About a tenth are zero."""
    rng = np.random.default_rng(seed)
    return rng.uniform(0.1, 3, m) * (np.arange(m) % 11 != 5)


def conditioned(rng, m, n, condition):
    left, right = (np.linalg.qr(rng.normal(size=(size, n)))[0] for size in (m, n))
    return left * np.geomspace(1, 1 / condition, n) @ right


def close(actual, expected, tolerance=1e-9):
    """Equal shapes, and equal values relative to the largest."""
    assert np.shape(actual) == np.shape(expected)
    size = np.nanmax(np.abs(np.append(expected, 0.0)))
    assert_allclose(actual, expected, rtol=0, atol=tolerance * (size or 1))


def noting_warnings(function, *args, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return function(*args, **options), [warning.category for warning in caught]


def start_python(code, cwd=None, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", code],
        cwd=cwd,
        env=os.environ | environment,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def output_of(process):
    try:
        out, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return out.strip()


def run_python(code, cwd=None, **environment):
    return output_of(start_python(code, cwd, **environment))


def hard_problem(seed, m, n, digits, trouble):
    rng = np.random.default_rng(seed)
    X = conditioned(rng, m, n, 10.0**digits) * m**0.5
    y = X @ rng.normal(size=n) + rng.normal(size=m) * (1e-9 if "close" in trouble else 1)
    if "offset" in trouble:
        X, y = X + 10.0 ** rng.uniform(0, 9, n), y + 1e7
    if "scales" in trouble:
        X *= 10.0 ** rng.uniform(-12, 12, n)
    if "outlier" in trouble:
        X[rng.choice([0, m // 2])] *= 1e6
    return X, y, 10.0 ** rng.uniform(-6, 6, m) if "weights" in trouble else None


def assert_promise(found, exact, X, y):
    spreads = X.std(axis=0)
    errors = np.linalg.norm((found - exact).T * spreads, axis=-1)
    sizes = np.maximum(np.linalg.norm(exact.T * spreads, axis=-1), y.std(axis=0))
    assert np.all(errors <= 1e-10 * sizes)


def scattered(m, n, per_row, seed=0):
    """With duplicate and unsorted indices."""
    rng = np.random.default_rng(seed)
    entries = (
        rng.normal(1, 1, m * per_row),
        rng.integers(0, n, m * per_row),
        np.arange(m + 1) * per_row,
    )
    return sparse.csr_array(entries, shape=(m, n))


OPTIONS = [
    {},
    {"intercept": False},
    {"l2": 2.0},
    {"l2": 2.0, "standardize": True},
    {"collinear": "drop"},
    {"expand": fr.Polynomial(2, columns=0)},
    {"precision": "extended"},
]


def quietly(function, *args, **options):
    return noting_warnings(function, *args, **options)[0]


def peak_bytes(call):
    call()  # which loads the kernels
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
