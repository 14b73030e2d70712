"""The terms that a formula makes, against formulaic's model matrices and plain NumPy."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import fastreg as fr
from tests.formula_data import (
    CONTAINERS,
    as_objects,
    check_fit,
    least_squares,
    model_matrix,
    names_of,
    sample,
    without_ones,
)
from tests.problems import close

FRAME = sample()
LEARNING = "scale(a) * g + bs(b, df=5) + poly(z, 2) + center(n):h"


def made(formula, frame=FRAME):
    """The terms alone, with no columns that pass through."""
    terms = fr.Terms(formula)
    return terms.transform(frame[terms._names()])


def check_terms(formula):
    matrix = model_matrix(formula, FRAME)
    expected = without_ones(matrix).to_numpy()
    np.testing.assert_allclose(made(formula), expected, rtol=1e-10, atol=1e-12)
    return matrix


@pytest.mark.both_routes
@pytest.mark.parametrize(
    "formula",
    [
        "log(b) + log1p(b):a + np.log2(b):z + log10(b):n + exp(a) + sqrt(b) + np.abs(a)",
        "I(a + b) + I(a * z - 1) + I(a / b) + {b ** -1.5} + I(-a ** 2) + I(2 ** a) + I(b ** a)",
        "I(a // 0.7) + I(a % -0.7) + I(+z * (1 + 2) / 4)",
        "I(a > 0) + I(n >= 1) + I(z < a) + I(2 <= b) + I(n == 2) + I(n != -1)",
        "I((a > 0) & (b < 3)) + I((a > 1) | (g == 'p')) + I(~(z > 0)) + I('u' != h)",
        "flag + I(flag & (a > 0)) + I(~flag | (z > 0))",
        "Q('a') + Q('g') + C(n) + C(flag) + C(b > 3):z",
        "C(g, contr.treatment('q')) + C(n, levels=[2, 1, 0, -1]) + C(h, Treatment(reference='v'))",
        "a * g * h",
        "a:g + g:h",
        "g / a + z %in% h",
        "(a + b + g) ** 2 - a:b",
        "(a + h + z + b) ^ 3",
        "2.5:a + b",
        "0 + g + h",
        "g:h + a - 1",
        "0 + a:g + a:h",
        "center(a) + scale(b) + scale(z, center=False, ddof=0) + scale(n, center=1, scale=2)",
        "poly(a, 4) + poly(b, degree=2):h + poly(z, 3, raw=True)",
        "bs(a, df=6) + bs(b, knots=[2, 3], degree=1):h + bs(z, df=3, degree=0)",
        "bs(a, df=5, include_intercept=True)",
        "0 + bs(b, df=4, include_intercept=True) + g",
    ],
)
def test_names_and_values_are_those_of_formulaic(formula):
    matrix = check_terms(formula)
    check_fit(fr.fit_formula(f"y ~ {formula}", FRAME), matrix, FRAME.y)


FACTORS = ["a", "log(b)", "I(a * z)", "g", "h", "C(n)", "scale(z)", "poly(b, 2)", "flag"]
SUMS = st.recursive(
    st.sampled_from(FACTORS),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from("++:*/-"), inner),
        st.builds("({} + {})**{}".format, inner, inner, st.integers(1, 3)),
    ),
    max_leaves=5,
)


@pytest.mark.filterwarnings("ignore::fastreg.FastregWarning")
@settings(max_examples=150)
@given(st.sampled_from(["1", "0"]), SUMS, SUMS)
def test_random_formulas(intercept, first, second):
    formula = f"{intercept} + {first} + {second}"
    try:
        terms = fr.Terms(formula)
    except ValueError as error:
        assert "minus" in str(error) or "crossed with itself" in str(error)
        assume(False)
    assume(terms._names())
    try:
        model_matrix(formula, FRAME)
    except TypeError:  # formulaic cannot nest within an empty sum
        assume(False)
    matrix = check_terms(formula)
    assert fr.fit_formula(f"y ~ {formula}", FRAME).names == names_of(matrix)


def test_values_that_formulaic_lacks():
    a, b = FRAME.a, FRAME.b
    close(made("center(log(b))")[:, 0], np.log(b) - np.log(b).mean())
    close(made("I((a > 0) + (b > 2))")[:, 0], 1.0 * (a > 0) + (b > 2))
    close(made("0 + a:2:h"), 2 * pd.get_dummies(FRAME.h).to_numpy() * a.to_numpy()[:, None])
    close(made("bs(a, knots=[1, 0])"), made("bs(a, knots=[0, 1])"))
    close(made("poly(scale(b), 2)"), made("poly(b, 2)"))


@pytest.mark.both_routes
@pytest.mark.parametrize("kind", CONTAINERS)
def test_learned_state_is_kept_for_new_rows(kind):
    matrix = model_matrix(LEARNING, FRAME)
    fit = fr.fit_formula(f"y ~ {LEARNING}", CONTAINERS[kind](FRAME))
    check_fit(fit, matrix, FRAME.y)
    new = sample(30, seed=1).query("g != 'p' and 1.5 < b < 4.5").drop(columns="y")
    expected = matrix.model_spec.get_model_matrix(as_objects(new)).to_numpy() @ fit.theta
    close(np.asarray(fit.predict(CONTAINERS[kind](new))), expected)
    close(fit.predict(new.iloc[0].to_dict()), expected[:1])


@pytest.mark.both_routes
@pytest.mark.parametrize("extrapolation", ["clip", "extend", "zero"])
def test_splines_past_their_bounds(extrapolation):
    check_terms(f"bs(a, df=5, lower_bound=-1, upper_bound=1, extrapolation='{extrapolation}')")


@pytest.mark.parametrize("row", [{"b": 9, "g": "p"}, {"b": 2, "g": "new"}])
def test_rows_that_the_state_does_not_cover_are_refused(row):
    fit = fr.fit_formula("y ~ bs(b, df=4):g", FRAME)
    with pytest.raises(ValueError, match=r"'b' is 9|'new'"):
        fit.predict(row)


def test_a_declared_order_is_kept_without_its_unused_levels():
    order = ["r", "unused", "p", "q"]
    declared = FRAME.assign(g=pd.Categorical(FRAME.g, order))
    used = FRAME.assign(g=pd.Categorical(FRAME.g, ["r", "p", "q"]))
    polars = pl.from_pandas(FRAME).with_columns(pl.col("g").cast(pl.Enum(order)))
    ordered = FRAME.assign(g=pd.Categorical(FRAME.g, order, ordered=True))
    for frame in (declared, polars, pa.Table.from_pandas(ordered)):
        check_fit(fr.fit_formula("y ~ g * a", frame), model_matrix("g * a", used), FRAME.y)


def with_gaps():
    """The rows that must not count have far values, and a level of their own."""
    frame = FRAME.copy()
    frame.loc[:4, ["a", "b", "z", "y"]] *= 50
    frame.loc[:4, "g"] = "first"
    frame.loc[0, "a"] = frame.loc[1, "y"] = frame.loc[2, "h"] = None
    frame["w"] = np.r_[1, 1, 1, 0, np.nan, np.ones(len(frame) - 5)]
    return frame


@pytest.mark.parametrize("kind", CONTAINERS)
def test_state_comes_only_from_the_rows_that_count(kind):
    frame = CONTAINERS[kind](with_gaps())
    fit = fr.fit_formula(f"scale(y) ~ {LEARNING}", frame, weights="w", missing="drop")
    y = FRAME.y[5:]
    assert fit.n_samples == len(y)
    check_fit(fit, model_matrix(LEARNING, FRAME[5:]), (y - y.mean()) / y.std())


def test_zero_weights_alone_keep_rows_from_the_state():
    weights = np.arange(len(FRAME)) >= 5
    fit = fr.fit_formula(f"center(y) ~ {LEARNING}", with_gaps(), weights=weights)
    check_fit(fit, model_matrix(LEARNING, FRAME[5:]), FRAME.y[5:] - FRAME.y[5:].mean())


@pytest.mark.both_routes
@pytest.mark.parametrize(
    "term", ["I(b > 2)", "I(b ** 0)", "I(h == 'u')", "C(b > 2)", "bs(b, df=2, degree=0)", "h:z"]
)
def test_no_term_hides_a_missing_value(term):
    frame = FRAME.copy()
    frame.loc[7, ["b", "h"]] = None
    formula = f"y ~ 0 + a + {term}"
    with pytest.raises(ValueError, match="row 7"):
        fr.fit_formula(formula, frame)
    fit = fr.fit_formula(formula, frame, missing="drop")
    close(fit.theta, fr.fit_formula(formula, frame.dropna()).theta)


@pytest.mark.both_routes
def test_a_term_with_no_value_is_an_error_even_when_rows_are_dropped():
    for formula in ("y ~ log(a)", "log(a) ~ y", "y ~ I(1 / n)", "y ~ I(log(a) > 0)"):
        with pytest.raises(ValueError, match="not a finite real number"):
            fr.fit_formula(formula, FRAME, missing="drop")


@pytest.mark.pairwise
@pytest.mark.both_routes
@pytest.mark.parametrize("kind", ["pandas", "nullable", "polars", "arrow"])
@pytest.mark.parametrize("test", ["s == 0.1", "s != 0.7", "s > 0.1", "s >= 0.7", "0.1 >= s"])
def test_float32_is_compared_as_it_was_written(kind, test):
    wide = FRAME.assign(s=np.resize([0.1, 0.3, 0.7], len(FRAME)))
    truth = wide.eval(test).to_numpy()
    fit = fr.fit_formula(f"y ~ I({test})", CONTAINERS[kind](wide.astype({"s": "float32"})))
    close(fit.theta, least_squares(np.c_[np.ones(len(wide)), truth], wide.y))
    close(fit.predict(wide), fit.intercept + fit.coef[0] * truth)


@pytest.mark.both_routes
def test_long_integers_and_numbered_categories_are_compared_exactly():
    frame = pd.DataFrame({"id": 2**60 + FRAME.n, "kind": pd.Categorical(FRAME.n)})
    close(made(f"I(id == {2**60 + 1})", frame)[:, 0], 1.0 * (FRAME.n == 1))
    close(made("I(kind == -1)", frame)[:, 0], 1.0 * (FRAME.n == -1))


def test_dates_and_durations_are_levels_but_are_not_compared_with_text():
    frame = FRAME.assign(wait=pd.to_timedelta(FRAME.flag * 2, "D"))
    frame["day"] = pd.Timestamp("2020-01-01") + frame.wait
    check_fit(fr.fit_formula("y ~ C(day)", frame), model_matrix("C(day)", frame), frame.y)
    assert fr.fit_formula("y ~ C(wait)", frame).names[1] == "C(wait)[T.2 days, 0:00:00]"
    with pytest.raises(ValueError, match="holds dates"):
        fr.fit_formula("y ~ I(day == '2020-01-03 00:00')", frame)


@pytest.mark.parametrize(
    "name",
    ["my col", "a.b", "class", "log", "µg", "it's", "1", "0", ".", "a:z", "x~|]", "é", "a\\", 7],
)
def test_odd_column_names(name):
    frame = FRAME[["y", "a", "b"]].rename(columns={"b": name})
    expected = fr.fit_formula("y ~ a + b + log(b) + a:I(b * b)", FRAME)
    fit = fr.fit_formula(
        f"y ~ a + `{name}` + log(`{name}`) + a:I(`{name}` * Q({str(name)!r}))", frame
    )
    assert fit.names[:3] == ("intercept", "a", str(name))
    close(fit.predict(frame), expected.predict(FRAME))
    assert fr.fit_formula("y ~ .", frame).names == fit.names[:3]


def test_names_that_are_alike_stay_apart():
    frame = FRAME.rename(columns={"a": "x 1", "b": "x 10", "z": "x-1", "n": "µ"})
    formula = "I(`x 10` + `x 1` * `x-1`) + I(µ + 1)"
    terms = fr.Terms(formula).transform(frame[["x 1", "x 10", "x-1", "µ"]])
    close(terms, np.c_[FRAME.b + FRAME.a * FRAME.z, FRAME.n + 1])


def test_levels_may_hold_brackets_and_quotes():
    frame = FRAME.replace({"g": {"p": "(0, 5]", "q": "it's `)"}})
    terms = made("""C(g, Treatment('(0, 5]')) + I(g == "it's `)"):a""", frame)
    close(terms, made("g + I(g == 'q'):a"))


def test_other_columns_pass_through_and_other_expansions_join_in():
    X = FRAME[["z", "b", "g", "a"]]
    expand = [fr.Terms("log(b)"), fr.OneHot("g"), fr.Polynomial(2, columns="a")]
    fit = fr.fit(X, FRAME.y, expand=expand)
    assert fit.names == ("intercept", "z", "log(b)", "g=q", "g=r", "a", "a^2")
    expected = least_squares(model_matrix("z + log(b) + g + a + I(a**2)", FRAME), FRAME.y)
    close(fit.theta, expected)


def test_an_array_has_numbered_columns():
    X = FRAME[["a", "b", "n"]].to_numpy()
    fit = fr.fit(X, FRAME.y, expand=fr.Terms("x1 * log(x2) + C(x3) + x1:x3"))
    matrix = model_matrix("a * log(b) + C(n) + a:n", FRAME)
    close(fit.predict(X), matrix.to_numpy() @ least_squares(matrix, FRAME.y))


def test_the_fit_decides_about_the_intercept():
    X = FRAME[["g", "a"]]
    fit = fr.fit(X, FRAME.y, expand=fr.Terms("g + a"), intercept=False)
    check_fit(fit, model_matrix("0 + g + a", FRAME), FRAME.y)
    with pytest.raises(ValueError, match="intercept=False"):
        fr.fit(X, FRAME.y, expand=fr.Terms("0 + g + a"))


def test_terms_and_fits_are_pickled_and_saved(tmp_path):
    terms = fr.Terms(LEARNING)
    assert pickle.loads(pickle.dumps(terms)) == terms
    longest = ":".join(f"I(z > {-9 - i})" for i in range(49))
    fit = fr.fit_formula(f"y ~ {LEARNING} + I(h == 'u'):n + {longest}:flag", FRAME)
    fit.save(tmp_path / "fit")
    for copy in (pickle.loads(pickle.dumps(fit)), fr.load(tmp_path / "fit")):
        assert copy.names == fit.names
        close(copy.predict(FRAME), fit.predict(FRAME), 1e-14)


@pytest.mark.parametrize("name", ["n", "flag"])
def test_numbers_among_objects_are_numbers_unless_declared(name):
    frames = [FRAME.astype({name: object}), pl.from_pandas(FRAME)]
    for frame in frames:
        for formula in (name, f"C({name})"):
            check_fit(
                fr.fit_formula(f"y ~ {formula}", frame), model_matrix(formula, FRAME), FRAME.y
            )


def test_only_a_declared_order_moves_the_base():
    frame = FRAME.sort_values("g", ascending=False)
    polars = pl.from_pandas(frame).with_columns(pl.col("g").cast(pl.Categorical))
    check_fit(fr.fit_formula("y ~ g", polars), model_matrix("g", FRAME), FRAME.y)
    arrow = pa.Table.from_pandas(frame.assign(g=pd.Categorical(frame.g, ["q", "r", "p"])))
    assert fr.fit_formula("y ~ g", arrow).names == ("intercept", "g[T.r]", "g[T.p]")


@pytest.mark.both_routes
def test_a_dtype_changes_neither_arithmetic_nor_names():
    frame = FRAME.assign(small=(FRAME.n * 60).astype("int8"), tenth=(FRAME.n / 10).astype("f4"))
    close(made("I(small * small)", frame)[:, 0], (FRAME.n * 60) ** 2)
    close(made("I(flag + flag)")[:, 0], 2 * FRAME.flag)
    assert "C(tenth)[T.0.1]" in fr.fit_formula("y ~ C(tenth)", frame).names
