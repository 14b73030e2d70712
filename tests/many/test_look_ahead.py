"""No window's forecast depends on a later row."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastreg as fr
from tests.problems import close

pytestmark = pytest.mark.filterwarnings("ignore::fastreg.FitStatusWarning")

SPLINE = "bs(x, knots=[0], lower_bound=-2, upper_bound=2, extrapolation='extend')"
LEVELS = "C(g, levels=['a', 'b', 'c', 'd', 'e'])"
EXPLICIT = [f"{SPLINE} + {LEVELS}", f"scale(x, center=1, scale=2) * z + {LEVELS}"]
EXPLICIT += [f"poly(x, 2, raw=True) + I(z - 10) + {LEVELS}"]
LEARNED = [
    *("bs(x, df=5) + g", "bs(x, knots=[0]) + g", "scale(x) + g", "center(x) + g"),
    *("poly(x, 2) + g", "scale(x) * g", "scale(x):z + g", "center(x) * center(z) + g"),
    *("I(center(x)**2) + g", "I(scale(x) > 0) + g", "x:g", "g + g:poly(x, 2)"),
    *("x + C(g, Treatment('c'))", "C(x // 2) + g", f"scale(x) + {LEVELS}"),
]
ONE_HOTS = [fr.OneHot("g"), fr.OneHot("g", base=True), fr.OneHot("g", base=False)]
MODELS = [
    *({}, {}, {"intercept": False}, {"collinear": "drop"}, {"collinear": "raise"}),
    *({"l2": 3.0}, {"l2": 3.0, "standardize": True}, {"l2": 3.0, "intercept": False}),
    *({"l1": 0.05, "l2": 0.1}, {"l1": 0.05, "l2": 0.1, "standardize": True}),
    *({"bounds": (-0.3, 0.3), "l2": 0.1}, {"sum_to": 1.0, "l2": 0.1}),
]
ROWS = 90
PAST = 60


def two_futures(rng):
    """Data with the same past. The second has other numbers, a new base and a new level later."""
    data = pd.DataFrame(rng.normal(size=(ROWS, 3)), columns=["x", "z", "y"])
    data["g"] = rng.choice(list("bcd"), ROWS)
    data.loc[20:45, "z"] = 0.0  # so that some windows are redundant
    other = data.copy()
    other.loc[PAST:, ["x", "z", "y"]] = 3 + 5 * rng.normal(size=(ROWS - PAST, 3))
    other.loc[PAST:, "g"] = rng.choice(list("abcde"), ROWS - PAST)
    return data, other


def forecasts(data, window, **options):
    X = data[["x", "z", "g"]]
    return fr.fit_rolling(X, data["y"], window, **options).predict(X, unseen="nan")[:PAST]


@settings(max_examples=150)
@given(
    st.integers(0, 10**6),
    st.sampled_from([*EXPLICIT, *LEARNED, *ONE_HOTS]),
    st.sampled_from(MODELS),
    st.sampled_from([None, 8, 25]),
    st.sampled_from([0, 1, 3]),
    st.sets(st.sampled_from(["by", "times", "weights", "missing", "half_life"]), max_size=3),
)
def test_no_forecast_depends_on_a_later_row(seed, terms, model, window, gap, extras):
    rng = np.random.default_rng(seed)
    futures = two_futures(rng)
    for data in futures if "missing" in extras else ():
        data.loc[::11, "x"] = np.nan
    given = {
        "by": rng.integers(0, 2, ROWS),
        "times": np.arange(ROWS) // 2,
        "weights": rng.integers(0, 9, ROWS) / 2,
        "missing": "drop",
        "half_life": 15,
    }
    options = {name: given[name] for name in extras} | model | {"gap": gap}
    options["expand"] = fr.Terms(terms) if isinstance(terms, str) else terms
    try:
        one, other = (forecasts(data, window, **options) for data in futures)
    except ValueError as error:
        assert terms not in EXPLICIT and "depend on later" in str(error)
    else:
        np.testing.assert_allclose(one, other, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("terms", "options", "cure"),
    [
        ("bs(x, df=5)", {}, "knots="),
        ("scale(x)", {"l2": 1}, "standardize=True"),
        ("center(x):z", {}, "I(x - 10)"),
        ("poly(x, 2)", {"sum_to": 1}, "raw=True"),
        ("g", {"l2": 1}, "C(g, levels="),
        ("g", {"collinear": "raise"}, "C(g, levels="),
    ],
)
def test_a_refusal_names_its_cure(terms, options, cure):
    data = two_futures(np.random.default_rng(0))[1]
    terms = terms if terms == "g" else f"{terms} + {LEVELS}"
    with pytest.raises(ValueError, match="depend on later") as caught:
        forecasts(data, 25, gap=1, expand=fr.Terms(terms), **options)
    assert cure in str(caught.value)


@pytest.mark.parametrize(
    ("expand", "options"),
    [
        (fr.Terms("scale(x) * center(z) + g"), {}),
        (fr.Terms("poly(x, 2) + g"), {"intercept": False}),
        (fr.Terms(f"center(x) + {LEVELS}"), {"l2": 1}),
        (fr.Terms(f"scale(x) + {LEVELS}"), {"l1": 0.1, "standardize": True}),
        (fr.OneHot("g", base=False), {"l2": 1}),
        (fr.OneHot("g", levels=list("abcde")), {"l2": 1}),
    ],
)
def test_harmless_terms_are_taken(expand, options):
    futures = two_futures(np.random.default_rng(0))
    one, other = (forecasts(data, 35, gap=1, expand=expand, **options) for data in futures)
    assert np.isfinite(one[35:]).all()
    close(one, other)


def test_a_gap_leaves_out_the_rows_own_time():
    days = np.datetime64("2024-01-01") + np.arange(6) // 2
    x = np.arange(1.0, 7)
    table = fr.fit_rolling(x, [2, 4, 6, 8, 50, 60], "9d", gap=1, times=days)
    close(table.predict(x), [np.nan, np.nan, 6, 8, 10, 12])


@pytest.mark.parametrize("gap", [1, 3, "0i", "2i"])
def test_the_order_within_a_time_does_not_matter(gap):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 200))
    times = np.sort(rng.integers(0, 40, 200))
    by = rng.integers(0, 2, 200)
    order = np.lexsort([rng.random(200), times])
    options = {"gap": gap, "half_life": 4}
    table = fr.fit_rolling(x, y, 9, times=times, by=by, **options)
    shuffled = fr.fit_rolling(x[order], y[order], 9, times=times, by=by[order], **options)
    close(shuffled.theta, table.theta[order])


def test_a_gap_of_months_is_not_taken_for_minutes():
    options = {"times": np.arange("2024-01", "2024-07", dtype="M8[M]"), "min_rows": 1}
    data = np.arange(6), np.arange(6) % 4
    with pytest.raises(ValueError, match=r'"2mo" or "2min"'):
        fr.fit_rolling(*data, None, gap="2m", **options)
    assert fr.fit_rolling(*data, None, gap="2mo", **options).n_samples[-1] == 4
    assert fr.fit_rolling(*data, None, gap="2min", **options).n_samples[-1] == 5


def test_a_base_level_that_only_later_rows_free_is_refused_where_it_matters():
    i = np.arange(60)
    X = np.column_stack([np.where(i < 40, 1.0, 2.0), i % 3])
    y = np.cos(i**3.0) + i % 3

    def forecasts(rows, **coding):
        options = {"expand": fr.OneHot(1, levels=[0, 1, 2], **coding), "intercept": False, "l2": 1}
        return fr.fit_rolling(X[:rows], y[:rows], 12, gap=1, **options).predict(X[:rows])[:40]

    with pytest.raises(ValueError, match="base=False"):
        forecasts(60)
    for base in (True, False):
        np.testing.assert_allclose(forecasts(60, base=base), forecasts(40, base=base))
