"""l1, bounds and sums, certified by the optimality conditions in exact arithmetic."""

import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse
from sklearn.linear_model import ElasticNet, Lasso

import fastreg as fr
import fastreg.dask
from fastreg._problem.options import read_options
from fastreg._problem.problem import prepare
from fastreg._solvers.direct.precision import moments_of
from fastreg._solvers.penalised import working_set
from fastreg._solvers.penalised.on_moments import solve_path
from tests import reference
from tests.problems import close, conditioned, noting_warnings, problem, some_weights

TROUBLES = ["copies", "near copies", "scales", "offset", "weights", "whole", "close", "constant"]
CONSTRAINTS = ["l1", "l1 each", "l2", "positive", "box", "sum"]


def draw(seed, m, n, troubles, limits):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(m, n)) + rng.choice([0, 1, 30]) * rng.normal(size=(m, 1))
    slopes = rng.normal(size=n) * (rng.random(n) < 0.6)
    noise = rng.normal(size=m)
    if "whole" in troubles:  # which makes ties
        X, slopes, noise = X.round().clip(-2, 2), slopes.round(), noise.round()
    if "copies" in troubles:
        X[:, -1] = X[:, 0]
    if "near copies" in troubles:
        X[:, 1] = X[:, 0] + 10 ** rng.uniform(-7, -3) * rng.normal(size=m)
    if "constant" in troubles:
        X[:, n // 2] = rng.choice([0, 0.5])
    y = X @ slopes + noise * (rng.choice([0, 1e-7]) if "close" in troubles else 1)
    if "offset" in troubles:
        X += 1000
    units = 2.0 ** rng.integers(-17, 17, n) if "scales" in troubles else np.ones(n)
    options = {"intercept": bool(rng.random() < 0.7)}
    if "weights" in troubles:
        options["weights"] = 10 ** rng.uniform(-2, 2, m)
    if "l1" in limits:
        options["l1"] = rng.choice([1e-4, 0.0625, 0.5])
    if "l1 each" in limits:
        options["l1"] = rng.choice([0, 0.1, 0.25], n) * units
    if "l2" in limits:
        options["l2"] = rng.choice([1e-3, 1])
    if "positive" in limits:
        options["bounds"] = 0, None
    if "box" in limits:
        options["bounds"] = rng.choice([-1, 0, 1 / 64], n) / units, rng.choice([0.5, 2], n) / units
    if "sum" in limits:
        options["sum_to"] = (0.25 / units).sum() if "box" in limits else 1.0
    return X * units, y, options


def check(fit, X, y, **options):
    exact, breach = reference.certify(fit.coef, X, y, **options)
    rows = X, y, options.get("intercept", True), options.get("weights")
    assert breach < 1e-12
    assert reference.promised_error(fit.coef, exact, *rows) < 1e-10
    if "sum_to" in options:
        assert abs(fit.coef.sum() - options["sum_to"]) <= 1e-14 * np.abs(fit.coef).sum()
    return breach


def in_batches(X, y, weights=None, **options):
    total = fr.Accumulator(precision="extended", **options)
    for rows in np.array_split(np.arange(len(y)), 3):
        total.update(X[rows], y[rows], None if weights is None else weights[rows])
    return total.solve()


problems = st.builds(
    draw,
    st.integers(0, 10**6),
    st.sampled_from([5, 40, 700]),
    st.sampled_from([3, 9]),
    st.sets(st.sampled_from(TROUBLES), max_size=3),
    st.sets(st.sampled_from(CONSTRAINTS), min_size=1, max_size=3).filter(
        lambda names: names != {"l2"}
    ),
)


@settings(max_examples=400)
@given(problems, st.sampled_from([fr.fit, fr.fit, in_batches]))
def test_the_answer_is_optimal(drawn, solver):
    X, y, options = drawn
    fit, warned = noting_warnings(solver, X, y, **options)
    assert set(warned) <= {fr.CollinearityWarning}
    assert not warned or not (
        np.all(options.get("l1", 0)) or "bounds" in options or "l2" in options
    )
    check(fit, X, y, **options)


@pytest.mark.numpy_route
@settings(max_examples=150)
@given(problems)
def test_numpy_finds_the_minimum_too(drawn):
    X, y, options = drawn
    fit, warned = noting_warnings(fr.fit, X, y, **options)
    assert set(warned) <= {fr.CollinearityWarning}
    check(fit, X, y, **options)


@pytest.mark.numpy_route
@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_extreme_units_in_numpy(unit):
    test_standardizing_and_extreme_units(5, unit)


@pytest.mark.numpy_route
def test_a_faint_penalty_in_numpy():
    test_a_faint_penalty_still_chooses_among_near_copies(40, 1e-12)


@settings(max_examples=150)
@given(problems, st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array]))
def test_a_working_set_reaches_the_same_answer(drawn, hold):
    X, y, options = drawn
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fastreg._solvers.choice.wants_working_set", lambda *_: True)
        patch.setattr(working_set, "_FEWEST_ADDED", 1)
        fit, warned = noting_warnings(fr.fit, hold(X), y, **options)
    assert set(warned) <= {fr.CollinearityWarning}
    check(fit, X, y, **options)
    close(fit.predict(X), reference.hypothesis(X, fit.theta, options["intercept"]), 1e-6)
    plain = {name: options[name] for name in options.keys() - {"bounds", "sum_to"}}
    assert fit.cost == pytest.approx(fr.cost(X, y, fit.theta, **plain), rel=1e-5, abs=1e-12)


@pytest.mark.parametrize("digits", [2, 5, 8])
@pytest.mark.both_routes
def test_ill_conditioned_columns_raise_the_precision(digits):
    rng = np.random.default_rng(0)
    X = conditioned(rng, 3000, 6, 10.0**digits) * 50
    y = X @ rng.normal(size=6) + rng.normal(size=3000)
    options = {"l1": 1e-3 / 10.0**digits}
    assert check(fr.fit(X, y, **options), X, y, **options) == 0


def test_an_accumulator_chooses_where_float64_cannot():
    X, y = problem(50_000, 3)
    X[:, 1] = X[:, 0] + 1e-13 * np.sin(np.arange(len(y)))
    found = fr.Accumulator(l1=0.01).update(X, y).solve()
    np.testing.assert_allclose(found.coef, fr.fit(X, y, l1=0.01).coef, rtol=1e-10)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("ratio", [1.0, 0.4])
@pytest.mark.both_routes
def test_the_penalties_are_scikit_learns(ratio, weighted):
    (X, y), weights = problem(300, 8, 2), some_weights(300) if weighted else np.ones(300)
    theirs = ElasticNet(0.5, l1_ratio=ratio, tol=1e-14).fit(X, y, weights)
    options = {"weights": weights, "l1": 0.5 * ratio, "l2": weights.sum() * 0.5 * (1 - ratio)}
    fit = fr.fit(X, y, **options)
    close(fit.theta, np.vstack([theirs.intercept_, theirs.coef_.T]))
    np.testing.assert_array_equal(fit.coef == 0, theirs.coef_.T == 0)
    close(fit.cost, fr.cost(X, y, fit.theta, **options))
    close(
        fit.cost,
        reference.cost(X, y, fit.theta, True, weights, options["l2"])
        + 0.5 * ratio * np.abs(fit.coef).sum(axis=0),
    )
    close(
        fit.r2,
        1
        - np.average(fit.residuals(X, y) ** 2, 0, weights) / reference.deviations(y, weights) ** 2,
    )
    assert fit.solver == "active_set" and np.isnan(fit.stderr).all()


@pytest.mark.parametrize("n", [5, 450])
@pytest.mark.parametrize("unit", [1.0, 1e-150, 1e150])
def test_standardizing_and_extreme_units(n, unit):
    X, y = problem(600, n)
    deviations = X.std(axis=0)
    expected = fr.fit(X / deviations, y, l1=0.3, l2=2.0)
    fit = fr.fit(X * unit, y, l1=0.3, l2=2.0, standardize=True)
    close(fit.coef * unit * deviations, expected.coef)
    close(fr.fit(X * unit, y, l1=0.3 * unit).coef * unit, fr.fit(X, y, l1=0.3).coef)
    limits = {"bounds": (0, 0.5 * unit), "sum_to": unit}
    close(fr.fit(X / unit, y, **limits).coef / unit, fr.fit(X, y, bounds=(0, 0.5), sum_to=1).coef)


@pytest.mark.both_routes
def test_the_least_penalty_that_zeroes_every_slope():
    X, y = np.array([[1.0, 2], [-1, -2], [3, 0], [-3, 0]]), np.array([1, -1, 2, -2])
    assert not fr.fit(X, y, l1=3.5).coef.any()
    assert fr.fit(X, y, l1=3.5 - 2**-30).coef.tolist() == [2**-30 / 5, 0]


@pytest.mark.both_routes
def test_non_negative_slopes_are_scipys():
    X, y = problem(2000, 60)
    close(fr.fit(X, y, intercept=False, bounds=(0, None)).theta, optimize.nnls(X, y)[0])


@pytest.mark.parametrize("hold", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("options", [{"l1": 0.2}, {"bounds": (0, 0.05), "sum_to": 1}])
def test_many_features_need_no_square_matrix(hold, options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 30_000)) * (rng.random((60, 30_000)) < 0.3)
    y, given_X = X[:, :5].sum(axis=1) + rng.normal(size=60), hold(X)
    fr.fit(given_X, y, **options)
    tracemalloc.start()
    fit = fr.fit(given_X, y, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e8
    gradient = X.T @ (fit.predict(X) - y) / len(y)
    if "l1" in options:
        assert np.abs(gradient).max() < 0.2 + 1e-12
        close(gradient[fit.coef != 0], -0.2 * np.sign(fit.coef[fit.coef != 0]))
    else:
        assert gradient[fit.coef > 0].max() <= gradient[fit.coef < 0.05].min() + 1e-12
        assert fit.coef.sum() == pytest.approx(1, abs=1e-14)


def test_terms_missing_rows_and_many_targets():
    X, y = problem(900, 30, 100)
    X[4, 29] = np.nan
    fit = fr.fit(X, y[:, 0], l1=0.2, expand=fr.Polynomial(2), missing="drop")
    terms = fr.Polynomial(2).transform(np.delete(X, 4, 0))
    close(fit.coef, Lasso(0.2, tol=1e-14, max_iter=10**5).fit(terms, np.delete(y[:, 0], 4)).coef_)
    together = fr.fit(X[5:], y[5:], l1=0.2)
    close(together.theta[:, -1], fr.fit(X[5:], y[5:, -1], l1=0.2).theta)


def test_streams_and_files_keep_the_options(tmp_path):
    X, y = problem(5000, 3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    options = {"l1": [0.1, 0, 0.2], "bounds": {"b": (None, -0.5)}, "sum_to": 1}
    expected = fr.fit(X, y, **options | {"bounds": (None, [None, -0.5, None])})
    assert expected.coef[1] == -0.5
    fr.Accumulator(**options).update(frame[:99], y[:99]).save(tmp_path / "total.json")
    total = fr.load(tmp_path / "total.json").merge(
        fr.Accumulator(**options).update(frame[99:], y[99:])
    )
    total.solve().save(tmp_path / "fit.json")
    fit = fr.load(tmp_path / "fit.json")
    close(fit.theta, expected.theta)
    assert (fit.l1.tolist(), fit.bounds[1].tolist(), fit.sum_to) == (
        [0.1, 0, 0.2],
        [np.inf, -0.5, np.inf],
        1,
    )
    close(total.solve(l1=0, bounds=None, sum_to=None).theta, reference.solve(X, y))
    close(fr.Accumulator().update(frame, y).solve(**options).theta, expected.theta)
    lazy = da.from_array(X, chunks=(1200, 3))
    close(fastreg.dask.fit(lazy, y, l1=0.1, sum_to=1).theta, fr.fit(X, y, l1=0.1, sum_to=1).theta)
    with pytest.raises(ValueError, match="bounds differs"):
        fr.Accumulator(bounds=(0, 1)).merge(fr.Accumulator(bounds=(0, 2)))


@pytest.mark.both_routes
def test_wine(data):
    X = pd.read_csv(data / "real/winequality-red.csv", sep=";")
    y = X.pop("quality")
    fit = fr.fit(X, y, l1=0.01)
    theta = dict(zip(fit.names, fit.theta, strict=True))
    assert [theta["intercept"], theta["alcohol"]] == pytest.approx(
        [2.441790864, 0.3044905579], abs=1e-9
    )
    zeros = [name for name, value in theta.items() if value == 0]
    assert zeros == ["citric acid", "residual sugar", "chlorides", "density", "pH"]


def test_a_vertex_of_the_sum_has_true_zeros():
    for seed in range(200):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(12, 2))
        y = X @ [-0.5, 3.0] + 0.1 * rng.normal(size=12)
        coef = fr.fit(X, y, l1=0.1, bounds=(-1, 1), sum_to=1).coef
        assert coef[1] < 1 or coef[0] == 0


@pytest.mark.parametrize(("features", "l1"), [(40, 1e-7), (40, 1e-9), (40, 1e-12), (401, 1e-12)])
def test_a_faint_penalty_still_chooses_among_near_copies(features, l1):
    rng = np.random.default_rng(0)
    own = rng.normal(size=(12, features))
    X = own[:, :1] + 1e-5 * own
    y = own[:, :3] @ [2.0, -3.0, 1.0] + rng.normal(size=12)
    assert check(fr.fit(X, y, l1=l1), X, y, l1=l1) == 0


@pytest.mark.both_routes
def test_the_solver_recovers_from_a_far_start():
    X, y = problem(50, 3)
    options = read_options(l1=0.01)
    moments = moments_of(prepare(X, y, None, options)[1], extended=False)
    far = solve_path(moments, [options], extended=False, start=np.full((1, 3), 1e100))[0]
    close(far.theta[:, 0], fr.fit(X, y, l1=0.01).theta)


@pytest.mark.parametrize("limit", [{"sum_to": 1}, {"bounds": {"x2": (-9, 9)}}])
@pytest.mark.parametrize("unit", [1.0, 1e6])
@pytest.mark.both_routes
def test_redundancy_under_constraints_names_every_partner(limit, unit):
    X, y = problem(50, 4)
    X = X.round(2) * [1, 1, unit, 1]
    with pytest.warns(fr.CollinearityWarning, match="features 'x1', 'x5' are"):
        fr.fit(np.column_stack([X, X[:, 0]]), y, **limit)
    with pytest.warns(fr.CollinearityWarning, match="features 'x1', 'x4', 'x5' are"):
        fr.fit(np.column_stack([X, (X[:, 0] + X[:, 3]) / 2]), y, **limit)
