"""Which terms of a formula are endogenous."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg as fr

pytestmark = pytest.mark.filterwarnings("ignore::fastreg.WeakInstrumentWarning")


def market(rows=500):
    x, w, z, v, shock = np.random.default_rng(0).normal(size=(5, rows))
    p = 9 + z + v + shock
    data = pd.DataFrame({"x": x, "w": w, "z": z, "v": v, "p": p, "high": np.where(p > 9, "a", "b")})
    return data.assign(y=x + p + x * p + shock * (1 + 3 * x), px=p * x, square=p**2)


DATA = market()


@pytest.mark.parametrize(
    ("terms", "endogenous"),
    [
        ("x * p + [p ~ {}]", ["p", "x:p"]),
        ("x + I(p**2) + [p ~ {}]", ["I(p ** 2)", "p"]),
        ("log(p) + x + [p ~ {}]", ["log(p)", "p"]),
        ("x + p:x + [log(p) ~ {}]", ["log(p)", "p:x"]),
        ("x + Q('p'):w + [`p` ~ {}]", ["p", "Q('p'):w"]),
        ("x + C(high):x + [high ~ {}]", ["high[T.b]", "C(high)[T.b]:x"]),
        ("x + I(p > 9) + [p ~ {}]", ["I(p > 9)", "p"]),
        ("w + x:w + [p + p:w ~ {}]", ["p", "p:w"]),
        ("p:w + [p:x ~ {}]", ["p:w", "p:x"]),  # x is in an instrument
        ("w + p:x + [I(p / w) ~ {}]", ["I(p / w)", "p:x"]),  # w is a term by itself
        ("x + p:w:x + [p:w ~ {}]", ["p:w", "p:w:x"]),  # either of p and w would do
    ],
)
def test_every_term_of_an_endogenous_column_is_endogenous(terms, endogenous):
    fit = fr.fit_formula("y ~ " + terms.format("z + v + z:x + I(z**2)"), DATA)
    assert list(fit.first_stage_f) == endogenous


def test_it_agrees_with_fit_iv_and_finds_the_true_slope():
    data = market(20_000)
    fit = fr.fit_formula("y ~ x * p + [p ~ z + z:x]", data)
    Z = np.column_stack([data.z, data.z * data.x])
    right = fr.fit_iv(data[["x", "p"]], data.y, "p", Z, expand=fr.Terms("x * p"))
    assert_allclose(fit.cov, right.cov)
    assert fit.coef[2] == pytest.approx(1, abs=0.1)


def test_a_dot_keeps_the_other_columns_of_such_a_term():
    fit = fr.fit_formula("y ~ . + x:p + [p ~ z + v]", DATA[[*"yxpzv"]])
    assert fit.names == ("intercept", "x", "p", "x:p")


@pytest.mark.parametrize(
    ("terms", "message", "cures"),
    [
        ("x * p + [p ~ z]", "too few instruments.*'x:p'.*z:x", ["x * p + [p ~ z + z:x]"]),
        ("I(p**2) + [p ~ z]", "too few instruments", ["I(p**2) + [p ~ z + I(z**2)]"]),
        ("[p ~ z + z:p]", "z:p is made from 'p'", ["[p ~ z]"]),
        ("[log(p) ~ p]", "p is made from 'p'", ["[log(p) ~ z]"]),
        ("[p ~ I(p**2)]", "compute its column first", ["[p ~ square]"]),
        ("x + p + [p:x ~ z:x]", "not clear", ["x + [p + p:x ~ z + z:x]", "x + p + [px ~ z:x]"]),
        ("x:w + [p:x ~ z]", "not clear", ["x:w + [p + p:x ~ z + z:x]", "x:w + [px ~ z]"]),
    ],
)
def test_what_is_refused_has_cures(terms, message, cures):
    with pytest.raises(ValueError, match=message):
        fr.fit_formula(f"y ~ {terms}", DATA)
    for cure in cures:
        assert np.isfinite(fr.fit_formula(f"y ~ {cure}", DATA).stderr).all()
