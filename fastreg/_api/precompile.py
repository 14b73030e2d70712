"""Compile every kernel ahead of its first use, by making a small call of each kind."""

import warnings
from collections.abc import Callable
from itertools import product

import numpy as np

from .._data.slopes import Slopes
from .._errors import FastregWarning
from .._problem.losses import Quantile
from .._results.scaler import Scaler
from .._route import put_kernels_in_charge
from .._terms.expansions import OneHot, Polynomial
from .._terms.formulas.syntax import Factor, Side
from .._terms.formulas.terms import Terms
from .._types import Array
from .accumulator import Accumulator
from .cost import cost
from .fits import fit, gradient_descent
from .many import fit_each, fit_groups, fit_rolling


def _problem(rows: int, features: int) -> tuple[Array, Array]:
    values = np.random.default_rng(0).normal(size=(rows, features + 1))
    return values[:, :-1].copy(), values[:, -1].copy()


def _single_fits() -> None:
    X, y = _problem(2000, 3)
    fit(X, y).predict(X[:2])
    for precision in ("auto", "extended"):
        fit(X, y, weights=y**2, precision=precision)
    fit(X, y, expand=Polynomial(2))
    factor = Factor("abs(x1)", "python", 0, 7)  # parsed here, as formulaic may be absent
    fit(X, y, expand=Terms._of(factor.text, Side(((factor,),))))


def _small_fits() -> None:
    fit(*_problem(20, 3))


def _hard_fits() -> None:
    X, y = _problem(2000, 3)
    fit(X[:, [0, 1, 1]], y)
    fit(X, X.sum(axis=1))
    X, y = _problem(5000, 3)
    fit(X[:, :1] + 1e-5 * X, y)
    X[:, 0] = np.arange(len(y)) % 50
    for precision in ("auto", "extended"):
        fit(X, y, expand=OneHot(0), precision=precision)
    Accumulator().update(X, y).update(X, y)


def _limited_fits() -> None:
    X, y = _problem(2000, 3)
    for precision in ("auto", "extended"):
        fit(X, y, l1=0.01, precision=precision)
    fit(*_problem(20, 500), l1=0.1)


def _wide_fits() -> None:
    fit(*_problem(1000, 700))
    for features in (3, 100):
        X, y = _problem(1000, features)
        fit(X, np.outer(np.sin(y), np.arange(1, 65))).predict(X)
    fit(*_problem(20, 200), l2=1.0, precision="extended")


def _sweeps() -> None:
    values, y = _problem(5000, 2)
    for dtype in (np.float64, np.float32, np.int64):
        X = (9 * values).astype(dtype)
        model = gradient_descent(X, y)
        model.predict(X)
        cost(X, y, model.theta)
    Scaler.fit(X).transform(X)


def _likelihoods() -> None:
    X, y = _problem(1000, 2)
    fit(X, np.sin(y) ** 2, loss="logistic")  # whose kernel serves the Poisson loss too


def _sparse_fits() -> None:
    from scipy.sparse import csr_array

    dense, y = _problem(400, 30)
    dense[np.abs(dense) < 2] = 0.0
    for floats, integers in product((np.float64, np.float32), (np.int32, np.int64)):
        X = csr_array(dense.astype(floats))
        X.indices = X.indices.astype(integers)
        X.indptr = X.indptr.astype(integers)
        fit(X, y).predict(X)
        fit(X[:10].reshape(2, 150).tocsr(), y[:2], l2=1.0, precision="extended")
        for matrix, weights in product((X, X.tocsc()), (None, y**2)):
            gradient_descent(matrix, y, weights=weights, method="conjugate")
    fit(X, y, absorb=np.arange(len(y)) % 5)
    fit(X[:300].reshape(20, 450).tocsr(), y[:20], l1=0.001)


def _groups() -> None:
    X, y = _problem(2000, 3)
    keys = np.arange(len(y)) % 100
    fit_groups(X, y, keys).predict(X, keys)


def _wide_tables() -> None:
    X, y = _problem(2000, 30)
    fit_groups(X, y, np.arange(len(y)) % 20)
    fit_rolling(X[:200], y[:200], 100, half_life=50)


def _windows() -> None:
    X, y = _problem(2000, 3)
    fit_rolling(X, y, 600)
    fit_rolling(X, y, 600, times=np.arange(len(y)), half_life=50)


def _hard_windows() -> None:
    X, y = _problem(2000, 3)
    fit_rolling(X, y, 600, half_life=50, precision="extended")


def _limited_tables() -> None:
    X, y = _problem(2000, 3)
    for precision in ("auto", "extended"):
        fit_rolling(X, y, None, l1=0.01, precision=precision)


def _effects() -> None:
    X, y = _problem(80_000, 1)
    rows = np.arange(len(y))
    ring = [rows // 4 * 1000, rows % 8002]  # which only a factor solves
    ring[0][:2] = -1, 8000  # a singleton, and a row out of order
    model = fit(X, y, absorb=ring, precision="extended")
    model.robust(X, y, "cluster", by=ring, absorb=ring)
    fit(X, y, absorb=ring[0]).robust(X, y, "CR3", by=ring[0] % 997, absorb=ring[0])
    periods = rows % 400
    cohorts = periods + rows // 400 % 5
    fit(X, y, absorb=[periods, cohorts, periods + cohorts])
    fit(X, y, absorb=[Slopes(periods, rows), rows % 7], precision="extended")


def _quantiles() -> None:
    fit(*_problem(20_000, 2), loss=Quantile())


def _shared_features() -> None:
    Y, x = _problem(50, 100)
    fit_each(x, Y).predict(x)
    fit_each(x, Y, precision="extended")


# The slowest come first, so that several cores finish together. Neighbours share few kernels,
# which each would compile.
JOBS: tuple[Callable[[], None], ...] = (
    _hard_windows,
    _groups,
    _windows,
    _limited_tables,
    _shared_features,
    _wide_tables,
    _limited_fits,
    _effects,
    _hard_fits,
    _sparse_fits,
    _sweeps,
    _single_fits,
    _quantiles,
    _small_fits,
    _wide_fits,
    _likelihoods,
)


def run_job(job: Callable[[], None]) -> None:
    put_kernels_in_charge()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FastregWarning)
        job()


def run_job_quietly(job: Callable[[], None]) -> None:
    """Without the notice of a compilation, which would break up a progress bar."""
    from .._kernels.compiler import NOTICE

    NOTICE.wanted = False
    run_job(job)


def precompile() -> None:
    """Compile or load every kernel, and put the kernels in charge of small work too.

    After it, no call waits for the compiler. It takes a minute or two the first time on a machine,
    and about a second from then on. ``python -m fastreg precompile`` fills the same cache on all
    cores.

    Examples
    --------
    >>> fr.precompile()
    """
    for job in JOBS:
        run_job(job)
