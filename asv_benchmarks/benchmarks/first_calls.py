"""A script's first five calls, in a new process with an empty cache, beside the warm kernels."""

import json
import time
import warnings
from contextlib import suppress
from pathlib import Path
from statistics import median

import numpy as np

import fastreg as fr
from fastreg._route import put_kernels_in_charge

from . import comparison, tables
from .common import problem, shape_of
from .comparison import _Comparison, take_turn
from .peers.real import HOUSES
from .records import Side
from .start_up import run_with_empty_cache

FIRST, NEXT, BARE, WARM = "fastreg, first", "fastreg, next", "NumPy", "fastreg, warm"
_NUMBERS = ["sqft_living", "bedrooms", "bathrooms", "grade", "waterfront", "yr_built"]
_FORMULA = f"log(price) ~ {' + '.join(_NUMBERS)} + C(zipcode)"
_SCRIPT = """
import sys
sys.path.insert(0, sys.argv[1])
from benchmarks.first_calls import print_seconds
print_seconds(sys.argv[2])
"""


def _bare(X, y):
    A = np.c_[np.ones(len(X)), X]
    with suppress(np.linalg.LinAlgError):  # which a redundant column may raise, after the work
        np.linalg.solve(A.T @ A, A.T @ y)


def _calls(work):
    """fastreg's call, and the bare normal equation on the same features."""
    X, y = tables.houses() if HOUSES in work else problem(*shape_of(work))
    if "formula" in work:
        frame = X.assign(price=y)
        dummies = X.zipcode.to_numpy()[:, None] == np.unique(X.zipcode)[1:]
        X, y = np.c_[X[_NUMBERS], dummies], np.log(y.to_numpy())
        return lambda: fr.fit_formula(_FORMULA, frame, errors="HC1").stderr, lambda: _bare(X, y)
    options = {"l1": 0.1} if "Lasso" in work else {}
    return lambda: fr.fit(X, y, **options).theta, lambda: _bare(X, y)


def _five_times(call):
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return seconds


def print_seconds(work):
    """What the new process runs."""
    warnings.simplefilter("ignore", fr.CollinearityWarning)
    ours, bare = map(_five_times, _calls(work))
    print(json.dumps({FIRST: ours[0], NEXT: median(ours[1:]), BARE: median(bare[1:])}))


class FirstCalls(_Comparison):
    section = "first-calls"
    works = [
        "Direct fit, 100 × 5",
        "Direct fit, 10,000 × 10",
        "Direct fit, 100,000 × 10",
        f"{HOUSES} in pandas, with a redundant column",
        f"{HOUSES}, a formula with 70 levels and HC1 errors",
        "Lasso, 1,000 × 20",
    ]
    libraries = [NEXT, FIRST, WARM, BARE]
    headlines = ["100 × 5", "100,000 × 10", "a redundant column", "HC1 errors"]

    def choose_route(self):
        put_kernels_in_charge()

    def _measure(self, work):
        warm, _ = _calls(work)
        warm()
        sides = {library: Side(rounds=[], error=None) for library in self.libraries}
        for _ in range(comparison.ROUNDS):
            printed = run_with_empty_cache("-c", _SCRIPT, str(Path(__file__).parents[1]), work)
            for library, seconds in (json.loads(printed) | {WARM: take_turn(warm)}).items():
                sides[library].rounds.append(seconds)
        return sides
