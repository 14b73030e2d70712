"""Small tables are made of single fits in NumPy, and equal those that the kernels make."""

import numpy as np
import pytest

import fastreg as fr
from tests.problems import close, problem, quietly

pytestmark = pytest.mark.numpy_route

X, Y = problem(60, 2, 10)
KEYS = np.where(np.arange(60) % 13, np.arange(60) * 7 % 4, np.nan)
TIMES = np.arange(60) * 2 // 3
GAPS = np.where(np.arange(600).reshape(60, 10) % 17, Y, np.nan)

TABLES = {
    "groups": lambda: fr.fit_groups(X, Y[:, :2], KEYS, missing="drop"),
    "no intercept": lambda: fr.fit_groups(X, Y[:, 0], np.arange(60) % 4, intercept=False),
    "windows": lambda: fr.fit_rolling(X, Y[:, 0], 12, gap=2, times=TIMES, by=np.arange(60) % 2),
    "fading": lambda: fr.fit_rolling(X, Y[:, 0], None, min_rows=6, half_life=9, times=TIMES),
    "targets": lambda: fr.fit_each(X, GAPS, missing="drop"),
}


def with_predictions(kind):
    table = quietly(TABLES[kind])
    keys = (np.arange(60) % 4,) if kind in ("groups", "no intercept") else ()
    return table, table.predict(X, *keys)


@pytest.mark.parametrize("kind", TABLES)
def test_a_small_table_is_the_same_by_either_route(kind, single_fits, monkeypatch):
    table, predictions = with_predictions(kind)
    assert len(single_fits) == np.count_nonzero(table.status == "ok")

    monkeypatch.setattr("fastreg._route._budget", 0.0)
    single_fits.clear()
    batched, expected = with_predictions(kind)
    assert not single_fits
    assert table.status.tolist() == batched.status.tolist()
    for name in ("theta", "stderr", "r2", "sigma", "df_resid", "n_samples"):
        close(getattr(table, name), getattr(batched, name))
    close(predictions, expected)


def test_predictions_far_from_zero_keep_their_digits():
    x = 2.0**40 + np.arange(40)
    y = np.arange(40) / 3
    keys = np.arange(40) % 2
    close(fr.fit_groups(x, y, keys).predict(x, keys), y, 1e-12)


def test_a_row_that_is_not_finite_is_refused():
    table = fr.fit_each(X, Y)
    with pytest.raises(ValueError, match="row 1"):
        table.predict([[0.0, 1.0], [np.inf, 1.0]])


def test_many_fits_stay_in_batches(single_fits):
    fr.fit_rolling(*problem(700, 2), 20)
    assert not single_fits
