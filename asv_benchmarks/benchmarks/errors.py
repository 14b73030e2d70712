"""The cluster jackknife, beside the ordinary clustered errors whose cost it should stay near."""

import numpy as np

import fastreg as fr

from .common import sized

ROWS = sized(1_000_000)
KINDS = ["cluster", "CR3"]
CLUSTERS = {"12 large": 12, "of 10 rows": ROWS // 10}


class Clustered:
    param_names = ["kind", "clusters", "features"]
    params = [KINDS, list(CLUSTERS), [5, 50]]
    rounds = 1

    def setup(self, kind, clusters, features):
        rng = np.random.default_rng(0)
        self.X = rng.normal(size=(ROWS, features))
        self.y = self.X[:, 0] + rng.normal(size=ROWS)
        self.by = rng.integers(CLUSTERS[clusters], size=ROWS)
        self.fit = fr.fit(self.X, self.y)
        self.time_robust(kind, clusters, features)  # which loads the kernels

    def time_robust(self, kind, clusters, features):
        self.fit.robust(self.X, self.y, kind, by=self.by)


class UnitsAndYears:
    param_names = ["kind", "clusters"]
    params = [KINDS, list(CLUSTERS)]
    rounds = 1

    def setup(self, kind, clusters):
        rows = np.arange(ROWS)
        d, y = np.random.default_rng(0).normal(size=(2, ROWS))
        self.data = {"unit": rows * CLUSTERS[clusters] // ROWS, "year": rows % 10, "d": d, "y": y}
        self.time_fit(kind, clusters)

    def time_fit(self, kind, clusters):
        fr.fit_formula("y ~ d | unit + year", self.data, errors=kind, by="unit")
