"""A penalty for each target, and how a search shows itself."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from matplotlib.figure import Figure

import fastreg as fr
import fastreg.plot
from tests.problems import close, noting_warnings

L2S = [0.0, 0.1, 3.0, 100.0, 1e4]


def unlike_targets(rows, features, targets=4):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, features)) + rng.standard_normal((rows, 1))
    noise = rng.permutation(np.geomspace(0.1, 50, targets))
    y = X @ rng.standard_normal((features, targets)) + noise * rng.standard_normal((rows, targets))
    return X, y * 10.0 ** rng.integers(-3, 4, targets)


@pytest.mark.pairwise
@pytest.mark.both_routes
@pytest.mark.parametrize("shape", [(80, 6), (30, 140), (60, 3, 110)])
@pytest.mark.parametrize("rule", ["min", "1se"])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"standardize": True}])
def test_each_target_gets_what_it_would_alone(shape, rule, container, options):
    X, y = unlike_targets(*shape)
    options = options | {"rule": rule, "weights": np.linspace(0, 2, len(X)), "folds": 3}
    fit, _ = noting_warnings(fr.ridge_cv, container(X), y, L2S, per_target=True, **options)
    assert fit.cv_errors.shape == (len(L2S), y.shape[1]) and np.ptp(fit.l2)
    for t in (0, 1, -2, -1):
        alone, _ = noting_warnings(fr.ridge_cv, X, y[:, t], L2S, **options)
        assert fit.l2[t] == alone.l2
        for name in ("cv_errors", "theta", "path", "r2", "cost"):
            close(getattr(fit, name)[..., t], getattr(alone, name), 1e-8)
        close(fit.predict(X)[:, t], alone.predict(X))


@pytest.mark.parametrize("shape", [(80, 6), (30, 140), (60, 3, 110)])
@pytest.mark.parametrize("l2s", [L2S, None])
@pytest.mark.parametrize("powers", [(500, -300), (0, -700)])
def test_the_choice_for_a_target_does_not_depend_on_the_size_of_another(shape, l2s, powers):
    X, y = unlike_targets(*shape)
    sizes = 2.0 ** np.resize(powers, y.shape[1])
    plain, _ = noting_warnings(fr.ridge_cv, X, y, l2s, per_target=True)
    fit, _ = noting_warnings(fr.ridge_cv, X, y * sizes, l2s, per_target=True)
    np.testing.assert_allclose(fit.l2, plain.l2, rtol=1e-12)
    np.testing.assert_allclose(fit.theta / sizes, plain.theta, rtol=1e-6)
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(fit.cv_errors, plain.cv_errors * sizes * sizes, rtol=1e-6)


def test_a_default_grid_goes_on_for_a_small_target_that_needs_it():
    rng = np.random.default_rng(0)
    x, gap, noise = rng.standard_normal((3, 200))
    X = np.column_stack([x, x + 1e-6 * gap])
    y = np.column_stack([1e6 * noise, gap + 0.01 * noise, np.ones(200)])
    fit = fr.ridge_cv(X, y, per_target=True)
    assert fit.r2[1] > 0.999 and fit.l2[0] > 1


def test_a_row_that_one_target_lacks_is_dropped_for_all():
    X, y = unlike_targets(80, 6)
    y[:5, 0] = np.nan
    fit, _ = noting_warnings(fr.ridge_cv, X, y, L2S, per_target=True, missing="drop")
    complete, _ = noting_warnings(fr.ridge_cv, X[5:], y[5:], L2S, per_target=True)
    close(fit.theta, complete.theta)


def test_a_flat_y_has_no_axis_and_an_edge_names_its_targets():
    X, y = unlike_targets(80, 6)
    assert fr.ridge_cv(X, y[:, 0], per_target=True).l2 == fr.ridge_cv(X, y[:, 0]).l2
    with pytest.warns(fr.GridEdgeWarning, match="'exact', 1, is at the edge.*smaller"):
        fr.ridge_cv(X, {"exact": X.sum(axis=1)}, [1, 10], per_target=True)


def test_it_is_saved_shown_and_drawn(tmp_path):
    X, y = unlike_targets(80, 6)
    X *= np.geomspace(1e-3, 1e3, 6)
    fit = fr.ridge_cv(X, y, per_target=True, standardize=True)
    fit.save(tmp_path / "fit.json")
    for same in (fit, fr.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        np.testing.assert_array_equal(same.l2, fit.l2)
        np.testing.assert_array_equal(same.cv_errors, fit.cv_errors)
        for t, text in enumerate(same.summary().split("\n\n")):
            assert f"l2 {fit.l2[t]:.6g}" in text and "nan" not in text
            assert f"held-out MSE {fit.cv_errors[:, t].min():.6g}" in text
        ax = fastreg.plot.ridge_path(same, Figure().subplots())
        drawn = np.transpose([line.get_ydata() for line in ax.lines[:24]])
        close(drawn, (fit.path[:, 1:] * X.std(axis=0)[:, None]).reshape(-1, 24))
        assert {line.get_xdata()[0] for line in ax.lines[24:]} == set(fit.l2)


def test_a_penalised_summary_has_no_nan():
    X, y = unlike_targets(80, 6)
    search = fr.lasso_cv(X, y[:, 0], l1_ratio=0.5)
    assert f"l1 {search.l1:.6g}" in search.summary() and f"l2 {search.l2:.6g}" in repr(search)
    for fit in (search, fr.fit(X, y, l2=1), fr.fit(X, y, bounds=(0, None))):
        assert "nan" not in fit.summary() and "stderr" not in fit._repr_html_()
