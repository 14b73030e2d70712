"""Which keys a fitted model takes for its own, and which it refuses as another kind."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg as fr

TOKYO = pd.date_range("2020-01-02", periods=3, tz="Asia/Tokyo")
YEARS = pd.period_range("2020", periods=3, freq="Y")
X = np.tile([-1.0, 0, 1, 2], 3)
Y = 2 * X + np.repeat([10, 20, 30], 4) + np.tile([0.1, -0.1, -0.1, 0.1], 3)


def rows_of(levels):
    return pd.DataFrame({"k": levels.repeat(4), "x": X, "y": Y})


def predictors(levels, folder):
    """For groups and effects, fresh and loaded: a prediction at x = 0, and their own levels."""
    data = rows_of(levels)
    table = fr.fit_groups(X, Y, by=data["k"])
    fit = fr.fit(X, Y, absorb=data["k"])
    table.save(folder / "table")
    fit.save(folder / "fit")
    for own in (table, fr.load(folder / "table")):
        yield lambda keys, own=own: own.predict(np.zeros(len(keys)), by=keys), own.keys
    for own in (fit, fr.load(folder / "fit")):
        yield (
            lambda keys, own=own: own.predict(np.zeros(len(keys)), absorb=keys),
            own.effects["k"].levels,
        )


def test_zoned_keys_are_found_by_their_own_levels_and_by_text_with_an_offset(tmp_path):
    texts = ["2020-01-02T00:00+09:00", "2020-01-02T15:00:00+00:00", "2020-01-04T00:00+09:00"]
    naive = TOKYO.tz_convert(None)
    for predict, levels in predictors(TOKYO, tmp_path):
        assert_allclose(predict(levels), [10, 20, 30])
        assert_allclose(predict(texts), [10, 20, 30])
        for keys in (naive, pd.Series(naive), list(naive.to_pydatetime()), ["2020-01-02T15:00"]):
            with pytest.raises(TypeError, match="with a zone"):
                predict(keys)


def test_text_with_an_offset_is_no_time_without_a_zone(tmp_path):
    for predict, _ in predictors(TOKYO.tz_localize(None), tmp_path):
        with pytest.raises(TypeError, match="Give all the times a zone or none"):
            predict(["2020-01-02T00:00+00:00"])


def test_periods_are_found_by_periods_or_their_text(tmp_path):
    for predict, _ in predictors(YEARS, tmp_path):
        assert_allclose(predict(YEARS), [10, 20, 30])
        assert_allclose(predict(["2021"]), [20])


@pytest.mark.parametrize("formula", ["y ~ x | k", "y ~ x + C(k)"])
def test_a_key_of_another_kind_is_not_averaged(formula):
    months = pd.period_range("2020-01", periods=3, freq="M")
    days = pd.date_range("2020-01-01", periods=3)
    cases = [
        (YEARS, 2021, YEARS[0] - 1, "periods"),
        (months, pd.Timestamp("2020-02-01"), months[0] - 1, "periods"),
        (days, "01/02/2020", pd.Timestamp("2019-01-01"), "dates"),
    ]
    for levels, wrong, new, fitted in cases:
        fit = fr.fit_formula(formula, rows_of(levels))
        with pytest.raises(TypeError, match=f"fitted are .*{fitted}"):
            fit.predict({"x": 0.0, "k": wrong}, unseen="average")
        assert_allclose(fit.predict({"x": 0.0, "k": new}, unseen="average"), 20)


@pytest.mark.parametrize("absorb", ["g:h", ["g:h"]])
def test_absorb_joins_columns_as_a_formula_does(absorb):
    data = pd.DataFrame({"x": X, "g": np.repeat([*"aab"], 4), "h": np.repeat([1, 2, 1], 4)})
    for fit in (fr.fit(data, Y, absorb=absorb), fr.Accumulator().update(data, Y, absorb=absorb)):
        fit = fit.solve() if isinstance(fit, fr.Accumulator) else fit
        assert_allclose(fit.theta, [20, 2])
        assert_allclose(fit.effects["g:h"]["b:1"], 10)
        assert_allclose(fit.predict(data, absorb=absorb), Y.round())
