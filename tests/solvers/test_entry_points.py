"""Every entry point, container and option against exact arithmetic, with no warning allowed."""

import warnings

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import fastreg as fr
import fastreg.dask
from fastreg.sklearn import LinearRegression
from tests import reference
from tests.problems import conditioned

pytestmark = pytest.mark.both_routes


def named(X):
    return {f"c{j}": X[:, j] for j in range(X.shape[1])}


CONTAINERS = {
    "array": np.asarray,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "list": np.ndarray.tolist,
    "masked": np.ma.masked_invalid,
    "pandas": lambda X: pd.DataFrame(named(X)),
    "nullable": lambda X: pd.DataFrame(named(X)).astype("Float64"),
    "polars": lambda X: pl.DataFrame(named(X), nan_to_null=True),
    "arrow": lambda X: pa.table(named(X)),
    "sparse": sparse.csr_array,
}
ARRAYS = ["array", "fortran", "strided"]
DENSE = [name for name in CONTAINERS if name != "sparse"]


def single(hold, X, y, weights, **options):
    return fr.fit(hold(X), y, weights=weights, **options).coef


def searched(hold, X, y, weights, l2, **options):
    return fr.ridge_cv(hold(X), y, [l2], folds=2, weights=weights, **options).coef


def batches(hold, X, y, weights, **options):
    total = fr.Accumulator(**options | {"precision": "extended"})
    for rows in np.array_split(np.arange(len(y)), 3):
        total.update(hold(X[rows]), y[rows], None if weights is None else weights[rows])
    return total.solve().coef


def partitions(hold, X, y, weights, **options):
    lazy = da.from_array(hold(X), chunks=(len(y) // 3, -1))
    return fastreg.dask.fit(lazy, y, weights=weights, **options).coef


def estimator(hold, X, y, weights, intercept, missing, **options):
    return LinearRegression(fit_intercept=intercept, **options).fit(hold(X), y, weights).coef_


def twice(values):
    return None if values is None else np.concatenate([values[::-1], values])


def groups(hold, X, y, weights, **options):
    keys = np.arange(2).repeat(len(y))
    table = fr.fit_groups(hold(twice(X)), twice(y), keys, weights=twice(weights), **options)
    return table.theta[1, -X.shape[1] :]


def stack(hold, X, y, weights, **options):
    layers = 60 if X.size < 2000 else 2  # enough for the batched double-double kernel
    stacked = [None if a is None else np.stack([a] * layers) for a in (hold(X), y, weights)]
    return fr.fit_stacked(*stacked[:2], weights=stacked[2], **options).theta[-1, -X.shape[1] :]


def each(hold, X, y, weights, **options):
    table = fr.fit_each(hold(X), np.column_stack([-y, y]), weights=weights, **options)
    return table.theta[1, -X.shape[1] :]


def window(hold, X, y, weights, **options):
    with warnings.catch_warnings():  # of the windows before the last
        warnings.simplefilter("ignore", fr.FitStatusWarning)
        table = fr.fit_rolling(hold(X), y, None, min_rows=len(y) - 2, weights=weights, **options)
    assert table.status[-1] == "ok"
    return table.theta[-1, -X.shape[1] :]


ENTRIES = {
    single: list(CONTAINERS),
    searched: list(CONTAINERS),
    batches: list(CONTAINERS),
    partitions: ARRAYS,
    estimator: [*ARRAYS, "pandas", "polars", "sparse"],
    groups: DENSE,
    stack: ARRAYS,
    each: DENSE,
    window: DENSE,
}
SHAPES = {"tiny": (14, 3), "long": (1500, 6), "lapack": (160, 36), "row space": (6, 131)}


def draw(rng, m, n):
    """A problem that is hard, but well within what the promise covers."""
    digits = rng.choice([0, 2, 4, 6])
    X = conditioned(rng, max(m, n), min(m, n), 10.0**digits) * max(m, n) ** 0.5
    X = X if m > n else X.T
    y = X @ rng.normal(size=n) + rng.normal(size=m) * rng.choice([1, 1e-7])
    if rng.random() < 0.4:
        X += 10 ** rng.uniform(0, 2, n)
        y += 1e6
    if rng.random() < 0.4:
        X *= 10 ** rng.uniform(-5, 5, n) if m > n else 10 ** rng.uniform(-2, 2, n)
    weights = None
    if rng.random() < 0.5:
        weights = 10 ** rng.uniform(-1, 1, m)
        weights[1] = 0
    return np.ascontiguousarray(X), y, weights


@pytest.mark.pairwise
@pytest.mark.usefixtures("early_lapack")
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.__name__)
def test_the_promise_is_kept_in_silence(entry, shape, seed):
    rng = np.random.default_rng([seed, list(SHAPES).index(shape), list(ENTRIES).index(entry)])
    m, n = SHAPES[shape]
    X, y, weights = draw(rng, m, n)
    l2 = rng.choice([0.0, 1e-5, 1.0] if m > n else [1e-3, 1.0])
    if entry is not searched and rng.random() < 0.3:
        l2 = l2 * rng.uniform(0.5, 2, n) * (np.arange(n) > 0)
    options = {
        "intercept": bool(rng.random() < 0.7),
        "l2": l2,
        "standardize": bool(rng.random() < 0.3),
        "precision": str(rng.choice(["auto", "auto", "extended"])),
        "missing": "raise" if entry is estimator or rng.random() < 0.6 else "drop",
    }
    given, counted = X.copy(), np.ones(m) if weights is None else weights.copy()
    if options["missing"] == "drop":
        given[3, rng.integers(n)], counted[3] = np.nan, 0
    coef = entry(CONTAINERS[rng.choice(ENTRIES[entry])], given, y, weights, **options)

    if options["standardize"]:
        l2 = l2 * reference.deviations(X, counted) ** 2
    problem = X, y, options["intercept"], counted
    if m > n:
        exact = reference.solve_exactly(*problem, l2)[0][-n:]
    else:
        exact = reference.solve_wide_exactly(*problem, l2)
    assert reference.promised_error(coef, exact, *problem) < 1e-10
