"""Quantile regression, on noise with heavy tails and on harder designs."""

import shutil
import subprocess
import tempfile
import weakref
from pathlib import Path

import numpy as np
from scipy.optimize import linprog

import fastreg as fr

from ..common import SMALL, problem, shape_of, with_ones
from ..comparison import _Comparison

# R reads the data once, and then fits it for each line that it is sent.
SCRIPT = """
suppressMessages(library(quantreg))
a <- commandArgs(TRUE)
data <- matrix(readBin(a[1], "double", file.size(a[1]) / 8), nrow = as.integer(a[2]))
x <- data[, -1]
y <- data[, 1]
requests <- file("stdin", "r")
while (length(readLines(requests, 1))) {
    fit <- suppressWarnings(rq.fit.pfn(x, y, tau = as.numeric(a[3])))
    cat(sprintf("%.17g", fit$coefficients), "\\n")
    flush(stdout())
}
"""


def _rows(work):
    m, n = shape_of(work)
    rng = np.random.default_rng(1)
    X, _ = problem(m, n, 0.99 if "correlated" in work else 0.0)
    if "ties" in work:
        X = 1.0 * (X > 0)
    noise = rng.standard_t(3, m)
    if "heteroskedastic" in work:
        noise *= np.exp(X[:, 0] / 2)
    y = X @ rng.standard_normal(n) + 3 + noise
    return X, np.round(y) if "ties" in work else y


def _in_r(X, y, q):
    folder = tempfile.TemporaryDirectory()
    script, data = Path(folder.name, "fit.R"), Path(folder.name, "data")
    script.write_text(SCRIPT)
    np.vstack([y, with_ones(X).T]).tofile(data)
    command = ["Rscript", script, data, str(len(y)), str(q)]
    r = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def fit():
        print(file=r.stdin, flush=True)
        return np.array(r.stdout.readline().split(), float)

    weakref.finalize(fit, lambda: (r.communicate(), folder.cleanup()))
    return fit


class Quantile(_Comparison):
    """fastreg and pyfixest give standard errors too. R's time is that of the fit alone.

    The error is the cost's excess over a minimum that a linear program certifies.
    """

    title = "Quantile"
    section = "losses"
    works = [
        "1,000,000 × 10",
        "100,000 × 50",
        "100,000 × 10, correlated",
        "100,000 × 10, heteroskedastic",
        "100,000 × 10, q = 0.99",
        "100,000 × 10, ties",
    ]
    libraries = ["fastreg", "R quantreg", "pyfixest"]
    headlines = ["1,000,000 × 10"]

    def load(self, work):
        self.X, self.y = _rows(work)
        self.q = 0.99 if "0.99" in work else 0.5
        self.expected = self._least_cost()

    def _cost(self, residuals):
        return residuals @ (self.q - (residuals < 0))

    def _least_cost(self):
        """Ours, once the rows on its plane are shown to balance all the others."""
        A, q = with_ones(self.X), self.q
        residuals = self.y - A @ fr.fit(self.X, self.y, loss=fr.Quantile(q)).theta
        on_plane = np.abs(residuals) < 1e-11
        force = np.where(on_plane, 0.0, q - (residuals < 0)) @ A
        distinct, counts = np.unique(A[on_plane], axis=0, return_counts=True)
        bounds = np.outer(counts, [q - 1, q])
        assert linprog(0.0 * counts, A_eq=distinct.T, b_eq=-force, bounds=bounds).success
        return self._cost(residuals)

    def prepare(self, library):
        X, y, q = self.X, self.y, self.q
        if library == "fastreg":
            return lambda: fr.fit(X, y, loss=fr.Quantile(q)).theta
        if library == "R quantreg":
            return _in_r(X, y, q) if shutil.which("Rscript") else None
        if X.size > 1_000_000 or q > 0.9:
            return None  # one call takes over ten times as long as R's, and 12 s or more
        if SMALL:
            return None  # its errors are singular on a few tied rows
        import pandas as pd
        import pyfixest

        frame = pd.DataFrame(X).add_prefix("x")
        formula = "y ~ " + " + ".join(frame)
        frame["y"] = y
        options = {"method": "pfn", "seed": 0, "copy_data": False}
        return lambda: pyfixest.quantreg(formula, frame, quantile=q, **options).coef().to_numpy()

    def error(self, library, answer):
        return abs(self._cost(self.y - with_ones(self.X) @ answer) / self.expected - 1)
