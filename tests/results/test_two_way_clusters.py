"""Two ways of clustering, with every kind of intersection, against sums in plain NumPy."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st

import fastreg as fr
from tests.panels import Dummies, data_for
from tests.problems import close, noting_warnings, problem, some_weights

# The ways of each row, named by how many rows have an intersection to themselves.
LAYOUTS = {
    "none, in few intersections": lambda row: (row * 5 // len(row), row % 7),
    "none": lambda row: (row // 12, row // 2 % 17),
    "few": lambda row: (row // 12, np.where(row < 30, row % 17, row // 2 % 17)),
    "most": lambda row: (row // 12, np.where(row % 60 < 10, 0, row % 17)),
    "all": lambda row: (row // 12, row % 17),
}

pytestmark = [pytest.mark.both_routes, pytest.mark.filterwarnings("ignore:.*negative variance")]


def ways_of(layout, rows=600, order="shuffled"):
    by = np.column_stack(LAYOUTS[layout](np.arange(rows)))
    if order == "shuffled":
        return np.random.default_rng(0).permutation(by)
    return by if order == "first sorted" else by[:, ::-1]


def two_way_cov(X, y, by, weights=None):
    """NaN for the parameters whose variance is negative."""
    weights = np.ones(len(y)) if weights is None else weights
    kept = weights > 0
    roots = np.sqrt(weights[kept])
    design = np.column_stack([roots, X[kept] * roots[:, None]])
    inverse = np.linalg.pinv(design)
    target = y[kept] * roots
    influences = inverse.T * (target - design @ (inverse @ target))[:, None]

    def products(keys):
        codes = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        sums = np.column_stack([np.bincount(codes, column) for column in influences.T])
        return sums.T @ sums * len(sums) / (len(sums) - 1)

    rows, parameters = design.shape
    cov = products(by[kept, 0]) + products(by[kept, 1]) - products(by[kept])
    negative = cov.diagonal() < 0
    cov[negative] = np.nan
    cov[:, negative] = np.nan
    return cov * (rows - 1) / (rows - parameters)


@pytest.mark.pairwise
@pytest.mark.parametrize("order", ["first sorted", "second sorted", "shuffled"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_agree_with_statsmodels(layout, order):
    X, y = problem(600, 3)
    by = ways_of(layout, order=order)
    right = sm.OLS(y, sm.add_constant(X)).fit(cov_type="cluster", cov_kwds={"groups": by.copy()})
    close(fr.fit(X, y).robust(X, y, "cluster", by=by).cov, right.cov_params())


@pytest.mark.pairwise
@pytest.mark.parametrize("shape", [(600, 3), (600, 40), (120_000, 2)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_weights_and_targets(layout, shape):
    X, Y = problem(*shape, k=2)
    by = ways_of(layout, len(X))
    weights = some_weights(len(X))
    robust = fr.fit(X, Y, weights=weights).robust(X, Y, "cluster", by=by, weights=weights)
    for t in range(2):
        close(robust.cov[t], two_way_cov(X, Y[:, t], by, weights))


@pytest.mark.kernel_route
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_dropped_rows_may_lack_keys(layout, weighted):
    X, y = problem(600, 3)
    by = ways_of(layout)
    weights = some_weights(600) if weighted else None
    data = pd.DataFrame(X.copy())
    data.iloc[::13, 1] = np.nan
    keys = pd.DataFrame(by).astype("Int64")
    keys.iloc[::26, 0] = pd.NA
    kept = data.notna().all(axis=1).to_numpy()
    right = two_way_cov(X, y, by, kept * weights if weighted else 1.0 * kept)
    if weighted:
        weights[13] = np.nan
    fit = fr.fit(data, y, weights=weights, missing="drop")
    close(fit.robust(data, y, "cluster", by=keys, weights=weights).cov, right)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_counts_are_repeated_rows(layout):
    X, y = problem(600, 3)
    by = ways_of(layout)
    counts = np.random.default_rng(1).integers(4, size=600)
    weights = fr.Counts(counts)
    robust = fr.fit(X, y, weights=weights).robust(X, y, "cluster", by=by, weights=weights)
    close(robust.cov, two_way_cov(*(np.repeat(values, counts, axis=0) for values in (X, y, by))))


@pytest.mark.parametrize("layout", ["most", "all"])
def test_nearly_collinear_features_keep_their_digits(layout):
    X, y = problem(600, 3)
    X[:, 2] = X[:, 1] + 1e-6 * X[:, 2]
    by = ways_of(layout)
    close(fr.fit(X, y).robust(X, y, "cluster", by=by).cov, two_way_cov(X, y, by), 1e-7)


@pytest.mark.pairwise
@pytest.mark.parametrize("absorbed", [[0], [1], [0, 1]], ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_ways_that_are_also_absorbed(layout, absorbed):
    ways = list(ways_of(layout).T)
    X, y = data_for(ways, np.random.default_rng(2))
    weights = some_weights(600)
    names = [["worker", "year"][s] for s in absorbed]
    data = pd.DataFrame(X, columns=[*"abc"])
    keys = pd.DataFrame({"worker": ways[0], "year": ways[1]})
    data[names] = keys[names]
    by = ["year", "worker"] if len(absorbed) == 2 else keys
    fit = fr.fit(data, y, absorb=names, weights=weights)
    right = Dummies(X, y, [ways[s] for s in absorbed], weights).clustered(*ways)[0]
    close(fit.robust(data, y, "cluster", by=by, weights=weights).cov[1:, 1:], right)


@pytest.mark.kernel_route
def test_one_absorbed_way_and_one_other_by_name():
    ways = list(ways_of("most").T)
    X, y = data_for(ways, np.random.default_rng(2), features=2)
    data = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "worker": ways[0], "year": ways[1], "y": y})
    right = Dummies(X, y, ways[:1]).clustered(*ways)[0]
    for by in (["worker", "year"], ["year", "worker"]):
        fit = fr.fit_formula("y ~ a + b | worker", data, errors="cluster", by=by)
        close(fit.cov[1:, 1:], right)


@pytest.mark.kernel_route
@pytest.mark.parametrize("layout", LAYOUTS)
def test_terms_are_their_columns(layout):
    X, y = problem(600, 2)
    by = ways_of(layout)
    kinds = np.random.default_rng(3).integers(4, size=600)
    data = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": kinds, "y": y})
    fit = fr.fit_formula("y ~ a + I(b**2) + C(kind)", data, errors="cluster", by=by)
    columns = np.column_stack([X[:, 0], X[:, 1] ** 2, kinds[:, None] == [1, 2, 3]])
    close(fit.cov, two_way_cov(columns, y, by))


@settings(max_examples=40)
@given(st.integers(0, 2**20), st.integers(3, 150), st.integers(3, 150), st.booleans())
def test_random_ways(seed, first, second, weighted):
    X, y = problem(300, 2, seed=seed)
    by = (np.random.default_rng(seed).random((300, 2)) ** 2 * [first, second]).astype(int)
    weights = some_weights(300, seed) if weighted else None
    robust = fr.fit(X, y, weights=weights).robust(X, y, "cluster", by=by, weights=weights)
    close(robust.cov, two_way_cov(X, y, by, weights))


def test_a_negative_two_way_variance_is_reported():
    by = np.column_stack([np.arange(16) // 4, np.arange(16) % 4])
    outcomes = set()
    for seed in range(20):
        X, y = problem(16, 2, seed=seed)
        fit, warned = noting_warnings(fr.fit(X, y).robust, X, y, "cluster", by=by)
        lost = bool(np.isnan(fit.stderr).any())
        assert warned == [fr.AccuracyWarning] * lost
        intervals, warned = noting_warnings(fit.predict_interval, X, kind="mean")
        assert warned == [fr.AccuracyWarning] * bool(np.isnan(intervals).any())
        outcomes.add(lost)
    assert outcomes == {True, False}
