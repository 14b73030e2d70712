"""Fits over batches."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastreg as fr
from fastreg._batches import totals as stream
from tests.problems import OPTIONS, close, conditioned, problem, some_weights

pytestmark = pytest.mark.both_routes


@given(
    st.lists(st.sampled_from([0, 1, 2, 50, 9000]), max_size=6),
    st.sampled_from([None, 2]),
    st.sampled_from(OPTIONS),
    st.randoms(),
)
def test_any_split_gives_the_whole_fit(sizes, k, options, random):
    X, y = problem(sum(sizes) + 20, 3, k)
    X[:, 1] += 1.7e9 * options.get("intercept", True)
    weights, batches = (
        some_weights(len(X)),
        np.split(np.arange(len(X)), np.cumsum(sizes, dtype=int)),
    )
    random.shuffle(batches)
    totals = fr.Accumulator(**options), fr.Accumulator(**options)
    for rows in batches:
        random.choice(totals).update(X[rows], y[rows], weights[rows])
    fit = totals[0].merge(pickle.loads(pickle.dumps(totals[1]))).solve()
    whole = fr.fit(X, y, weights=weights, **options)
    for name in ("coef", "theta", "stderr", "r2", "sigma", "cost", "n_samples", "aic"):
        close(getattr(fit, name), getattr(whole, name))


def test_another_penalty_and_a_size_that_does_not_grow():
    X, y = problem(300, 3)
    total = fr.Accumulator(l2=5).update(X, y)
    close(total.solve(l2=0).theta, fr.fit(X, y).theta)
    close(total.solve().theta, fr.fit(X, y, l2=5).theta)
    size = len(pickle.dumps(total))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(total.update, [X] * 99, [y] * 99))
    assert total.n_samples == 30_000 and len(pickle.dumps(total)) == size


def test_it_takes_more_precision_when_float64_is_not_enough():
    X, y = conditioned(np.random.default_rng(0), 50_000, 4, 1e5), problem(50_000, 1)[1]
    close(fr.Accumulator().update(X, y).solve().theta, fr.fit(X, y).theta)
    close(fr.Accumulator(precision="extended").update(X, y).solve().theta, fr.fit(X, y).theta)


def test_a_perfect_fit_does_not_warn():
    X, _ = problem(50_000, 4)
    assert fr.Accumulator().update(X, X.sum(axis=1)).solve().sigma < 1e-13


def test_batches_of_unlike_magnitude():
    x = np.array([0, 0, 1e-170, 2e-170, 1e160, 3e160])
    total = fr.Accumulator()
    for pair in x.reshape(3, 2):
        total.update(pair, 1 + pair / 1e160)
    close(total.solve().theta * [1, 1e160], [1, 1])


def test_a_rejected_or_interrupted_batch_changes_nothing(monkeypatch, tmp_path):
    X, y = problem(50, 2)
    total = fr.Accumulator()
    with pytest.raises(ValueError, match="row 0"):
        total.update(np.full((1, 5), np.nan), [1])
    total.update(X, y).update([], []).save(tmp_path / "before")
    with pytest.raises(ValueError, match="1 columns"):
        total.update(X[:, :1], y)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(stream, "merge", interrupt)
    with pytest.raises(KeyboardInterrupt):
        total.update(X, y)
    total.save(tmp_path / "after")
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()


def test_frames_are_matched_by_name():
    X, y = problem(60, 2)
    frame = pd.DataFrame(X, columns=["a", "b"])
    flipped = frame[["b", "a"]]
    total = fr.Accumulator().update(frame[:20], y[:20]).update(flipped[20:40], y[20:40])
    close(
        total.merge(fr.Accumulator().update(flipped[40:], y[40:])).solve().theta, fr.fit(X, y).theta
    )
    with pytest.raises(ValueError, match="Cannot merge the features"):
        total.merge(fr.Accumulator().update(frame.rename(columns={"a": "c"}), y))
    with pytest.raises(ValueError, match="intercept differs"):
        total.merge(fr.Accumulator(intercept=False))


def test_categories_need_their_levels():
    with pytest.raises(ValueError, match="levels="):
        fr.Accumulator(expand=fr.OneHot(0))
    total = fr.Accumulator(expand=fr.OneHot(0, levels=["a", "b"]))
    with pytest.raises(ValueError, match="no rows"):
        total.solve()
    close(total.update(["b", "b"], [4, 6]).update(["a"], [1]).solve().theta, [1, 4])


def test_bounds_for_two_features_are_saved_as_they_were_read(tmp_path):
    X, y = problem(30, 2)
    total = fr.Accumulator(bounds=([-1, 0], [1, 2])).update(X, y)
    total.save(tmp_path / "total.json")
    close(fr.load(tmp_path / "total.json").solve().theta, total.solve().theta)
