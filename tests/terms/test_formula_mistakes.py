"""What a formula may not be, and what the user is told."""

import builtins

import numpy as np
import pytest

import fastreg as fr
from tests.formula_data import sample

FRAME = sample().assign(**{"income": 1.0, "a:b": 2.0})
NAMES = [f"v{i}" for i in range(1000)]


def marked(error):
    """The part of the formula that a message points to."""
    *_, line, marks = str(error).splitlines()
    return line[marks.index("^") : len(marks)]


@pytest.mark.parametrize(
    ("formula", "place", "words"),
    [
        ("y ~ a + incme", "incme", "The closest to 'incme' is 'income'"),
        ("y ~ a + log(Income + 1)", "Income", "is 'income'"),
        ("incme ~ a", "incme", "is 'income'"),
        ("y ~ a | incme", "incme", "is 'income'"),
        ("y ~ [a ~ incme]", "incme", "is 'income'"),
        ("y ~ . - incme", "incme", "is 'income'"),
        ("y ~ `in come` + a", "in come", "is 'income'"),
        ("y ~ " + "a + " * 30 + "incme" + " + b" * 30, "incme", "is 'income'"),
        ("y ~ a + sqr(b)", "sqr", "is 'sqrt'"),
        ("y ~ a b", "a b", "operator is missing"),
        ("y ~ a | g | b ~ income", "~", "Instruments go in brackets"),
        ("y ~ a | b ~ income", "~", "Instruments go in brackets"),
        ("y ~ a + (b", "(", "matching"),
        ("y ~ a + log(b b)", "log(b b)", "cannot be read"),
        ("y ~ log(g)", "g", "holds text"),
        ("y ~ I(a == 'p')", "a", "compared with text"),
        ("y ~ I(g == 1)", "g", "compared with a number"),
        ("I(g == 'P ') ~ a", "g", "has the level 'p'"),
        ("y ~ poly(exp(9 * a), 9)", "poly(exp(9 * a), 9)", "Lower"),
        ("y ~ I(0 < a < 1)", "I(0 < a < 1)", "Join several"),
        ("y ~ I(a ^ 2)", "I(a ^ 2)", "x**2"),
        ("y ~ I(a & b)", "I(a & b)", "between booleans"),
        ("y ~ log(bs(a))", "bs", "several columns"),
        ("y ~ bs(a, df=k)", "k", "sees no variables"),
        ("y ~ bs(a, df=2)", "df", "from 3"),
        ("y ~ bs(a, dof=4)", "dof", "bs takes"),
        ("y ~ bs(a, knots=[99])", "bs(a, knots=[99])", "between its bounds"),
        ("y ~ poly(n, 4)", "poly(n, 4)", "distinct values"),
        ("y ~ scale(income)", "scale(income)", "all the same"),
        ("y ~ C(g, Treatment('s'))", "C(g, Treatment('s'))", "one of the levels"),
        ("y ~ C(g, Treatment(bass='p'))", "bass", "only the base"),
        ("y ~ C(g, contr.sum)", "C(g, contr.sum)", "only coding"),
        ("y ~ a + 2", "2", "inside I()"),
        ("y ~ a + 'b'", "'b'", "backticks"),
        ("y ~ a | log(b)", "log(b)", "columns of keys"),
        ("y ~ a | g^h", "g^h", "a:b"),
        ("y ~ a | .", ".", "no dot"),
        ("y ~ [a ~ a]", "a ~ a", "other terms"),
        ("y ~ a + {}", "{}", "empty"),
        ("y ~ `a:b` + a:b", "a", "same name"),
        # Each of these looks like arithmetic, and would fit another model in silence.
        ("y ~ a + b**2", "b**2", "I(x**2)"),
        ("y ~ a + b*b", "b*b", "I(x**2)"),
        ("y ~ a - b", "b", "I(a - b)"),
        ("y - b ~ a", "y - b", "inside I()"),
        ("y / b ~ a", "y / b", "inside I()"),
        ("y + 1 ~ a", "y + 1", "inside I()"),
    ],
)
def test_a_mistake_is_pointed_at(formula, place, words):
    with pytest.raises(ValueError) as caught:
        fr.fit_formula(formula, FRAME)
    assert words in str(caught.value)
    assert marked(caught.value) == place


@pytest.mark.parametrize(
    ("refused", "cured"),
    [
        ("y ~ a - b", "y ~ I(a - b)"),
        ("y ~ b**2", "y ~ I(b**2)"),
        ("y ~ I(b ^ 2)", "y ~ I(b**2)"),
        ("y ~ b**0.5", "y ~ I(b**0.5)"),
        ("y - b ~ a", "I(y - b) ~ a"),
        ("y ~ I(0 < a < 1)", "y ~ I((0 < a) & (a < 1))"),
        ("y ~ log(g)", "y ~ I(g == 'p')"),
        ("g ~ a", "I(g == 'p') ~ a"),
        ("y ~ I(g == 'P')", "y ~ I(g == 'p')"),
        ("y ~ log(n + 1)", "y ~ log1p(n + 1)"),
        ("y ~ I(a * bs(b))", "y ~ a:bs(b)"),
        ("y ~ poly(n, 4)", "y ~ poly(n, 3)"),
        ("y ~ bs(a, upper_bound=1)", "y ~ bs(a, upper_bound=1, extrapolation='clip')"),
        ("y ~ C(n // 2, levels=['0'])", "y ~ C(n // 2, levels=[0, -1, 1])"),
    ],
)
def test_the_cure_that_a_message_names_works(refused, cured):
    with pytest.raises((TypeError, ValueError)):
        fr.fit_formula(refused, FRAME)
    assert np.isfinite(fr.fit_formula(cured, FRAME).stderr).all()


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        (" ", "is empty"),
        ("a + b", "needs a target"),
        ("y ~ 0", "no terms"),
        ("y ~ a | g | h", "not of the form"),
        ("y ~ [a ~ z]:b", "not of the form"),
        ("y ~ [a ~ z] + [b ~ n]", "not of the form"),
        ("y ~ b - [a ~ z]", "not of the form"),
        ("y ~ [a + b ~ z]", "too few instruments"),
        ("g ~ a", "must be a number"),
        (None, "A formula is text"),
    ],
)
def test_a_misshapen_formula(formula, words):
    with pytest.raises((TypeError, ValueError), match=words):
        fr.fit_formula(formula, FRAME)


@pytest.mark.parametrize(
    ("formula", "words"),
    [("y ~ a", "right side"), ("a | g", "right side"), (".", "no dot"), ("a + b - b", "leave it")],
)
def test_what_terms_does_not_take(formula, words):
    with pytest.raises(ValueError, match=f"(?i){words}"):
        fr.Terms(formula)


@pytest.mark.parametrize(
    "formula",
    [
        "a + " * 6000 + "a",
        "(" * 31 + "a" + ")" * 31,
        "I(" + "-" * 5000 + "a)",
        "I(" + "+".join(NAMES) + ")",
        "I(" + "a." * 4000 + "a)",
        "*".join(NAMES[:40]),
        ":".join(NAMES),
        "/".join(NAMES),
        "(" + "+".join(NAMES) + ")**999999999",
        "bs(a, df=1000):bs(b, df=1000)",
        ":".join(f"C(a > {i})" for i in range(9)),
    ],
    ids=lambda formula: formula[:12],
)
def test_too_long_deep_or_large(formula):
    with pytest.raises(fr.SizeError):
        fr.fit_formula(f"y ~ {formula}", FRAME)


def test_a_power_stops_once_it_adds_nothing():
    assert fr.fit_formula("y ~ (a + z)**999999999", FRAME).names[1:] == ("a", "z", "a:z")


@pytest.mark.parametrize(
    "factor",
    [
        "tripwire(a)",
        "I(a + tripwire())",
        "{tripwire()}",
        "I(eval('tripwire()'))",
        "I(__import__('builtins').tripwire())",
        "I((lambda: tripwire())())",
        "I([tripwire() for _ in a])",
        "I(f'{tripwire()}')",
        "I(a.apply(tripwire))",
        "I(a[tripwire()])",
        "Q(tripwire())",
        "Q(f'{tripwire()}')",
        "{Q(tripwire())}",
        "`a`(tripwire())",
        "``(Q(tripwire()))",
        "I(g == ')') + Q(tripwire())",
        "scale(tripwire())",
        "bs(a, df=tripwire())",
        "log(b, tripwire())",
        "C(g, tripwire())",
        "C(g, levels=[tripwire()])",
        "(a + b)**tripwire()",
    ],
)
@pytest.mark.parametrize("shape", ["y ~ {}", "{} ~ z", "y ~ z | {}", "y ~ [z ~ {}]"])
def test_a_formula_never_runs(shape, factor, monkeypatch):
    calls = []
    monkeypatch.setattr(builtins, "tripwire", lambda *_: calls.append(1), raising=False)
    with pytest.raises(ValueError):
        fr.fit_formula(shape.format(factor), FRAME)
    assert not calls
