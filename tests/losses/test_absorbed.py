"""Logistic and Poisson fits with effects, against the same fits with every dummy."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse
from scipy.special import expit

import fastreg as fr

FAMILIES = {"logistic": sm.families.Binomial(), "poisson": sm.families.Poisson()}
MEANS = {"logistic": expit, "poisson": np.exp}
each_loss = pytest.mark.parametrize("loss", FAMILIES)


def panel(loss, sizes=(25, 6), rows=500, level=0.0, seed=0):
    rng = np.random.default_rng(seed)
    keys = np.column_stack([rng.integers(size, size=rows) for size in sizes])
    effects = sum(rng.normal(size=size)[own] for size, own in zip(sizes, keys.T, strict=True)) / 2
    X = rng.normal(size=(rows, 3)) + effects[:, None] / 2
    mean = MEANS[loss](level + X @ [0.5, -0.3, 0.0] + effects)
    y = rng.poisson(mean) if loss == "poisson" else rng.random(rows) < mean
    return X, y.astype(float), keys


def informative(loss, y, keys):
    """The rows that are left once no level is a singleton or has all its y at one end."""
    kept = np.ones(len(y), bool)
    while True:
        before = kept.sum()
        for own in keys.T:
            for level in np.unique(own[kept]):
                rows = kept & (own == level)
                at_end = not y[rows].any() or (loss == "logistic" and y[rows].all())
                kept[rows] = not at_end and rows.sum() > 1
        if kept.sum() == before:
            return kept


def with_dummies(loss, X, y, keys, offset=None, weights=None, by=None, cov_type="nonrobust"):
    kept = informative(loss, y, keys)
    dummies = [(own[:, None] == np.unique(own))[:, bool(s) :] for s, own in enumerate(keys[kept].T)]
    model = sm.GLM(
        y[kept],
        np.hstack([X[kept], *dummies]),
        FAMILIES[loss],
        offset=None if offset is None else offset[kept],
        var_weights=None if weights is None else weights[kept],
    )
    more = {} if by is None else {"cov_kwds": {"groups": by[kept]}}
    start = model.fit(tol=1e-13).params  # its errors are those of the step before the last
    return model.fit(start, tol=1e-13, cov_type=cov_type, **more), kept


def scores_by_level(fit, X, y, keys, **more):
    residuals = y - fit.predict(X, absorb=keys, **more)
    return residuals, np.concatenate([np.bincount(own, residuals) for own in keys.T])


@each_loss
@pytest.mark.both_routes
@pytest.mark.parametrize(
    ("sizes", "level"), [((25,), 0), ((25, 6), 0), ((20, 6, 4), 0), ((120, 5), -1)]
)
def test_it_is_the_fit_with_dummies(loss, sizes, level):
    X, y, keys = panel(loss, sizes, level=level)
    rng = np.random.default_rng(1)
    offset, weights = rng.normal(size=len(y)) / 2, rng.uniform(0.5, 2, len(y))
    fit = fr.fit(X, y, loss=loss, absorb=keys, offset=offset, weights=weights)
    right, kept = with_dummies(loss, X, y, keys, offset, weights)
    np.testing.assert_allclose(fit.coef, right.params[:3], atol=1e-10)
    np.testing.assert_allclose(fit.stderr[1:], right.bse[:3], rtol=1e-7)
    assert (fit.n_samples, fit.df_resid) == (kept.sum(), right.df_resid)
    np.testing.assert_allclose(fit.log_likelihood, right.llf, rtol=1e-10)
    np.testing.assert_allclose(fit.r2, 1 - right.deviance / right.null_deviance, rtol=1e-7)
    predicted = fit.predict(X, absorb=keys, offset=offset)
    np.testing.assert_allclose(predicted[kept], right.mu, rtol=1e-8)
    np.testing.assert_allclose(predicted[~kept], y[~kept], rtol=1e-8)


@each_loss
@pytest.mark.both_routes
@pytest.mark.parametrize("sizes", [(120,), (120, 5)])
def test_robust_errors_are_those_with_dummies(loss, sizes):
    X, y, keys = panel(loss, sizes, level=-1)
    by = np.arange(len(y)) % 37
    offset = np.sin(np.arange(len(y)))
    fit = fr.fit(X, y, loss=loss, absorb=keys, offset=offset)
    data = {"absorb": keys, "offset": offset}
    plain, kept = with_dummies(loss, X, y, keys, offset, cov_type="HC0")
    ours = fit.robust(X, y, kind="HC0", **data)
    np.testing.assert_allclose(ours.stderr[1:], plain.bse[:3], rtol=1e-7)
    ours = fit.robust(X, y, kind="HC1", **data)
    correction = np.sqrt(kept.sum() / plain.df_resid)
    np.testing.assert_allclose(ours.stderr[1:], plain.bse[:3] * correction, rtol=1e-7)
    clustered, _ = with_dummies(loss, X, y, keys, offset, by=by, cov_type="cluster")
    ours = fit.robust(X, y, kind="cluster", by=by, **data)
    np.testing.assert_allclose(ours.stderr[1:], clustered.bse[:3], rtol=1e-7)


@each_loss
def test_a_formula_counts_nested_effects_as_one(loss):
    X, y, keys = panel(loss, (120, 5), level=-1)
    frame = pd.DataFrame(np.column_stack([X, y, keys]), columns=[*"uvwyab"])
    fit = fr.fit_formula("y ~ u + v + w | a + b", frame, loss=loss, by="a")
    right, kept = with_dummies(loss, X, y, keys, by=keys[:, 0], cov_type="cluster")
    correction = np.sqrt(right.df_resid / (kept.sum() - 3 - 5))
    np.testing.assert_allclose(fit.stderr[1:], right.bse[:3] * correction, rtol=1e-7)


@each_loss
def test_counts_are_repeated_rows_and_missing_rows_are_left_out(loss):
    X, y, keys = panel(loss, (120, 5), level=-1)
    counts = np.random.default_rng(2).integers(0, 4, len(y))
    X[::17, 1] = y[::19] = np.nan
    fit = fr.fit(X, y, loss=loss, absorb=keys, weights=fr.Counts(counts), missing="drop")
    rows = np.arange(len(y)).repeat(counts * ~np.isnan(X[:, 1] + y))
    right = fr.fit(X[rows], y[rows], loss=loss, absorb=keys[rows])
    assert (fit.n_samples, fit.rank) == (right.n_samples, right.rank)
    np.testing.assert_allclose(fit.theta, right.theta, atol=1e-9)
    np.testing.assert_allclose(fit.stderr, right.stderr, rtol=1e-7)
    np.testing.assert_allclose([fit.log_likelihood, fit.r2], [right.log_likelihood, right.r2])


@each_loss
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(("l1", "l2", "low"), [(0, 20, None), (0.02, 0, None), (0.01, 5, 0.05)])
def test_penalised_fits_meet_the_optimality_conditions(loss, standardize, l1, l2, low):
    X, y, keys = panel(loss, (120, 5), level=-1)
    X *= [1, 3, 0.5]
    options = {"l1": l1, "l2": l2, "bounds": (low, None), "standardize": standardize}
    fit = fr.fit(X, y, loss=loss, absorb=keys, **options)
    residuals, by_level = scores_by_level(fit, X, y, keys)
    scale = X.std(axis=0) if standardize else 1.0
    pull = (X.T @ residuals - l2 * scale**2 * fit.coef) / len(y)
    excess = pull - l1 * scale * np.sign(fit.coef)
    at_zero, at_bound = fit.coef == 0, fit.coef == low
    assert np.abs(by_level).max() < 1e-9
    assert np.abs(excess[~at_zero & ~at_bound]).max() < 1e-10
    assert (np.abs(pull) <= l1 * scale)[at_zero].all() and (excess[at_bound] < 0).all()
    assert (at_zero | at_bound).any() == bool(l1)


@each_loss
@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_units_and_offsets_change_nothing(loss, unit):
    X, y, keys = panel(loss)
    X = X.round(3) + 1e9 - 1e9
    right = fr.fit(X, y, loss=loss, absorb=keys)
    moved = np.column_stack([X[:, 0] * unit, X[:, 1] + 1e9, X[:, 2]])
    y = y * unit if loss == "poisson" else y
    fit = fr.fit(moved, y, loss=loss, absorb=keys, offset=np.full(len(y), 1e9))
    np.testing.assert_allclose(fit.coef * [unit, 1, 1], right.coef, atol=1e-10)


@each_loss
def test_nearly_redundant_sparse_and_absorbed_features(loss):
    X, y, keys = panel(loss)
    X = np.round(X * 2**10) / 2**10 * (X > 0)
    right = fr.fit(X, y, loss=loss, absorb=keys).coef
    close = np.column_stack([X[:, 0], X[:, 0] + X[:, 1] / 2**20, X[:, 2]])
    slopes = fr.fit(close, y, loss=loss, absorb=keys).coef
    np.testing.assert_allclose(slopes[1] / 2**20, right[1], rtol=1e-9)
    for own in (keys, keys[:, 0]):
        dense = fr.fit(X, y, loss=loss, absorb=own)
        fit = fr.fit(sparse.csr_array(X), y, loss=loss, absorb=own)
        np.testing.assert_allclose(fit.theta, dense.theta, atol=1e-10)
    with pytest.warns(fr.CollinearityWarning, match="absorb 'x4'"):
        fit = fr.fit(np.column_stack([X, np.sin(keys).sum(axis=1)]), y, loss=loss, absorb=keys)
    np.testing.assert_allclose(fit.coef, [*right, 0], atol=1e-10)


def test_infinite_effects_predict_the_ends_and_are_saved(tmp_path):
    X, y, keys = panel("logistic")
    # Worker 100 never says yes. Without that worker, firm 50 always does. Firm 51 has no one else.
    more = [(100, 50, 0), (100, 0, 0), (0, 50, 1), (1, 50, 1), (100, 51, 0), (101, 51, 1)]
    frame = pd.DataFrame(np.vstack([np.column_stack([keys, y]), more]), columns=[*"aby"], dtype=int)
    frame["x"] = np.append(X[:, 0], np.arange(6))
    fit = fr.fit_formula("y ~ x | a + b", frame, loss="logistic")
    assert fit.n_samples == len(y)
    fit.save(tmp_path / "fit.json")
    new = pd.DataFrame({"x": 0.0, "a": [100, 101, 999, 0], "b": [999, 999, 50, 51]})
    for same in (fit, fr.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        workers, firms = same.effects.values()
        assert (workers[100], workers[101], firms[50]) == (-np.inf, np.inf, np.inf)
        np.testing.assert_array_equal(same.predict(frame.tail(6)), frame.y.tail(6))
        np.testing.assert_array_equal(same.predict({"x": 1, "a": 100, "b": 50}), [0])
        np.testing.assert_array_equal(same.predict(new, unseen="average"), [0, 1, 1, np.nan])
    plain = fr.fit_formula("y ~ x | a + b", frame.head(len(y)), loss="logistic")
    stranger = {"x": 1.0, "a": 999, "b": 2}
    np.testing.assert_allclose(fit.predict(stranger, "average"), plain.predict(stranger, "average"))


@each_loss
def test_intervals_with_one_set_are_those_with_dummies(loss):
    X, y, keys = panel(loss, (120,), level=-1)
    fit = fr.fit(X, y, loss=loss, absorb=keys)
    with pytest.warns(fr.AccuracyWarning, match="effects are infinite"):
        ends = fit.predict_interval(X, kind="mean", absorb=keys)
    right, kept = with_dummies(loss, X, y, keys)
    np.testing.assert_allclose(ends[kept], right.get_prediction().conf_int(), rtol=1e-6)
    assert np.isnan(ends[~kept & (y == 0)]).all()


def test_effects_that_predict_every_row_are_refused():
    with pytest.raises(ValueError, match="predict every row perfectly"):
        fr.fit([1, 2, 3, 4], [0, 0, 1, 1], loss="logistic", absorb=[0, 0, 1, 1])


@pytest.mark.parametrize("seed", range(3))
def test_flows_of_every_size_balance_in_a_gravity_model(seed):
    rng = np.random.default_rng(seed)
    origin, to, year = np.indices((12, 12, 5)).reshape(3, -1)
    keys = np.column_stack([origin * 5 + year, to * 5 + year, origin * 12 + to])
    X = rng.normal(size=(len(year), 2))
    h = X @ [1.0, -0.5] + sum(3 * rng.normal(size=144)[own] for own in keys.T)
    y = np.exp(h + rng.normal(size=len(h)))
    fit = fr.fit(X, y, loss="poisson", absorb=keys)
    residuals, by_level = scores_by_level(fit, X, y, keys)
    assert np.abs(by_level / np.concatenate([np.bincount(own, y) for own in keys.T])).max() < 1e-7
    assert np.abs(X.T @ residuals).max() < 1e-11 * y.sum()
    assert fit.rank == 2 + 144 + 2 * 11 * 4 + 4


@each_loss
def test_a_weakly_connected_panel_converges(loss):
    X, y, _ = panel(loss, rows=20_000)
    rows = np.arange(len(y))
    keys = np.column_stack([rows // 10, (rows + 5) // 40])  # one chain of firms
    y = 0.1 + 0.8 * y
    fit = fr.fit(X, y, loss=loss, absorb=keys)
    residuals, by_level = scores_by_level(fit, X, y, keys)
    assert np.abs(np.append(by_level, X.T @ residuals)).max() < 1e-8
    previous = fr.set_threads(1)
    try:
        np.testing.assert_array_equal(fr.fit(X, y, loss=loss, absorb=keys).theta, fit.theta)
    finally:
        fr.set_threads(previous)


@each_loss
@pytest.mark.both_routes
def test_a_link_that_runs_one_way_is_separated(loss):
    X, y, keys = panel(loss)
    keys[250:] += 100  # two panels, which the last two rows join
    right = fr.fit(X, y, loss=loss, absorb=keys)
    X, y = np.vstack([X, X[:2]]), np.append(y, [0, 0])
    first, second = (
        keys[rows][informative(loss, y[:-2], keys)[rows]] for rows in np.s_[:250, 250:]
    )
    keys = np.vstack([keys, np.column_stack([first[:2, 0], second[:2, 1]])])
    with pytest.warns(fr.SeparationWarning, match="together predict 2 rows"):
        fit = fr.fit(X, y, loss=loss, absorb=keys)
    assert (fit.n_samples, fit.rank) == (right.n_samples, right.rank)
    np.testing.assert_allclose(fit.coef, right.coef, atol=1e-10)
    with pytest.warns(fr.SeparationWarning, match="only separated rows link"):
        predicted = fit.predict(X, absorb=keys)
    np.testing.assert_allclose(
        predicted, [*right.predict(X[:-2], absorb=keys[:-2]), 0, 0], atol=1e-9
    )
    by = np.arange(len(y)) % 31
    np.testing.assert_allclose(
        fit.robust(X, y, "cluster", by=by, absorb=keys).stderr[1:],
        right.robust(X[:-2], y[:-2], "cluster", by=by[:-2], absorb=keys[:-2]).stderr[1:],
        rtol=1e-6,
    )


def test_a_level_that_a_feature_all_but_separates_has_its_exact_effect():
    X, y, keys = panel("logistic", (25,))
    X = np.vstack([X, [[0, 0, 0], [1000, 0, 0]]])
    fit = fr.fit(X, np.append(y, [0, 1]), loss="logistic", absorb=np.append(keys, [99, 99]))
    low, high = fit.predict(X[-2:], absorb=[99, 99], link=True)
    assert high > 150 and abs(low + high) < 1e-6
