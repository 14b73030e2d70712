"""Logistic and Poisson fits of Dask collections equal those of the same rows in memory."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import fastreg as fr
import fastreg.dask
from tests.losses.test_separation import FAMILIES, both_losses, draw, rare_dummy

M = 300


def rows(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(M, 3))
    offset = rng.normal(size=M)
    return X, draw(rng, X @ [0.5, -1, 0] + offset, loss), offset


def lazy(X):
    return da.from_array(X, ((5, 0, 195, 100), -1))


def assert_same(fit, other):
    assert (fit.names, fit.n_samples) == (other.names, other.n_samples)
    assert fit.theta == pytest.approx(other.theta, rel=1e-9, abs=0)
    assert fit.stderr == pytest.approx(other.stderr, rel=1e-6, abs=0, nan_ok=True)
    for name in ("cost", "deviance", "r2", "log_likelihood"):
        assert getattr(fit, name) == pytest.approx(getattr(other, name), rel=1e-9, nan_ok=True)


@both_losses
def test_it_equals_statsmodels(loss):
    X, y, offset = rows(loss)
    fit = fastreg.dask.fit(lazy(X), da.from_array(y, 70), loss=loss, offset=da.from_array(offset))
    other = sm.GLM(y, sm.add_constant(X), FAMILIES[loss], offset=offset).fit(tol=1e-13)
    assert fit.theta == pytest.approx(other.params, rel=1e-9)
    assert fit.stderr == pytest.approx(other.bse, rel=1e-6)
    assert fit.r2 == pytest.approx(1 - other.deviance / other.null_deviance, rel=1e-8)


@pytest.mark.parametrize(
    ("loss", "options"),
    [
        ("logistic", {"weights": np.arange(M) // 6 % 3 / 2}),
        ("poisson", {"weights": fr.Counts(np.arange(M) % 3), "offset": 2.0}),
        ("logistic", {"l2": 3.0, "standardize": True}),
        ("poisson", {"l1": 0.05, "intercept": False}),
        ("logistic", {"bounds": (-0.3, None), "precision": "extended"}),
    ],
)
def test_options(loss, options):
    X, y, _ = rows(loss)
    fit = fastreg.dask.fit(lazy(X), y, loss=loss, **options)
    assert_same(fit, fr.fit(X, y, loss=loss, **options))


@pytest.mark.parametrize(
    ("mixing", "shift"),
    [(np.diag([1e-150, 1, 1e150]), 0), (np.eye(3), 1e9), (1 + 1e-5 * np.eye(3), 0)],
)
def test_hard_units(mixing, shift):
    X, y, _ = rows("poisson")
    X = X @ mixing + shift
    assert_same(fastreg.dask.fit(lazy(X), y, loss="poisson"), fr.fit(X, y, loss="poisson"))


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_frame_with_a_named_offset_levels_and_gaps(loss):
    X, y, offset = rows("poisson")
    frame = pd.DataFrame({"x": X[:, 0], "t": offset, "g": np.repeat(list("abc"), M // 3), "y": y})
    frame.loc[3, "x"] = frame.loc[200, "t"] = frame.loc[201, "y"] = np.nan
    parts = dd.from_pandas(frame, npartitions=3)
    features = ["x", "t", "g"]
    options = {"loss": loss, "offset": "t", "expand": fr.OneHot("g"), "missing": "drop"}
    fit = fastreg.dask.fit(parts[features], parts["y"], **options)
    other = fr.fit(frame[features], frame["y"], **options)
    assert fit.theta == pytest.approx(other.theta, rel=1e-10)
    assert fit.predict(frame[5:9]) == pytest.approx(other.predict(frame[5:9]), rel=1e-10)


@both_losses
def test_separation(loss):
    X, y = rare_dummy(loss)
    with pytest.warns(fr.SeparationWarning, match="'x3' predicts 7 rows"):
        assert_same(fastreg.dask.fit(lazy(X), y, loss=loss), fr.fit(X, y, loss=loss))


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.zeros(M), {"loss": "poisson"}, "y is 0 in every row"),
        (np.ones(M), {"loss": "logistic"}, "y is 1 in every row"),
        (np.arange(M) > 100, {"loss": "logistic"}, "every row perfectly"),
        (np.arange(M) / 200, {"loss": "logistic"}, "partition 3: y is 1.005"),
        (np.ones(M), {"loss": "huber"}, "huber loss"),
        (np.ones(M), {"loss": fr.Quantile()}, "quantile loss"),
        (np.ones(M), {"loss": "poisson", "absorb": np.arange(M) % 3}, "absorb="),
        (np.ones(M), {"loss": "poisson", "sum_to": 1}, "sum_to"),
    ],
)
def test_refusals(y, options, message):
    with pytest.raises(ValueError, match=message):
        fastreg.dask.fit(lazy(np.arange(M)[:, None]), y, **options)
