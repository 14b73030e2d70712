"""Many targets on one X. The error is that of the last target's slopes."""

import numpy as np

import fastreg as fr

from ..common import _Benchmark, problem, true_slopes, with_ones

ROWS, FEATURES, TARGETS = 500, 5, 100_000


def _targets(y, work):
    rng = np.random.default_rng(1)
    Y = rng.standard_normal((ROWS, TARGETS))
    Y += y[:, None]
    if "scattered" in work:
        Y[rng.random(Y.shape, np.float32) < 0.05] = np.nan
    if "leading" in work:
        Y[np.arange(ROWS)[:, None] < rng.integers(0, ROWS // 10 + 1, TARGETS)] = np.nan
    return np.asfortranarray(Y) if "Fortran" in work else Y


class Each(_Benchmark):
    param_names = ["work", "library"]
    params = [
        [
            "500 × 5, 100000 targets",
            "500 × 5, 100000 targets, Fortran order",
            "500 × 5, 100000 targets, 5% scattered NaN",
            "500 × 5, 100000 targets, 5% leading NaN",
        ],
        ["fastreg", "NumPy", "a loop of fit"],
    ]
    timeout = 300

    def prepare(self, work, library):
        complete = "NaN" not in work
        if library == ("a loop of fit" if complete else "NumPy"):
            raise NotImplementedError
        X, y = problem(ROWS, FEATURES)
        Y = _targets(y, work)
        kept = ~np.isnan(Y[:, -1])

        def expected():
            return true_slopes(X[kept], Y[kept, -1])

        if library == "fastreg":
            missing = "raise" if complete else "drop"
            return lambda: fr.fit_each(X, Y, missing=missing).theta[-1, 1:], expected
        if library == "NumPy":
            A = with_ones(X)
            return lambda: np.linalg.lstsq(A, Y, rcond=None)[0][1:, -1], expected
        return lambda: [fr.fit(X, y, missing="drop").coef for y in Y.T][-1], expected
