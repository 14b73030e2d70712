"""Absorbed effects: the coefficients and their errors, from a pandas frame."""

import warnings

import numpy as np

import fastreg as fr

from ..common import sized
from ..comparison import _Comparison
from ..panels import FEATURES, within_columns, worker_panel
from ..reference import refined_slopes

ROWS = sized(1_000_000)
ALL_SETS = ["worker", "firm", "year"]
PANELS = {
    "workers": ("random", ["worker"]),
    "workers and years": ("random", ["worker", "year"]),
    "workers, firms and years; random moves": ("random", ALL_SETS),
    "workers, firms and years; ring": ("ring", ALL_SETS),
    "workers, firms and years; rare moves": ("rare", ALL_SETS),
}


class Absorbed(_Comparison):
    title = "Absorbing"
    section = "effects"
    works = list(PANELS)
    libraries = ["fastreg", "pyfixest", "pyfixest, LSMR"]
    headlines = ["random moves"]
    cluster = None

    def load(self, work):
        self.moves, self.sets = PANELS[work]
        self.frame = worker_panel(ROWS, self.moves)
        within = within_columns(self.frame, self.sets)
        self.expected = refined_slopes(within[:, :-1], within[:, -1])

    def prepare(self, library):
        if library == "fastreg":
            return self._ours
        import pyfixest

        if library == "pyfixest" and self.moves != "random":
            return None  # it takes minutes, or gives up
        demeaner = pyfixest.LsmrDemeaner() if "LSMR" in library else pyfixest.MapDemeaner()
        formula = f"y ~ {' + '.join(FEATURES)} | {' + '.join(self.sets)}"
        errors = {"CRV1": self.cluster} if self.cluster else "iid"

        def call():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of singletons
                fit = pyfixest.feols(formula, self.frame, vcov=errors, demeaner=demeaner)
            return np.array([fit.coef()[FEATURES], fit.se()[FEATURES]])[0]

        return call

    def _ours(self):
        frame = self.frame
        fit = fr.fit(frame[FEATURES + self.sets], frame["y"], absorb=self.sets)
        if self.cluster:
            fit = fit.robust(frame, frame["y"], "cluster", by=self.cluster)
        return np.array([fit.coef, fit.stderr[1:]])[0]


class AbsorbedClustered(Absorbed):
    title = "Absorbing, clustered by worker"
    works = ["workers", "workers, firms and years; random moves"]
    libraries = ["fastreg", "pyfixest"]
    headlines = []
    cluster = "worker"
