"""Absorbed slopes against the fit with all their columns."""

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
