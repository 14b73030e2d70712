"""Threads, forks and signals, in real subprocesses."""

import os
import signal
import time

import pytest

from tests.problems import output_of, run_python, start_python

PRELUDE = """
import numpy as np, fastreg as fr
rng = np.random.default_rng(0)
X = rng.normal(size=(200_000, 6))
y = X.sum(axis=1) + rng.normal(size=len(X))
def bits(_=None):
    return fr.fit(X, y).theta.tobytes()
"""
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
