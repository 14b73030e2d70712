"""Weights that name a column of X give what the column itself gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg as fr

rng = np.random.default_rng(0)
DATA = pd.DataFrame({"n": rng.integers(1, 4, 60), "x": rng.normal(size=60), "g": np.arange(60) % 3})
DATA["z"] = DATA["x"] + rng.normal(size=60) / 3
REST = DATA.drop(columns="n")
Y = pd.Series(rng.poisson(3, 60))

CALLS = {
    "fit": lambda X, w: fr.fit(X, Y, weights=w),
    "effects": lambda X, w: fr.fit(X, Y, weights=w, absorb="g"),
    "offset": lambda X, w: fr.fit(X, Y, weights=w, loss="poisson", offset="z", missing="drop"),
    "iv": lambda X, w: fr.fit_iv(X, Y, list(X).index("x"), "z", weights=w),
    "search": lambda X, w: fr.lasso_cv(X, Y, weights=w),
    "batches": lambda X, w: fr.Accumulator().update(X, Y, w).update(X, Y, w).solve(),
    "each": lambda X, w: fr.fit_each(X, Y.to_frame("y"), weights=w),
    "groups": lambda X, w: fr.fit_groups(X, Y, "g", weights=w),
    "rolling": lambda X, w: fr.fit_rolling(X, Y, 10, by="g", weights=w),
}


@pytest.mark.parametrize("kind", [lambda weights: weights, fr.Counts], ids=["plain", "counts"])
@pytest.mark.parametrize("call", CALLS)
def test_a_name_stands_for_its_column(call, kind):
    named, right = CALLS[call](DATA, kind("n")), CALLS[call](REST, kind(DATA["n"]))
    assert named.names == right.names
    assert_allclose(named.theta, right.theta)
    assert_allclose(named.n_samples, right.n_samples)
    by = {"by": "g"} if call in ("groups", "rolling") else {}
    for X in (DATA, REST):
        assert_allclose(named.predict(X, **by), right.predict(REST, **by))
        assert_allclose(named.residuals(X, Y, **by), right.residuals(REST, Y, **by))


def test_robust_errors():
    named = fr.fit(DATA, Y, weights="n").robust(DATA, Y, weights="n")
    right = fr.fit(REST, Y, weights=DATA["n"]).robust(REST, Y, weights=DATA["n"])
    assert_allclose(named.stderr, right.stderr)


@pytest.mark.parametrize("kind", [lambda weights: weights, fr.Counts], ids=["plain", "counts"])
@pytest.mark.parametrize("call", ["fit", "effects", "offset", "iv"])
def test_a_fit_finds_its_weights_again(call, kind, tmp_path):
    CALLS[call](DATA, kind("n")).save(tmp_path / "fit.json")
    named, right = fr.load(tmp_path / "fit.json"), CALLS[call](REST, kind(DATA["n"]))
    weights = kind(DATA["n"])
    assert_allclose(named.robust(DATA, Y).stderr, right.robust(REST, Y, weights=weights).stderr)
    assert_allclose(named.score(DATA, Y), right.score(REST, Y, weights))


def test_intervals_find_the_new_rows_weights():
    named, right = fr.fit(DATA, Y, weights="n"), fr.fit(REST, Y, weights=DATA["n"])
    intervals = right.predict_interval(REST, weights=DATA["n"])
    assert_allclose(named.predict_interval(DATA), intervals)
    assert_allclose(named.predict_interval(DATA[:4].to_dict("records")), intervals[:4])
    for X in (REST, REST[:2].to_numpy()):
        assert_allclose(named.predict_interval(X), right.predict_interval(X))


def test_dask():
    frame = pytest.importorskip("dask.dataframe").from_pandas(DATA.assign(y=Y), 2)
    import fastreg.dask

    named = fastreg.dask.fit(frame[list(DATA)], frame["y"], weights=fr.Counts("n"))
    assert_allclose(named.stderr, fr.fit(DATA, Y, weights=fr.Counts("n")).stderr)


def test_refusals():
    with pytest.raises(ValueError, match=r"names the column 'N'.*closest to 'N' is 'n'"):
        fr.fit_groups(DATA, Y, "g", weights="N")
    with pytest.raises(ValueError, match="no columns left"):
        fr.fit(DATA[["n"]], Y, weights="n")
    with pytest.raises(ValueError, match=r"index|order|labels"):
        fr.fit_rolling(DATA, Y[::-1], 10, weights="n")
