"""What a plain large fit compiles, which every script that makes one waits for.

A feature that such a fit does not need belongs in a kernel of its own, or in a stage that
`call_at` runs. Add to these lists only after timing asv_benchmarks/benchmarks/start_up.py.
"""

from types import FunctionType

from fastreg._kernels.loading import read_columns
from fastreg._kernels.reduce import add_triangles, reduce_rows
from tests.problems import run_python

FITS = """
import gc, numpy as np, pandas as pd, fastreg as fr
from fastreg._kernels.compiler import Kernel

def print_kernels():
    kernels = [each for each in gc.get_objects() if type(each) is Kernel]
    print(*sorted(kernel.__name__ for kernel in kernels for _ in kernel.overloads))

rng = np.random.default_rng(0)
for rows, features in (400_000, 3), (80_000, 50), (40_000, 100):
    X = rng.normal(size=(rows, features)) + rng.normal(size=(rows, 1)) + 100
    y = (X - 100).sum(axis=1) + rng.normal(size=rows)
    frame = pd.DataFrame(X).astype({0: int, 1: "float32"})
    for data in X, np.asfortranarray(X), X.astype("float32"), frame:
        fr.fit(data, y).theta
    fr.fit(np.c_[np.ones(rows), X - 100], y, intercept=False).theta
    fr.fit(X, y, l2=1.0).theta
print_kernels()
fr.fit(X, y, weights=rng.random(rows)).theta
print_kernels()
"""


def test_a_plain_large_fit_uses_three_kernels_and_weights_add_two():
    plain, weighted = run_python(FITS).splitlines()
    assert plain == "add_triangles read_columns reduce_rows"
    assert weighted == plain + " screen_rows weigh_tile"


def helpers_of(function):
    found = set()
    for name in function.__code__.co_names:
        callee = function.__globals__.get(name)
        callee = getattr(callee, "py_func", callee)
        if isinstance(callee, FunctionType) and ".simd." not in callee.__module__:
            found |= {name} | helpers_of(callee)
    return found


def test_those_kernels_hold_only_the_helpers_that_such_a_fit_runs():
    assert helpers_of(add_triangles.py_func) == set()
    assert helpers_of(read_columns.py_func) == {"block_at", "length_of", "_some_lanes"}
    assert helpers_of(reduce_rows.py_func) == {
        *("new_tile", "load_tile", "length_of", "add_means", "add_products", "fold_products"),
        *("new_queue", "fill_queue", "block_at"),
    }
