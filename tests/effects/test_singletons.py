"""A fit's file and pickle do not hold its singletons' features, and need not."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastreg as fr
from tests.panels import panel, without_singletons


def copies(fit, folder):
    fit.save(folder / "fit")
    return fr.load(folder / "fit"), pickle.loads(pickle.dumps(fit))


@pytest.mark.parametrize("streamed", [False, True])
def test_no_level_gives_back_a_singletons_row(streamed, tmp_path):
    X, y, (keys,) = panel("one with singletons")
    total = fr.Accumulator()
    total.update(X, y, absorb=keys)
    fit = total.solve() if streamed else fr.fit(X, y, absorb=keys)
    alone = ~without_singletons([keys], np.ones(len(y), bool))
    for copy in copies(fit, tmp_path):
        means = copy._model.effects.feature_effects + copy._model.estimates.centre
        assert not np.isclose(means[:, None], X[alone]).any()
        assert_allclose(copy.predict(X, absorb=keys), fit.predict(X, absorb=keys))
        with pytest.warns(fr.FastregWarning, match="singletons") as caught:
            intervals = copy.predict_interval(X, absorb=keys)
        assert len(caught) == 1
        assert np.isnan(intervals[alone]).all()
        assert_allclose(intervals[~alone], fit.predict_interval(X, absorb=keys)[~alone])


@pytest.mark.both_routes
@pytest.mark.parametrize("shape", ["one with singletons", "cascade", "three with singletons"])
@pytest.mark.parametrize("instrumented", [False, True])
def test_robust_errors_are_the_same_after_loading(shape, instrumented, tmp_path):
    X, y, keys = panel(shape)
    rng = np.random.default_rng(1)
    data = {"absorb": keys, "weights": rng.uniform(1, 2, len(y))}
    if instrumented:
        data["instruments"] = X[:, :1] + rng.normal(size=(len(y), 2)) / 4
    fit = fr.fit_iv(X, y, 0, **data) if instrumented else fr.fit(X, y, **data)
    kinds = {"HC3" if len(keys) == 1 else "HC1": None, "cluster": np.arange(len(y)) % 20}
    for copy in copies(fit, tmp_path):
        assert np.isnan(copy._model.effects.feature_effects).any()
        for kind, by in kinds.items():
            found, expected = (each.robust(X, y, kind, by=by, **data) for each in (copy, fit))
            assert_allclose(found.stderr, expected.stderr)


def test_a_loaded_fit_still_knows_when_a_singleton_changes_an_absorbed_feature(tmp_path):
    X, y, (keys,) = panel("one with singletons")
    X[:, 2] = np.sqrt(keys)
    with pytest.warns(fr.CollinearityWarning):
        fit = fr.fit(X, y, absorb=keys)
    alone = ~without_singletons([keys], np.ones(len(y), bool))
    for copy in copies(fit, tmp_path):
        assert_allclose(copy.predict(X[alone], absorb=keys[alone]), y[alone])
        with pytest.warns(fr.CollinearityWarning, match=f"determine {alone.sum()} of"):
            copy.predict(X[alone] + [0, 0, 1], absorb=keys[alone])
