"""Choosing the penalty."""

import numpy as np
import pytest
from sklearn.model_selection import KFold

import fastreg as fr
from tests import reference
from tests.problems import close, noting_warnings, problem

L2S = [30.0, 0.0, 1.0, 1e4]


@pytest.mark.pairwise
@pytest.mark.both_routes
@pytest.mark.parametrize("shape", [(23, 2), (1003, 6), (20, 30), (21, 200)])
@pytest.mark.parametrize("k", [None, 2])
@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"standardize": True}])
def test_errors_agree_with_refitting(shape, k, labelled, options):
    X, y = problem(*shape, k)
    weights, labels = np.linspace(1, 3, len(X)), np.arange(len(X)) % 4
    if not labelled:
        for fold, (_, test) in enumerate(KFold(4).split(X)):
            labels[test] = fold
    fit, _ = noting_warnings(
        fr.ridge_cv, X, y, L2S, folds=labels if labelled else 4, weights=weights, **options
    )
    errors = np.zeros(len(L2S))
    for i, l2 in enumerate(L2S):
        for test in labels == np.arange(4)[:, None]:
            theta = reference.solve(X[~test], y[~test], weights=weights[~test], l2=l2, **options)
            costs = reference.cost(
                X[test], y[test], theta, "intercept" not in options, weights[test]
            )
            errors[i] += 2 * np.mean(costs) / 4
        close(fit.path[i], reference.solve(X, y, weights=weights, l2=l2, **options))
    close(fit.cv_errors, errors)
    assert fit.l2 == L2S[errors.argmin()] and fit.l2s.tolist() == L2S
    close(fit.theta, fit.path[errors.argmin()])


@pytest.mark.both_routes
def test_tiny_errors_and_large_offsets_keep_their_digits():
    X, _ = problem(3000, 3)
    X, noise = X.round(), np.random.default_rng(0).integers(-8, 8, 3000) * 2.0**-26
    expected = fr.ridge_cv(X, noise, [0]).cv_errors
    close(fr.ridge_cv(X + 1e6, X.sum(axis=1) + noise, [0]).cv_errors, expected, 1e-6)


def test_dropped_rows_are_not_in_the_folds():
    X, y = problem(100, 2)
    y[:30] = np.nan
    close(
        fr.ridge_cv(X, y, [1], missing="drop").cv_errors, fr.ridge_cv(X[30:], y[30:], [1]).cv_errors
    )


def test_the_edge_of_the_grid_warns():
    with pytest.warns(fr.GridEdgeWarning, match="smaller"):
        fr.ridge_cv(*problem(100, 2), [1e3, 1e4, 1e5])


@pytest.mark.parametrize(
    "options",
    [{"l2s": []}, {"l2s": [-1]}, {"l2s": 1}, {"folds": 1}, {"folds": 11}, {"folds": [0] * 10}],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fr.ridge_cv(*problem(10, 1), **{"l2s": [1]} | options)


@pytest.mark.both_routes
@pytest.mark.parametrize("unit", [1e160, 1e-170])
def test_the_choice_does_not_depend_on_the_units_of_y(unit):
    X, y = problem(100, 2)
    assert fr.ridge_cv(X, y * unit, L2S).l2 == fr.ridge_cv(X, y, L2S).l2


@pytest.mark.pairwise
@pytest.mark.both_routes
@pytest.mark.parametrize("shape", [(600, 12), (40, 150)])
@pytest.mark.parametrize("decades", [0, 3, 12])
@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"standardize": True}])
def test_a_long_grid_agrees_with_extended_fits_whatever_the_scales(shape, decades, options):
    rng = np.random.default_rng(decades)
    X = rng.standard_normal(shape) + 2 * rng.standard_normal((shape[0], 1))
    y = X @ rng.standard_normal((shape[1], 2)) + rng.standard_normal((shape[0], 2))
    X *= 10 ** rng.uniform(-decades / 2, decades / 2, shape[1])
    X[:, 3] = 7.0
    l2s = [0, *np.logspace(-6, 6, 7)]
    fit, _ = noting_warnings(fr.ridge_cv, X, y, l2s, folds=3, **options)
    exact, _ = noting_warnings(fr.ridge_cv, X, y, l2s, folds=3, precision="extended", **options)
    np.testing.assert_allclose(fit.cv_errors, exact.cv_errors, rtol=1e-8)
    sizes = np.sqrt((X**2).mean(axis=0))[:, None]
    gaps = (fit.path - exact.path)[:, -shape[1] :] * sizes
    assert np.abs(gaps).max() < 1e-10 * y.std()
