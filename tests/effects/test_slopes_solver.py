"""Absorbed slopes against the fit with all their columns."""

import pickle

import numpy as np
import pytest

import fastreg as fr

pytestmark = pytest.mark.both_routes


def columns_of(keys, variables):
    """Each level's dummy, and its product with each variable less the level's first value."""
    _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
    dummies = np.eye(len(first))[codes]
    centred = [values - values[first][codes] for values in variables]
    return np.hstack([dummies, *(dummies * values[:, None] for values in centred)])


def explicit(sets, weights):
    """An orthonormal basis of the weighted columns."""
    columns = np.hstack([columns_of(keys, variables) for keys, *variables in sets])
    columns *= np.sqrt(weights)[:, None]
    columns /= np.linalg.norm(columns, axis=0).clip(1e-300)
    basis, values, _ = np.linalg.svd(columns, full_matrices=False)
    return basis[:, values > 1e-9]


def absorb_of(sets):
    return [fr.Slopes(keys, *variables) if variables else keys for keys, *variables in sets]


def panel(seed, units=40, years=8, present=0.7):
    rng = np.random.default_rng(seed)
    unit, year = np.divmod(np.flatnonzero(rng.random(units * years) < present), years)
    order = rng.permutation(len(unit))
    return rng, unit[order], year[order]


def cases(rng, unit, year):
    t = year + 2000.0
    u = rng.normal(size=len(unit))
    other = rng.integers(6, size=len(unit))
    mover = np.where(rng.random(len(unit)) < 0.15, rng.integers(25, size=len(unit)), unit % 25)
    return {
        "alone": [(unit, t)],
        "years": [(unit, t), (year,)],
        "seconds": [(year,), (unit, 1.7e9 + year)],
        "general": [(unit, u), (year,)],
        "quadratic": [(unit, t, t * t), (year,)],
        "repeated": [(unit, t, 2 * t + 1, u), (year,)],
        "constant": [(unit, np.where(unit % 3, t, 0.1)), (year,)],
        "dummy": [(unit, 1.0 * (year > 5)), (year,)],
        "two": [(unit, t), (other, u), (year,)],
        "smaller": [(unit,), (unit % 7, t), (year,)],
        "nested": [(unit, t), (unit % 12, t), (year,)],
        "disconnected": [(unit, t), (unit % 7 * 10 + year,)],
        "disconnected and more": [(unit, t), (unit % 9 * 10 + year,), (other,)],
        "crossed": [(unit, t), (unit % 3 * 10 + year,), (unit // 20 * 10 + year,)],
        "coarser": [(unit, t), (unit % 3 * 10 + year,), (year,)],
        "movers": [(unit, t), (mover,), (year,)],
    }


@pytest.mark.pairwise
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("seed", "present"), [(0, 1.0), (1, 0.7), (2, 0.45)])
@pytest.mark.parametrize("name", cases(*panel(0)))
def test_fit_is_that_of_the_explicit_columns(name, seed, present, weighted):
    rng, unit, year = panel(seed, units=60, present=present)
    sets = cases(rng, unit, year)[name]
    X = rng.normal(size=(len(unit), 2)) + year[:, None] * np.sin(unit)[:, None]
    y = X @ [1.0, -2.0] + year * np.cos(unit) + rng.normal(size=len(unit))
    weights = rng.uniform(0.1, 3, len(y)) * (rng.random(len(y)) > 0.05) if weighted else None
    w = np.ones(len(y)) if weights is None else weights
    basis = explicit(sets, w)
    left = np.column_stack([X, y]) * np.sqrt(w)[:, None]
    left -= basis @ (basis.T @ left)
    slopes = np.linalg.lstsq(left[:, :2], left[:, 2], rcond=None)[0]
    freedom = np.count_nonzero(w) - basis.shape[1] - 2

    fit = fr.fit(X, y, absorb=absorb_of(sets), weights=weights)
    assert fit.df_resid == freedom
    np.testing.assert_allclose(fit.coef, slopes, rtol=1e-10)
    residuals = left[:, 2] - left[:, :2] @ slopes
    np.testing.assert_allclose(fit.sigma, np.sqrt(residuals @ residuals / freedom), rtol=1e-10)
    precise = fr.fit(X, y, absorb=absorb_of(sets), weights=weights, precision="extended")
    np.testing.assert_allclose(precise.coef, slopes, rtol=1e-10)


def sandwich(X, y, sets, weights, clusters=None):
    """The slopes' covariance with no small-sample factor, and the rows that are not fitted."""
    basis = explicit(sets, weights)
    left = np.column_stack([X, y]) * np.sqrt(weights)[:, None]
    left -= basis @ (basis.T @ left)
    inverse = np.linalg.pinv(left[:, :-1])
    scores = inverse * (left[:, -1] - left[:, :-1] @ (inverse @ left[:, -1]))
    if clusters is not None:
        scores = scores @ np.eye(clusters.max() + 1)[clusters]
    return scores @ scores.T, (basis**2).sum(axis=1) < 1 - 1e-9


@pytest.mark.parametrize("name", ["alone", "seconds", "quadratic", "dummy", "two"])
def test_robust_errors_and_singletons(name):
    rng, unit, year = panel(3, units=80, present=0.45)
    sets = cases(rng, unit, year)[name]
    X = rng.normal(size=(len(unit), 2))
    y = X @ [1.0, -2.0] + year * np.cos(unit) + rng.normal(size=len(unit))
    weights = rng.uniform(0.5, 2, len(y))
    given = {"absorb": absorb_of(sets), "weights": weights}
    fit = fr.fit(X, y, **given)
    covariance, counted = sandwich(X, y, sets, weights)
    assert fit.n_samples == counted.sum() < len(y)
    for same in fit, pickle.loads(pickle.dumps(fit)):
        errors = same.robust(X, y, "HC0", **given).stderr[-2:]
        np.testing.assert_allclose(errors, np.sqrt(covariance.diagonal()), rtol=1e-9)

    # The units' intercepts count as one, and their slopes all count.
    count, groups = counted.sum(), len(np.unique(unit[counted]))
    factor = groups / (groups - 1) * (count - 1) / (fit.df_resid + groups - 1)
    covariance, _ = sandwich(X, y, sets, weights, unit)
    errors = fit.robust(X, y, "cluster", by=unit, **given).stderr[-2:]
    np.testing.assert_allclose(errors, np.sqrt(factor * covariance.diagonal()), rtol=1e-9)


def test_counts_are_repeated_rows():
    rng, unit, year = panel(4, present=0.4)
    X, y = rng.normal(size=(len(unit), 2)), rng.normal(size=(len(unit), 2))
    counts = rng.integers(1, 3, len(unit))
    rows = np.arange(len(unit)).repeat(counts)
    fit = fr.fit(X, y, absorb=[fr.Slopes(unit, year), year], weights=fr.Counts(counts))
    long = fr.fit(X[rows], y[rows], absorb=[fr.Slopes(unit[rows], year[rows]), year[rows]])
    assert (fit.n_samples, fit.df_resid) == (long.n_samples, long.df_resid)
    np.testing.assert_allclose(fit.stderr, long.stderr, rtol=1e-10)


def test_instruments_and_ridge():
    rng, unit, year = panel(5)
    sets = [(unit, 1.7e9 + year), (year,)]
    x, z, taste = rng.normal(size=(3, len(unit)))
    d = 2 * z + taste + year * np.sin(unit)
    y = x - d + taste
    y += rng.normal(size=len(y))
    basis = explicit(sets, np.ones(len(y)))
    left = np.column_stack([x, d, z, y])
    left -= basis @ (basis.T @ left)
    X, Z, target = left[:, :2], left[:, [0, 2]], left[:, 3]
    fit = fr.fit_iv(np.column_stack([x, d]), y, 1, z, absorb=absorb_of(sets))
    np.testing.assert_allclose(fit.coef, np.linalg.solve(Z.T @ X, Z.T @ target), rtol=1e-10)
    assert fit.df_resid == len(y) - basis.shape[1] - 2
    ridge = fr.fit(np.column_stack([x, d]), y, absorb=absorb_of(sets), l2=0.5)
    np.testing.assert_allclose(ridge.coef, fr.fit(X, target, l2=0.5).coef, rtol=1e-10)


@pytest.mark.parametrize("origin", [0.0, 2000.0, 1.7e9])
def test_trends_among_the_features_are_absorbed(origin):
    rng, unit, year = panel(6)
    t = origin + year
    x, y = rng.normal(size=(2, len(t)))
    absorb = [fr.Slopes(unit, t), year]
    with pytest.warns(fr.CollinearityWarning, match="absorb"):
        fit = fr.fit(np.column_stack([x, t, t * (unit == 3), t * np.sin(unit)]), y, absorb=absorb)
    alone = fr.fit(x[:, None], y, absorb=absorb)
    np.testing.assert_allclose(fit.coef, [alone.coef[0], 0, 0, 0], rtol=1e-10)
    assert fit.df_resid == alone.df_resid


@pytest.mark.parametrize("powers", [1, 2])
def test_huge_trends_cost_no_digits(powers):
    """Whole numbers keep the trends exact, so the answer is that without them."""
    rng, unit, year = panel(7)
    t = 2000.0 + year
    x, y = rng.integers(-9, 10, (2, len(t))).astype(float)
    absorb = [fr.Slopes(unit, *[t, t * t][:powers]), year]
    trends = rng.integers(10**9, size=(2, 40))[:, unit] * year**powers
    fit = fr.fit((x + trends[0])[:, None], y + trends[1], absorb=absorb)
    np.testing.assert_allclose(fit.coef, fr.fit(x[:, None], y, absorb=absorb).coef, rtol=1e-11)


@pytest.mark.parametrize("unit_of_t", [1e-200, 1e200])
def test_the_variables_units_do_not_matter(unit_of_t):
    rng, unit, year = panel(8)
    X, y = rng.normal(size=(len(unit), 2)), rng.normal(size=len(unit))
    fit = fr.fit(X, y, absorb=[fr.Slopes(unit, year * unit_of_t), year])
    plain = fr.fit(X, y, absorb=[fr.Slopes(unit, year), year])
    np.testing.assert_allclose(fit.stderr[1:], plain.stderr[1:], rtol=1e-10)


def test_slopes_that_fit_every_row_are_refused():
    unit, t = np.divmod(np.arange(40), 2)
    X, y = np.random.default_rng(9).normal(size=(2, 40))
    with pytest.raises(ValueError, match="fit every row exactly"):
        fr.fit(X[:, None], y, absorb=[fr.Slopes(unit, t), t])


@pytest.mark.kernel_route
@pytest.mark.parametrize("banded", [False, True])
def test_weak_links_between_two_sets_with_trends(banded, monkeypatch):
    monkeypatch.setattr("fastreg._effects.equations._CHEAP_ROWS", 0)
    monkeypatch.setattr("fastreg._effects.equations._PATIENCE", 0)
    monkeypatch.setattr("fastreg._effects.equations._EDGE_COST", 0)
    if not banded:
        monkeypatch.setattr("fastreg._effects.passes.banded._MOST_ENTRIES", 0)
    rng, unit, year = panel(10, units=150, present=1.0)
    firm = (unit + (year > rng.integers(9, size=150)[unit]) * 7) % 70
    sets = [(unit, 1.0 * year), (firm, 1.0 * year)]
    x, y = rng.normal(size=(2, len(unit)))
    basis = explicit(sets, np.ones(len(y)))
    left = x - basis @ (basis.T @ x)
    fit = fr.fit(x[:, None], y, absorb=absorb_of(sets))
    assert fit.df_resid == len(y) - basis.shape[1] - 1
    np.testing.assert_allclose(fit.coef, left @ y / (left @ left), rtol=1e-10)
