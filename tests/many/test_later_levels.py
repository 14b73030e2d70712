"""A level that only later rows have is refused just where it would change a forecast."""

import numpy as np
import pandas as pd
import pytest

import fastreg as fr

pytestmark = pytest.mark.filterwarnings("ignore::fastreg.FastregWarning")

PENALTIES = [{"l2": 1.0}, {"l2": 1.0, "standardize": True}, {"l1": 0.05}]


def forecasts(levels, rows, **penalty):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=60), "g": list(levels)})[:rows]
    y = (rng.normal(size=60) + np.arange(60) % 2)[:rows]
    table = fr.fit_rolling(X, y, None, gap=1, min_rows=4, expand=fr.OneHot("g"), **penalty)
    return np.asarray(table.predict(X, unseen="nan"))


@pytest.mark.parametrize("penalty", PENALTIES)
def test_a_later_level_that_is_not_the_base_changes_no_forecast(penalty):
    levels = "ac" * 15 + "abc" * 10
    earlier = forecasts(levels, 30, **penalty)
    assert np.isfinite(earlier[4:]).all()
    np.testing.assert_allclose(forecasts(levels, 60, **penalty)[:30], earlier, atol=1e-9)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_a_later_base_is_refused(penalty):
    with pytest.raises(ValueError, match="first window lacks 'a'"):
        forecasts("bc" * 15 + "abc" * 10, 60, **penalty)
