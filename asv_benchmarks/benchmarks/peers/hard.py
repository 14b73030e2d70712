"""Direct fits of columns as people have them: correlated, sorted, heavy-tailed or redundant."""

import numpy as np

from ..common import number_in, shape_of
from .fits import _DirectFit


def _correlated(rng, m, n, condition):
    """Columns with one common factor, whose standardised matrix has this condition number.

    With a correlation of ρ between all pairs, condition² = (1 + (n − 1)ρ) / (1 − ρ).
    """
    own_variance = n / (condition**2 + n - 1)
    X = rng.standard_normal((m, n))
    X *= np.sqrt(own_variance)
    X += np.sqrt(1 - own_variance) * rng.standard_normal((m, 1))
    return X


def _target(rng, X, noise=1.0):
    return X @ rng.standard_normal(X.shape[1]) + 3 + noise * rng.standard_normal(len(X))


class Correlated(_DirectFit):
    title = "Correlated"
    section = "hard"
    works = [
        "1,000,000 × 10, condition 100",
        "1,000,000 × 10, condition 10,000",
        "500,000 × 50, condition 2,000",
        "1,000,000 × 10, condition 1e8",
    ]
    headlines = ["1,000,000 × 10, condition 10,000"]

    def data(self, work):
        rng = np.random.default_rng(0)
        condition = number_in(work, "condition {}")
        self.singular = condition > 1e7
        X = _correlated(rng, *shape_of(work), condition)
        return X, _target(rng, X)


class Awkward(_DirectFit):
    section = "hard"
    works = [
        "1,000,000 × 10, noise of 1e-6",
        "1,000,000 × 10, sorted rows",
        "1,000,000 × 10, heavy tails",
    ]

    def data(self, work):
        rng = np.random.default_rng(0)
        m, n = shape_of(work)
        if "noise" in work:
            X = rng.standard_normal((m, n))
            return X, _target(rng, X, number_in(work, "noise of {}"))
        if "sorted" in work:
            X = _correlated(rng, m, n, condition=100)
            X = X[np.argsort(X[:, 0])]
        else:
            X = rng.standard_t(2, (m, n))
        return X, _target(rng, X)


class Redundant(_DirectFit):
    section = "hard"
    works = ["1,000,000 × 20, a redundant column", "1,000,000 × 15, a full set of 10 dummies"]
    redundant = True

    def data(self, work):
        rng = np.random.default_rng(0)
        m, n = shape_of(work)
        X = rng.standard_normal((m, n))
        if "dummies" in work:
            levels = int(number_in(work, "{} dummies"))
            X[:, -levels:] = rng.integers(0, levels, (m, 1)) == np.arange(levels)
        else:
            X[:, -1] = X[:, 0] + X[:, 1]
        return X, _target(rng, X)
