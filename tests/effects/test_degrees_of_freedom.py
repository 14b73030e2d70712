"""The effects' degrees of freedom are the rank of their dummies."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg as fr
from fastreg._effects import counting
from tests.panels import Dummies, data_for, dummies, ring

pytestmark = pytest.mark.both_routes


def rows_of(**keys):
    i = np.arange(len(next(iter(keys.values()))), dtype=float)
    return pd.DataFrame({"x": np.sin(i**2), "y": np.cos(i**3), **keys})


def grid(*sizes):
    return list(np.indices(sizes).reshape(len(sizes), -1))


@pytest.mark.kernel_route
@pytest.mark.parametrize("sets", list(permutations(["a", "b", "a:b"])))
def test_sets_that_an_interaction_spans_take_nothing(sets):
    i = np.arange(60)
    data = rows_of(a=i % 6, b=i // 6 % 5)
    assert fr.fit_formula(f"y ~ x | {' + '.join(sets)}", data).df_resid == 29


def test_gravity_effects():
    data = rows_of(**dict(zip("odt", grid(5, 5, 3), strict=True)))
    assert fr.fit_formula("y ~ x | o:t + d:t + o:d", data).df_resid == 31


def tangled_keys(rng):
    """Three to five sets among which some nest, cross, add up to others or fall into parts."""
    a, b, c = (rng.integers(rng.integers(2, 9), size=150) for _ in range(3))
    part = rng.integers(2, size=150)
    sparse = rng.integers(60, size=150)
    pool = [a, b, c, a + b, a + 2 * c, a // 2, a * 9 + b, b * 9 + c, a * 9 + c, sparse]
    pool += [2 * a + part, 2 * c + part, sparse // 7]
    return [pool[s] for s in rng.choice(len(pool), rng.integers(3, 6), replace=False)]


@pytest.mark.filterwarnings("ignore::fastreg.CollinearityWarning")
@pytest.mark.parametrize("seed", range(6))
def test_the_count_is_the_rank_of_the_dummies(seed):
    rng = np.random.default_rng(seed)
    checked = 0
    for trial in range(12):
        keys = tangled_keys(rng)
        X, y = data_for(keys, rng, features=1)
        numbers = rng.integers(4, size=len(y)) if trial % 3 else np.ones(len(y), int)
        weights = [None, numbers * rng.lognormal(size=len(y)), fr.Counts(numbers)][trial % 3]
        rows = np.repeat(np.arange(len(y)), numbers if trial % 3 == 2 else numbers > 0)
        freedom = len(rows) - np.linalg.matrix_rank(np.hstack([X, dummies(keys)])[rows])
        if freedom > 5:
            assert fr.fit(X, y, absorb=keys, weights=weights).df_resid == freedom
            checked += 1
    assert checked >= 6


def large_panels():
    o, d, t = grid(6, 5, 4)
    yield [o * 9 + t, d * 9 + t, o * 9 + d]
    yield [o, o // 2, o * 9 + d, d, t]
    yield ring(None, workers=48, firms=24)


@pytest.mark.parametrize("keys", list(large_panels()))
def test_pairs_and_nested_sets_count_past_the_limit(keys, monkeypatch):
    monkeypatch.setattr(counting, "_rank_together", lambda *_: None)
    X, y = data_for(keys, np.random.default_rng(0))
    expected = 3 + np.linalg.matrix_rank(dummies(keys))
    assert fr.fit(X, y, absorb=keys).rank == expected
    monkeypatch.setattr(counting, "_separable_set", lambda *_: None)  # as if nothing were proved
    assert fr.fit(X, y, absorb=keys[::-1]).rank == expected


@pytest.mark.both_routes
@pytest.mark.parametrize("seed", range(12))
def test_substitution_finds_the_rank_of_the_dummies(seed, monkeypatch):
    monkeypatch.setattr(counting, "_FEW_FACTORED", 0)
    monkeypatch.setattr(counting, "_STEP_COST", 1e-9)
    monkeypatch.setattr(counting, "_factored_rank", None)
    monkeypatch.setattr(counting, "_separable_set", lambda *_: None)
    rng = np.random.default_rng(seed)
    rows = rng.integers(150, 400)
    a = rng.integers(40, size=rows)
    b = a + rng.integers(2 + seed, size=rows)
    keys = [a, b, a + b, a + 3 * b, rng.integers(9, size=rows)][: 3 + seed % 3]
    X, y = data_for(keys, rng)
    weights = rng.random(rows) < 0.9
    fit = fr.fit(X, y, absorb=keys, weights=weights)
    assert fit.df_resid == weights.sum() - 3 - np.linalg.matrix_rank(dummies(keys)[weights])


def test_age_and_year_are_factored_without_a_large_set_that_is_well_linked(monkeypatch):
    monkeypatch.setattr(counting, "MOST_FACTORED", 25)
    monkeypatch.setattr(counting, "_FEW_FACTORED", 0)
    monkeypatch.setattr(counting, "_MOST_MODULAR_STEPS", 0)
    rng = np.random.default_rng(0)
    worker, year = grid(80, 6)
    keys = [worker, rng.integers(40, size=480), year, year + worker % 7]
    X, y = data_for(keys, rng)
    assert_allclose(fr.fit(X, y, absorb=keys).stderr[1:], Dummies(X, y, keys).stderr)


@pytest.mark.kernel_route
@pytest.mark.parametrize("by", ["a", "b", "cell"])
def test_a_set_that_adds_nothing_leaves_clustered_errors_alone(by):
    i = np.arange(120)
    data = rows_of(a=i % 6, b=i // 6 % 5, cell=i % 30, t=i % 7)
    plain, padded = (
        fr.fit_formula(f"y ~ x | {sets}", data).robust(data, kind="cluster", by=by).stderr[1]
        for sets in ("a:b + t", "a + t + b + a:b")
    )
    assert_allclose(padded, plain)
