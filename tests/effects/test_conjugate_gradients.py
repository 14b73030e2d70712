"""The iterative solve for several sets, on panels that few rows link."""

import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr
from fastreg._effects import equations
from fastreg._effects.passes import banded
from tests.panels import Dummies, chain, data_for, effects_of, panel, ring


def three_large_sets(rng):
    row = np.arange(900)
    return [row // 4, (row + 2) // 6, (row + rng.integers(4, size=900)) // 7]


def lexis(rng, levels, rows):
    first = rng.integers(levels, size=rows)
    second = first + rng.integers(5, size=rows)
    return [first, second, first + second]


def broken_chain(rng):
    workers, firms = chain(rng, 150)
    return [workers, firms + workers // 50]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("make", "stage"),
    [
        (lambda rng: chain(rng, 150), "by_set"),
        (broken_chain, "by_set"),
        (lambda rng: ring(rng, 160, 133), "by_set"),
        (three_large_sets, "by_pair"),
        (three_large_sets, "by_band"),
        (lambda rng: lexis(rng, 70, 900), "by_band"),
    ],
    ids=["chain", "broken chain", "ring", "three large sets", "in a band", "sums of keys"],
)
def test_the_stronger_preconditioners(make, stage, weighted, monkeypatch):
    reached = []
    all_stages = equations.stages

    def stages(*arguments):
        for each in all_stages(*arguments):
            reached.append(each.precondition.__name__)
            yield each

    monkeypatch.setattr(equations, "stages", stages)
    monkeypatch.setattr(equations, "_CHEAP_ROWS", 0)
    monkeypatch.setattr(equations, "_PATIENCE", 2)
    monkeypatch.setattr(equations, "_EDGE_COST", 0)
    if stage == "by_pair":
        monkeypatch.setattr(banded, "_MOST_ENTRIES", 0)
    rng = np.random.default_rng(0)
    keys = make(rng)
    X, y = data_for(keys, rng)
    weights = rng.lognormal(size=len(y)) if weighted else np.ones(len(y))
    right = Dummies(X, y, keys, weights)
    for precision in ("auto", "extended"):
        fit = fr.fit(X, y, absorb=keys, weights=weights, precision=precision)
        assert reached[-1] == stage
        assert_allclose(fit.coef, right.coef, rtol=1e-10)
        residuals = y - fit.predict(X, absorb=keys)
        assert_allclose(residuals * weights**0.5, right.weighted_residuals, atol=1e-8)


def test_a_long_chain():
    """Each pair of rows has a worker and a firm to itself, in effect, so differences suffice."""
    rng = np.random.default_rng(0)
    keys = chain(rng, 10_000)
    X, y = data_for(keys, rng)
    right = np.linalg.lstsq(X[1::2] - X[::2], y[1::2] - y[::2], rcond=None)[0]
    assert_allclose(fr.fit(X, y, absorb=keys).coef, right, rtol=1e-10)
    wider = np.hstack([X, effects_of(keys, rng)])
    with pytest.warns(fr.CollinearityWarning, match="absorb 'x4'"):
        assert_allclose(fr.fit(wider, y, absorb=keys).coef, [*right, 0], rtol=1e-10)


def test_a_long_band_loses_none_of_its_smooth_effects():
    rng = np.random.default_rng(0)
    keys = lexis(rng, 2000, 60_000)
    X, y = rng.normal(size=(60_000, 2)), rng.normal(size=60_000)
    right = fr.fit(X, y, absorb=keys)
    # These nearly cancel, and leave a pattern that no two of the sets explain.
    curved = (2 * keys[0] ** 3 + 2 * keys[1] ** 3 - keys[2] ** 3 / 2) / 4096
    fit = fr.fit(X + curved[:, None], y + curved, absorb=keys)
    assert_allclose(fit.coef, right.coef, atol=1e-11)
    assert_allclose(fit.sigma, right.sigma)


@pytest.mark.both_routes
def test_a_solve_that_runs_out_of_steps_is_reported(monkeypatch):
    monkeypatch.setattr("fastreg._effects.equations.MOST_STEPS", 3)
    X, y, keys = panel("chain")
    with pytest.warns(fr.AccuracyWarning, match="under ten digits"):
        fr.fit(X, y, absorb=keys)


def test_the_same_bits_on_any_number_of_threads():
    rng = np.random.default_rng(0)
    keys = [rng.integers(size, size=120_000) for size in (30_000, 900, 10)]
    X, y = data_for(keys, rng)

    def results(threads):
        previous = fr.set_threads(threads)
        try:
            fit = fr.fit(X, y, absorb=keys)
            robust = fit.robust(X, y, "cluster", by=keys[:2], absorb=keys)
            return np.concatenate([fit.theta, robust.stderr, fit.predict(X, absorb=keys)])
        finally:
            fr.set_threads(previous)

    assert_array_equal(results(1), results(3))


def test_ctrl_c_stops_the_solve_at_its_next_step_and_spoils_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50_000, 2)), rng.normal(size=50_000)
    keys = [np.arange(50_000) // 4, rng.integers(5000, size=50_000)]
    right = fr.fit(X, y, absorb=keys).theta
    dots = equations._dots
    calls = []

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 6:
            signal.raise_signal(signal.SIGINT)
        return dots(*arguments)

    monkeypatch.setattr(equations, "_dots", interrupted)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            fr.fit(X, y, absorb=keys)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(calls) == 6
    assert_array_equal(fr.fit(X, y, absorb=keys).theta, right)
