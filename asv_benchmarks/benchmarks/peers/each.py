"""Many targets on one X. The error is that of the last target's slopes."""

import numpy as np

import fastreg as fr

from ..common import number_in, problem, shape_of, sized, with_ones
from ..comparison import _Comparison
from ..reference import refined_slopes

SAMPLE = sized(500)
LOOP = f"a loop of fit, scaled up from {SAMPLE} targets"


def _targets(y, work):
    rng = np.random.default_rng(1)
    rows = len(y)
    targets = sized(int(number_in(work, "{} targets")))
    Y = rng.standard_normal((rows, targets))
    Y += y[:, None]
    if "scattered" in work:
        Y[rng.random(Y.shape, np.float32) < 0.05] = np.nan
    if "leading" in work:
        Y[np.arange(rows)[:, None] < rng.integers(0, rows // 10 + 1, targets)] = np.nan
    return np.asfortranarray(Y) if "Fortran" in work else Y


class Each(_Comparison):
    title = "Shared X"
    section = "many"
    works = [
        "500 × 5, 50,000 targets",
        "500 × 5, 50,000 targets, Fortran order",
        "500 × 5, 50,000 targets, 5% scattered NaN",
        "500 × 5, 50,000 targets, 5% leading NaN",
    ]
    libraries = ["fastreg", "NumPy", LOOP]

    def load(self, work):
        self.X, y = problem(*shape_of(work))
        self.Y = _targets(y, work)
        kept = ~np.isnan(self.Y[:, -1])
        self.expected = refined_slopes(self.X[kept], self.Y[kept, -1])

    def prepare(self, library):
        complete = "NaN" not in self.work
        if library == "fastreg":
            missing = "raise" if complete else "drop"
            return lambda: fr.fit_each(self.X, self.Y, missing=missing).theta[-1, 1:]
        if library == "NumPy" and complete:
            A = with_ones(self.X)
            return lambda: np.linalg.solve(A.T @ A, A.T @ self.Y)[1:, -1]
        if library == LOOP and not complete:
            sample = self.Y.T[-SAMPLE:]
            return lambda: [fr.fit(self.X, y, missing="drop").coef for y in sample][-1]
        return None

    def share_done(self, library):
        return SAMPLE / self.Y.shape[1] if library == LOOP else 1.0
