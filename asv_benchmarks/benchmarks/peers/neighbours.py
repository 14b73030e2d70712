"""Hard designs, each beside fastreg's own fit of an easy one that is much like it."""

import numpy as np

import fastreg as fr

from ..common import sized, sparse_problem
from ..comparison import _Comparison


class _Neighbours(_Comparison):
    section = "neighbours"

    def error(self, library, answer):
        return None


class _Formulas(_Neighbours):
    """``formulas`` has the hard one and then the easy one."""

    formulas = ()

    def prepare(self, library):
        formula = self.formulas[self.libraries.index(library)]
        return lambda: fr.fit_formula(formula, self.data).coef


class DependentSets(_Formulas):
    works = ["Absorbing a, b and a + b, 100,000 rows, 3,000 levels of a, b − a from 0 to 4"]
    libraries = ["fastreg", "absorbing a and b"]
    formulas = ("y ~ x | a + b + c", "y ~ x | a + b")

    def load(self, work):
        rng = np.random.default_rng(0)
        rows = sized(100_000)
        a = rng.integers(sized(3000), size=rows)
        b = a + rng.integers(5, size=rows)
        x, noise = rng.standard_normal((2, rows))
        self.data = {"y": x + np.sin(a) + np.cos(b) + noise, "x": x, "a": a, "b": b, "c": a + b}


class NestedCategories(_Formulas):
    works = ["x + C(g) + C(s), 100,000 rows, 1,500 levels of g nested in 50 of s"]
    libraries = ["fastreg", "x + C(g)"]
    formulas = ("y ~ x + C(g) + C(s)", "y ~ x + C(g)")

    def load(self, work):
        rng = np.random.default_rng(0)
        rows = sized(100_000)
        g = rng.integers(sized(1500), size=rows)
        x, noise = rng.standard_normal((2, rows))
        self.data = {"y": x + np.sin(g) + noise, "x": x, "g": g, "s": g // 30}


def _trending_units(units, periods):
    """A balanced panel in calendar years, whose units are treated from different years on."""
    rng = np.random.default_rng(0)
    unit, period = np.divmod(np.arange(units * periods), periods)
    level, trend = rng.standard_normal((2, units))
    post = period >= rng.integers(2, 2 * periods, size=units)[unit]
    y = post + level[unit] + trend[unit] * period + np.sin(period) + rng.standard_normal(len(unit))
    return {"y": y, "post": post.astype(float), "unit": unit, "year": 2000 + period}


class UnitTrends(_Formulas):
    shapes = {
        "Absorbing unit[year] + year, 100,000 units × 10 years": (100_000, 10),
        "Absorbing unit[year] + year, 1,000 units × 20 years": (1000, 20),
    }
    works = list(shapes)
    libraries = ["fastreg", "absorbing unit + year"]
    formulas = ("y ~ post | unit[year] + year", "y ~ post | unit + year")

    def load(self, work):
        units, periods = self.shapes[work]
        self.data = _trending_units(sized(units), periods)


class SparseAbsorbed(_Neighbours):
    works = ["Absorbing 50 levels, 20,000 × 1,001 sparse with two close columns"]
    libraries = ["fastreg", "explicit dummies"]

    def load(self, work):
        from scipy import sparse

        X, self.y = sparse_problem(sized(20_000), sized(1000), 10)
        rng = np.random.default_rng(1)
        close = X[:, [0]]
        close.data *= 1 + 1e-4 * rng.standard_normal(close.nnz)
        self.X = sparse.hstack([X, close], "csr")
        self.keys = rng.integers(50, size=len(self.y))
        dummies = sparse.csr_array(self.keys[:, None] == np.arange(1, 50), dtype=float)
        self.explicit = sparse.hstack([self.X, dummies], "csr")

    def prepare(self, library):
        if library == "fastreg":
            return lambda: fr.normal_equation(self.X, self.y, absorb=self.keys).coef
        return lambda: fr.normal_equation(self.explicit, self.y).coef
