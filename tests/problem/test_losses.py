"""The targets, options and offsets that each loss takes."""

import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import fastreg as fr
from fastreg._problem.losses import Poisson

pytestmark = pytest.mark.numpy_route
LOSSES = ["squared", "logistic", "poisson", "huber", fr.Quantile(0.3), fr.Quantile([0.2, 0.7])]
each_loss = pytest.mark.parametrize("loss", LOSSES, ids=str)


def frame_for(loss, rows=80):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "o"])
    noisy = rng.logistic(data.a + data.o)
    return data.assign(y=noisy > 0 if loss in ("logistic", "poisson") else noisy)


@each_loss
def test_a_named_offset_is_found_again(loss, tmp_path):
    data = frame_for(loss)
    X = data[["a", "o", "b"]]
    fit = fr.fit(X, data.y, loss=loss, offset="o")
    assert fit.names == ("intercept", "a", "b")
    h = (fit.intercept + data[["a", "b"]].to_numpy() @ fit.coef).T + data.o.to_numpy()
    mean = {"logistic": 1 / (1 + np.exp(-h)), "poisson": np.exp(h)}.get(loss, h).T
    fit.save(tmp_path / "fit.json")
    formula = fr.fit_formula("y ~ .", data, loss=loss, offset="o")
    for same in (fit, formula, fr.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert same.loss == (fr.Huber() if loss == "huber" else loss)
        assert_allclose(same.predict(X, link=True), h.T)
        assert_allclose(same.predict(pl.DataFrame(X.to_dict("list"))), mean)
        assert_allclose(same.predict(X.to_dict("records")[0]), mean[:1])
        assert_allclose(same.predict(X.to_dict("records")[:3]), mean[:3])
        assert_allclose(same.residuals(X, data.y).T, data.y.to_numpy() - mean.T, atol=1e-12)
        assert_allclose(same.score(X, data.y), fit.score(X, data.y))
        assert_allclose(same.stderr, fit.stderr)
        assert_allclose(
            same.predict_interval(X, kind="mean")[:1],
            fit.predict_interval(X.to_dict("records")[0], kind="mean"),
        )
        assert "Offset: 'o'" in same.summary()
    if loss != "huber":
        assert_allclose(fit.score(X, data.y), fit.r2)


@each_loss
@pytest.mark.parametrize("named", [False, True])
def test_an_offset_is_never_left_out_silently(loss, named):
    data = frame_for(loss)
    fit = fr.fit_formula("y ~ a", data, loss=loss, offset="o" if named else data.o)
    rows = data.drop(columns="o")
    calls = [
        lambda: fit.predict(rows),
        lambda: fit.predict({"a": 1.0}),
        lambda: fit.predict(np.ones((1, 1))),
        lambda: fit.predict_interval({"a": 1.0}, kind="mean"),
        lambda: fit.residuals(rows),
        lambda: fit.score(rows),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="has an offset"):
            call()
    assert len(fit.predict([])) == 0


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_missing_offsets(loss):
    data = frame_for(loss)
    data.loc[4, "o"] = np.nan
    options = {"loss": loss, "offset": "o", "errors": "HC1"}
    with pytest.raises(ValueError, match=r"'o' has a missing value in row 4.*drop"):
        fr.fit_formula("y ~ a", data, **options)
    fit = fr.fit_formula("y ~ a", data, missing="drop", **options)
    assert_allclose(fit.cov, fr.fit_formula("y ~ a", data.dropna(), **options).cov)
    assert_allclose(fit.robust(data, kind="HC1").cov, fit.cov)
    assert np.isnan(fit.predict(data)).nonzero()[0].tolist() == [4]
    data.loc[4, "o"] = -np.inf
    with pytest.raises(ValueError, match="infinite in row 4"):
        fr.fit_formula("y ~ a", data, missing="drop", **options)


@pytest.mark.both_routes
@pytest.mark.parametrize("loss", ["squared", "huber", fr.Quantile(0.3), "logistic", "poisson"])
def test_a_large_offset_costs_the_slopes_no_digits(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    large = 1e9 + rng.normal(size=300)
    y = rng.random(300)
    options = [{}, {"absorb": np.arange(300) % 7}] if loss in ("squared", "poisson") else [{}]
    for extra in options:
        far, near = (fr.fit(X, y, loss=loss, offset=o, **extra) for o in (large, large - 1e9))
        assert_allclose(far.coef, near.coef, atol=1e-12)
        assert_allclose(far.intercept + 1e9, near.intercept, atol=1e-6)
        assert_allclose(far.stderr, near.stderr, rtol=1e-7)
        assert_allclose(
            far.predict(X, offset=large, **extra),
            near.predict(X, offset=large - 1e9, **extra),
            atol=1e-5,
        )
        if isinstance(loss, str) and loss != "huber":
            errors = far.robust(X, y, "HC1", offset=large, **extra).stderr
            expected = near.robust(X, y, "HC1", offset=large - 1e9, **extra).stderr
            assert_allclose(errors, expected, rtol=1e-5)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_nor_does_it_in_dask(loss):
    import dask.array as da

    import fastreg.dask

    x, y, small = np.random.default_rng(0).integers(1024, size=(3, 300)) / 1024
    blocks = [da.from_array(each, 100) for each in (x, y / 3, small + 2**30)]
    far = fastreg.dask.fit(*blocks[:2], loss=loss, offset=blocks[2])
    near = fr.fit(x, y / 3, loss=loss, offset=small)
    assert_allclose(far.coef, near.coef, atol=1e-12)
    assert_allclose(far.intercept + 2**30, near.intercept, atol=1e-6)


def test_offsets_must_match_the_rows():
    data = frame_for("squared")
    with pytest.raises(ValueError, match="different pandas indexes"):
        fr.fit(data[["a"]], data.y, offset=data.o[::-1])
    with pytest.raises(ValueError, match="offset has 79"):
        fr.fit(data[["a"]], data.y, offset=np.ones(79))
    with pytest.raises(ValueError, match="one number for each row"):
        fr.fit(data[["a"]], data.y, offset=data[["b", "o"]])
    with pytest.raises(ValueError, match="no columns left"):
        fr.fit(data[["o"]], data.y, offset="o")


@pytest.mark.both_routes
@pytest.mark.parametrize("case", ["targets", "absorb", "sparse", "l1"])
def test_least_squares_takes_its_offset_from_y(case):
    data = frame_for("squared")
    X, y, offset = data[["a"]].to_numpy(), data[["y", "b"]].to_numpy(), data[["o"]].to_numpy()
    options = {"absorb": {"absorb": np.arange(80) % 5}, "l1": {"l1": 0.1}}.get(case, {})
    X = sparse.csr_array(X) if case == "sparse" else X
    expected = fr.fit(X, y - offset, **options)
    assert_allclose(fr.fit(X, y, offset=offset, **options).theta, expected.theta)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("loss", "mean"), [("logistic", 0.6), ("poisson", 0.6), (fr.Quantile(), 1)]
)
def test_an_intercept_needs_no_features(loss, mean, weights):
    data = {"y": [1, 0, 1, 1, 0] * 9, "w": np.full(45, 2.0)}
    fit = fr.fit_formula("y ~ 1", data, loss=loss, weights=weights)
    assert_allclose(fit.predict(data), mean)


@pytest.mark.parametrize(
    ("loss", "reason"), [("huber", "F is NaN: the scale is 0"), (fr.Quantile(), "as those errors")]
)
def test_the_summary_says_why_mostly_equal_targets_have_no_f(loss, reason):
    data = frame_for(loss)
    assert reason in fr.fit(data[["a", "b"]], data.y * (data.y > 2), loss=loss).summary()


def test_a_rate_needs_no_features():
    data = {"y": [1, 4, 7], "o": np.log([1.0, 2.0, 3.0])}
    fit = fr.fit_formula("y ~ 1", data, loss="poisson", offset="o")
    assert_allclose(fit.predict({"o": math.log(5)}), [10])


@pytest.mark.parametrize("make", [list, np.array, pl.Series, lambda y: pd.array(y, "boolean")])
def test_booleans(make):
    y = [False, True, False, True, True]
    expected = fr.fit(range(5), np.array(y, float), loss="logistic").theta
    assert_allclose(fr.fit(range(5), make(y), loss="logistic").theta, expected)
    if make is not np.array:
        fit = fr.fit(range(6), make([*y, None]), loss="logistic", missing="drop")
        assert_allclose(fit.theta, expected)


@pytest.mark.parametrize(
    ("loss", "y", "message"),
    [
        ("logistic", [1, -1, 1, -1], "-1 in row 1.*y == 1"),
        ("logistic", [0, 1, 3, 2], "3 in row 2.*y / n"),
        ("logistic", ["no", "yes", "no", "yes"], "text.*Compare"),
        ("logistic", pd.Series(list("abab"), dtype="category"), "categories.*Compare"),
        ("logistic", [0, 1, np.nan, 1], "missing value.*row 2"),
        ("poisson", [1, 2, 3, -0.5], "-0.5 in row 3"),
        ("poisson", [1, np.inf, 3, 1], "infinite value in row 1"),
        ("poisson", np.ones((4, 2)), "one target"),
        ("binomial", [0, 1, 0, 1], "loss must be one of.*'logistic'"),
    ],
)
def test_bad_targets(loss, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fr.fit([0, 1, 2, 3], y, loss=loss)


def test_a_row_without_weight_may_have_any_target():
    fit = fr.fit([0, 1, 2, 3], [1, 2, 4, -9], weights=[1, 1, 1, 0], loss="poisson")
    assert_allclose(fit.coef, [math.log(2)])


@pytest.mark.parametrize(
    ("loss", "formula", "options", "name"),
    [
        ("poisson", "y ~ a + b", {"sum_to": 1}, "sum_to"),
        ("logistic", "y ~ [a ~ b]", {}, "instruments"),
        ("huber", "y ~ a", {"l1": 1}, "l1"),
        ("huber", "y ~ a | g", {}, "absorb"),
        ("huber", "y ~ a", {"by": "g"}, "clustered"),
        (fr.Quantile(), "y ~ a", {"l2": 1}, "l2"),
        (fr.Quantile(), "y ~ a", {"bounds": (0, 1)}, "bounds"),
        (fr.Quantile(), "y ~ a", {"errors": "HC1"}, "errors"),
    ],
)
def test_other_combinations_are_refused_by_name(loss, formula, options, name):
    data = frame_for(loss).assign(g=np.arange(80) % 4)
    with pytest.raises(ValueError, match=f"loss=.* take.*{name}"):
        fr.fit_formula(formula, data, loss=loss, **options)


@pytest.mark.parametrize("q", [0, 1, 90, [], [0.5, 0.5], np.nan])
def test_bad_quantiles(q):
    with pytest.raises(ValueError, match=r"^q "):
        fr.Quantile(q)


@pytest.mark.parametrize("loss", LOSSES[1:], ids=str)
def test_no_statistic_of_least_squares_is_passed_off(loss):
    data = frame_for(loss)
    fit = fr.fit_formula("y ~ a", data, loss=loss)
    for name in ("sigma", "adjusted_r2"):
        with pytest.raises(fr.UnavailableError, match="describes least squares"):
            getattr(fit, name)
    is_likelihood = loss in ("logistic", "poisson")
    assert (np.isfinite([fit.log_likelihood, fit.aic, fit.bic]) == is_likelihood).all()
    for text in (fit.summary(), repr(fit), repr(fr.compare([fit]))):
        assert "pseudo R²" in text and "sigma" not in text
    if not is_likelihood:
        with pytest.raises(fr.UnavailableError, match="Influence"):
            fit.influence(data)
        with pytest.raises(ValueError, match="takes no"):
            fit.robust(data)


def test_several_quantiles_are_named():
    fit = fr.fit_formula("y ~ a", frame_for("squared"), loss=fr.Quantile([0.2, 0.7]))
    assert fit.to_frame()["target"].tolist() == ["0.2", "0.2", "0.7", "0.7"]


@pytest.mark.parametrize("y", [[0, 3, 3, 70], [2, 101, 500, 10**5]])
def test_the_saturated_poisson_likelihood(y):
    y, weights = np.array(y, float), np.arange(1.0, 5)
    assert_allclose(Poisson().saturated(y, weights), weights @ stats.poisson.logpmf(y, y), 1e-9)


def test_an_offset_in_a_formula_names_the_cure():
    with pytest.raises(ValueError, match="as offset="):
        fr.fit_formula("y ~ a + offset(o)", frame_for("poisson"), loss="poisson")


@each_loss
@pytest.mark.parametrize("seed", range(3))
def test_an_offset_along_the_features_only_moves_theta(loss, seed):
    data = frame_for(loss, rows=83)
    X = data[["a", "b"]].to_numpy()
    shift = np.random.default_rng(seed).normal(size=3)
    plain = fr.fit(X, data.y, loss=loss)
    moved = fr.fit(X, data.y, loss=loss, offset=shift[0] + X @ shift[1:])
    assert_allclose(moved.theta.T + shift, plain.theta.T, atol=1e-9)
    assert_allclose(moved.stderr, plain.stderr, 1e-7)


@pytest.mark.parametrize("function", [fr.gradient_descent, fr.normal_equation, fr.lasso_cv])
def test_functions_for_least_squares_name_the_loss_that_they_lack(function):
    with pytest.raises(TypeError, match="'loss'"):
        function([0, 1, 2], [0, 1, 1], loss="logistic")
