"""Influence and variance inflation, against statsmodels."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.stats.outliers_influence import OLSInfluence, variance_inflation_factor

import fastreg as fr
from tests import reference
from tests.problems import close, problem, some_weights


def same_influence(found, expected, rows=slice(None)):
    close(found.leverage[rows], expected.hat_matrix_diag)
    close(found.studentized[rows], expected.resid_studentized_external)
    close(found.studentized_internal[rows], expected.resid_studentized_internal)
    close(found.cooks_distance[rows], expected.cooks_distance[0])


@pytest.mark.parametrize("n", [1, 4, 40])
def test_vif(n, early_lapack):
    X, y = problem(90, n)
    X[:, 0] += X.sum(axis=1)
    matrix = sm.add_constant(X)
    close(fr.fit(X, y).vif, [variance_inflation_factor(matrix, j + 1) for j in range(n)])
    weights = some_weights(90)
    cov = np.atleast_2d(np.cov(X.T, aweights=weights))
    close(fr.fit(X, y, weights=weights).vif, cov.diagonal() * np.linalg.inv(cov).diagonal())
    close(fr.fit(X, y, intercept=False).vif, (X**2).sum(0) * np.linalg.inv(X.T @ X).diagonal())


@pytest.mark.both_routes
@pytest.mark.parametrize("intercept", [True, False])
def test_influence_with_weights_and_missing_rows(intercept):
    X, y = problem(40, 2)
    weights = some_weights(40)
    X[3, 0] = np.nan
    kept = (weights > 0) & ~np.isnan(X[:, 0])
    fit = fr.fit(X, y, weights=weights, intercept=intercept, missing="drop")
    roots = np.sqrt(weights[kept])
    whitened = sm.OLS(y[kept] * roots, reference.with_ones(X, intercept)[kept] * roots[:, None])
    found = fit.influence(X, y, weights)
    same_influence(found, OLSInfluence(whitened.fit()), kept)
    assert found.to_frame()[~kept].isna().all(axis=None)
    with pytest.raises(ValueError, match="same weights"):
        fit.influence(X, y)


def test_influence_spans_chunks_and_keeps_the_index():
    X, y = problem(70_000, 3)
    frame = pd.DataFrame(X, index=np.arange(70_000)[::-1])
    found = fr.fit(frame, y).influence(frame, y)
    expected = OLSInfluence(sm.OLS(y, sm.add_constant(X)).fit())
    close(found.cooks_distance, expected.cooks_distance[0])
    assert found.to_frame().index.equals(frame.index)
    assert f"row {found.cooks_distance.argmax()}" in repr(pickle.loads(pickle.dumps(found)))


@pytest.mark.both_routes
@pytest.mark.parametrize("absorbed", [True, False])
def test_a_wild_outlier_keeps_its_digits(absorbed):
    X, y = problem(40, 2)
    y[7] = 999_999_999
    keys = np.arange(40) % 4 if absorbed else None
    others = np.eye(4)[keys] if absorbed else np.ones(40)
    expected = sm.OLS(y, np.column_stack([np.arange(40) == 7, X, others])).fit().tvalues[0]
    close(fr.fit(X, y, absorb=keys).influence(X, y, absorb=keys).studentized[7], expected, 1e-5)
