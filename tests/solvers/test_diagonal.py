"""Categories with many levels, whose diagonal block is eliminated first, beside their dummies."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr
from fastreg._solvers.direct.diagonal import Block

LEVELS = 130


@pytest.fixture(autouse=True)
def eliminates_a_block(monkeypatch):
    blocks = []
    make = Block.of
    monkeypatch.setattr(Block, "of", lambda *given: blocks.append(given) or make(*given))
    yield
    assert blocks


def draw(seed):
    rng = np.random.default_rng(seed)
    g = rng.permutation(np.arange(1300) % LEVELS)
    frame = pd.DataFrame({"x": rng.normal(size=1300) + g % 3 + 5, "g": g})
    frame = frame.assign(z=rng.normal(size=1300), h=rng.integers(4, size=1300))
    y = (frame.x + np.sin(g)).to_numpy()[:, None] + rng.normal(size=(1300, 2))
    return frame, y, rng.uniform(0.1, 3, 1300)


def dummies(column, first=1):
    return pd.get_dummies(column).to_numpy(float)[:, first:]


@pytest.mark.parametrize("precision", ["auto", "extended"])
@pytest.mark.parametrize("l2", [0.0, 2.5])
@pytest.mark.parametrize("intercept", [True, False])
def test_matches_the_normal_equation(intercept, l2, precision):
    frame, y, weights = draw(0)
    frame = frame[["x", "g", "z"]]
    options = {"intercept": intercept, "l2": l2, "precision": precision, "weights": weights}
    fit = fr.fit(frame, y, expand=fr.OneHot("g"), **options)
    first = LEVELS + 2 - len(fit.coef)
    A = np.column_stack(
        [np.ones((1300, int(intercept))), frame.x, dummies(frame.g, first), frame.z]
    )
    penalties = l2 * (np.arange(A.shape[1]) >= intercept)
    inverse = np.linalg.inv(A.T * weights @ A + np.diag(penalties))
    theta = inverse @ (A.T * weights @ y)
    assert_allclose(fit.theta, theta, atol=1e-9)
    squares = weights @ (y - A @ theta) ** 2
    assert_allclose(fit.cost, (squares + penalties @ theta**2) / (2 * weights.sum()))
    if not l2:
        variances = np.outer(inverse.diagonal(), squares / (1300 - A.shape[1]))
        assert_allclose(fit.stderr, np.sqrt(variances), rtol=1e-9)


def test_a_category_alone_gives_its_means():
    frame, y, _ = draw(1)
    fit = fr.fit(frame[["g"]], y[:, 0], expand=fr.OneHot("g"))
    means = pd.Series(y[:, 0]).groupby(frame.g).transform("mean")
    assert_allclose(fit.predict(frame[["g"]]), means)


@pytest.mark.parametrize("collinear", ["min_norm", "drop"])
@pytest.mark.parametrize("names", ["x g s", "s g x", "x g h s", "t g z", "g t z"])
def test_redundancy_is_resolved_as_among_dummies(names, collinear):
    frame, y, weights = draw(2)
    frame = frame.assign(s=frame.g // 20, t=np.sqrt(frame.g))[names.split()]
    categories = [name for name in frame if name in "ghs"]
    X = np.column_stack([dummies(frame[c]) if c in categories else frame[c] for c in frame])
    options = {"weights": weights, "collinear": collinear}
    with pytest.warns(fr.CollinearityWarning) as caught:
        fit = fr.fit(frame, y, expand=[*map(fr.OneHot, categories)], **options)
    with warnings.catch_warnings(record=True) as expected:
        warnings.simplefilter("always")
        plain = fr.fit(pd.DataFrame(X, columns=fit.names[1:]), y, **options)
    assert [str(w.message) for w in caught] == [str(w.message) for w in expected]
    assert fit.rank == np.linalg.matrix_rank(X - X.mean(axis=0)) + 1
    assert_allclose(fit.theta, plain.theta, atol=1e-11)
    assert_array_equal(np.isnan(fit.stderr), np.isnan(plain.stderr))
    assert_allclose(fit.stderr, plain.stderr, rtol=1e-9)
    if collinear == "min_norm":
        roots = np.sqrt(weights)[:, None]
        centred = (X - np.average(X, axis=0, weights=weights)) * roots
        assert_allclose(fit.coef, np.linalg.pinv(centred, 1e-10) @ (y * roots), atol=1e-9)


def test_a_feature_that_the_levels_nearly_explain_keeps_its_digits():
    frame, y, _ = draw(3)
    frame = frame[["g"]].assign(x=frame.g + 1e-6 * frame.z)
    left = (frame.x - frame.g).to_numpy()  # exactly
    left = left - (np.bincount(frame.g, left) / 10)[frame.g]
    fit = fr.fit(frame, y[:, 0], expand=fr.OneHot("g"))
    assert_allclose(fit.coef[-1], left @ y[:, 0] / (left @ left), rtol=1e-10)


def test_a_light_base_level_keeps_its_digits():
    frame, y, _ = draw(4)
    weights = np.where(frame.g == 0, 1e-7, 1.0)
    fit = fr.fit(frame[["g"]], y[:, 0], expand=fr.OneHot("g"), weights=weights)
    means = np.bincount(frame.g, y[:, 0]) / 10
    assert_allclose(fit.theta, [means[0], *(means[1:] - means[0])], atol=1e-12)
