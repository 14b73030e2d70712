"""Poisson fits with absorbed effects: the coefficients and their errors, from a pandas frame."""

import warnings

import numpy as np

import fastreg as fr

from ..common import sized
from ..comparison import _Comparison
from ..panels import FEATURES, within_columns, worker_panel


def _two_sets(rng):
    rows = sized(1_000_000)
    return {"a": rng.integers(rows // 20, size=rows), "b": rng.integers(rows // 1000, size=rows)}


def _rare_moves(rng):
    frame = worker_panel(sized(50_000), "rare")
    return {name: frame[name].to_numpy() for name in ("worker", "firm")}


def _trade(rng):
    size = round((sized(100_000) / 10) ** 0.5)
    origin, to, year = np.indices((size, size, 10)).reshape(3, -1)
    return {"exports": origin * 10 + year, "imports": to * 10 + year, "pair": origin * size + to}


# The keys, and the deviation of each set's effects. The hard ones are smaller, for the peer's sake.
PANELS = {
    "10⁶ rows, 50,000 and 1,000 levels": (_two_sets, 0.5),
    "5 × 10⁴ rows, workers and firms; rare moves": (_rare_moves, 0.5),
    "10⁵ rows, three-way gravity model": (_trade, 1.0),
}


class AbsorbedPoisson(_Comparison):
    title = "Poisson with effects"
    section = "losses"
    works = list(PANELS)
    libraries = ["fastreg", "pyfixest"]
    headlines = ["1,000 levels"]

    def load(self, work):
        import pandas as pd

        rng = np.random.default_rng(0)
        make_keys, deviation = PANELS[work]
        keys = make_keys(rng)
        effects = sum(rng.normal(0, deviation, own.max() + 1)[own] for own in keys.values())
        X = rng.standard_normal((len(effects), len(FEATURES))) + effects[:, None] / 2
        y = rng.poisson(np.exp(X @ (0.3 / np.arange(1, len(FEATURES) + 1)) + effects))
        self.frame = pd.DataFrame(X, columns=FEATURES).assign(y=y, **keys)
        self.formula = f"y ~ {' + '.join(FEATURES)} | {' + '.join(keys)}"
        self.is_weak = make_keys is _rare_moves

        # One Newton step by SciPy, which squares whatever error it starts from.
        warnings.simplefilter("ignore", fr.SeparationWarning)
        fit = fr.fit_formula(self.formula, self.frame, loss="poisson")
        means = fit.predict(self.frame)
        kept = means > 1e-15
        working = self.frame[kept].assign(y=y[kept] / means[kept] - 1 + X[kept] @ fit.coef)
        within = within_columns(working, list(keys), means[kept])
        self.expected = np.linalg.lstsq(within[:, :-1], within[:, -1], rcond=None)[0]

    def prepare(self, library):
        if library == "fastreg":
            return self._ours
        import pyfixest

        demeaner = pyfixest.LsmrDemeaner() if self.is_weak else pyfixest.MapDemeaner()
        lean = {"lean": True, "copy_data": False, "store_data": False}

        def call():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of singletons and separation
                fit = pyfixest.fepois(self.formula, self.frame, "iid", demeaner=demeaner, **lean)
            return np.array([fit.coef()[FEATURES], fit.se()[FEATURES]])[0]

        return call

    def _ours(self):
        fit = fr.fit_formula(self.formula, self.frame, loss="poisson")
        return np.array([fit.coef, fit.stderr[1:]])[0]
