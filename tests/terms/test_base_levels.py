"""A category leaves out its base level where, and only where, the rest of the model spans it."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import fastreg as fr
import fastreg.dask
from tests.problems import close, noting_warnings

pytestmark = pytest.mark.filterwarnings("error::fastreg.FastregWarning")

EVENT = "C(t, Treatment(1))"


def dummies(*keys):
    return np.hstack([pd.get_dummies(key).to_numpy(float) for key in keys])


def reference(columns, y, weights=None):
    roots = np.ones(len(y)) if weights is None else np.sqrt(np.asarray(weights, float))
    matrix = np.column_stack(columns).astype(float) * roots[:, None]
    return np.linalg.lstsq(matrix, np.asarray(y) * roots, rcond=None)[0]


def panel(rows=40):
    i = np.arange(rows)
    frame = pd.DataFrame({"id": i // 4, "t": i % 4, "x": np.sin(i**3.0), "z": np.cos(i**2.0)})
    frame["g"] = frame.id % 2 == 0
    effect = frame.g * np.array([0, 0, 4, 8])[frame.t]
    return frame.assign(y=frame.id + frame.t**2 + effect + np.sin(i**2.0) / 10)


def event_columns(frame, by):
    return [(frame.t == k) * by for k in (0, 2, 3)]


@pytest.mark.parametrize("product", [f"{EVENT}:g", f"g:{EVENT}"])
@pytest.mark.parametrize("kind", [bool, int, "float32", str, "category"])
def test_an_event_study_leaves_out_the_stated_base(product, kind):
    fit = fr.fit_formula(f"y ~ {product} | id + t", panel().astype({"g": kind}))
    close(fit.coef, [-0.04127143, 3.89809995, 7.99756982], 1e-7)
    assert all(f"{EVENT}[T.{k}]" in name for k, name in zip("023", fit.names[1:], strict=True))
    assert np.isfinite(fit.stderr[1:]).all()


@pytest.mark.parametrize("rest", ["C(id) + C(t)", "C(id) | t", "C(t) | id", "C(id) + C(t) - 1"])
def test_dummies_span_a_base_as_their_effects_would(rest):
    fit = fr.fit_formula(f"y ~ {EVENT}:g + {rest}", panel())
    close(fit.coef[-3:], [-0.04127143, 3.89809995, 7.99756982], 1e-7)
    assert fit.names[-3:] == tuple(f"{EVENT}[T.{k}]:g" for k in "023")
    assert fr.fit_formula(f"y ~ {EVENT}:x + {rest}", panel()).names[-4] == f"{EVENT}[0]:x"


@pytest.mark.pairwise
@pytest.mark.both_routes
@pytest.mark.parametrize("rows", [48, 12_000])
@pytest.mark.parametrize(
    ("by", "effects"),
    [("dose", "id"), ("dose", "id + t"), ("age", "id + year"), ("dose", "id:half + t")],
)
def test_whatever_the_effects_span_makes_a_base(by, effects, rows, tmp_path):
    frame = panel(rows).assign(id=lambda f: f.index // 8, half=lambda f: f.index // 4 % 2)
    frame["year"] = 2000 + np.random.default_rng(0).integers(0, 3, rows)
    frame["dose"] = np.sin(frame.id) / 3
    frame["age"] = frame.year - 1950.3 - np.sin(frame.id)
    fit = fr.fit_formula(f"y ~ {EVENT}:{by} | {effects}", frame)
    by_hand = frame.assign(**dict(zip("abc", event_columns(frame, frame[by]), strict=True)))
    close(fit.coef, fr.fit_formula(f"y ~ a + b + c | {effects}", by_hand).coef)
    fit.save(tmp_path / "fit")
    close(fr.load(tmp_path / "fit").predict(frame), fit.predict(frame))


@pytest.mark.both_routes
@pytest.mark.parametrize("rows", [40, 12_000])
def test_what_one_row_keeps_from_being_spanned_has_every_level(rows):
    frame = panel(rows).assign(g=lambda f: f.g + (f.index == rows - 1) / 2)
    for by in ("x", "g", "I(x + 1000000000)"):
        fit = fr.fit_formula(f"y ~ C(t):{by} | id", frame)
        assert fit.names[1:] == tuple(f"C(t)[{k}]:{by}" for k in range(4))
    assert len(fr.fit_formula("y ~ C(t):x | id + t", frame).coef) == 4
    assert len(fr.fit_formula("y ~ C(t):g | id + t", frame).coef) == 4


def test_only_the_rows_that_count_decide():
    frame = panel().assign(w=lambda f: 1.0 + f.index % 3, g=lambda f: f.g * 1.0)
    frame.loc[5, ["w", "g"]] = 0, 7
    frame.loc[9, ["y", "g"]] = np.nan, 7
    fit = fr.fit_formula(f"y ~ {EVENT}:g | id + t", frame, weights="w", missing="drop")
    rest = frame.dropna()
    columns = [*event_columns(rest, rest.g), dummies(rest.id, rest.t)]
    close(fit.coef, reference(columns, rest.y, rest.w)[:3])


def test_cohorts_each_leave_out_the_base():
    frame = panel(120).assign(cohort=lambda f: np.array(list("abc"))[f.id % 3])
    columns = [column for c in "bc" for column in event_columns(frame, frame.cohort == c)]
    expected = reference([*columns, dummies(frame.id, frame.t)], frame.y)[:6]
    close(fr.fit_formula(f"y ~ {EVENT}:cohort | id + t", frame).coef, expected)


def test_bases_among_features_and_instruments():
    frame = panel(200).assign(p=lambda f: f.x + (f.t == 2) * f.g * 3 + 2 * f.z)
    by_hand = frame.assign(**dict(zip("abc", event_columns(frame, frame.g), strict=True)))
    for formula in ("y ~ {} + [p ~ z] | id + t", "y ~ [p ~ z + {}] | id + t"):
        fit = fr.fit_formula(formula.format(f"{EVENT}:g"), frame, errors="HC1")
        expected = fr.fit_formula(formula.format("I(a * 1):I(t < 9) + b:g + c:g"), by_hand)
        close(fit.coef, expected.coef)
        close(fit.first_stage_f["p"], expected.robust(by_hand, kind="HC1").first_stage_f["p"])


def accumulated(X, y, tmp_path, **options):
    first = fr.Accumulator(**options).update(X[:7], y[:7])
    first.save(tmp_path / "total")
    return fr.load(tmp_path / "total").merge(fr.Accumulator(**options).update(X[7:], y[7:])).solve()


def in_partitions(X, y, tmp_path, **options):
    frame = dd.from_pandas(X.assign(y=y), 3)
    return fastreg.dask.fit(frame[list(X)], frame.y, **options)


ENTRIES = {
    "fit": lambda X, y, _, **options: fr.fit(X, y, **options),
    "accumulator": accumulated,
    "dask": in_partitions,
    "descent": lambda X, y, _, **options: fr.gradient_descent(X, y, tol=0, epochs=1, **options),
    "groups": lambda X, y, _, **options: fr.fit_groups(X, y, np.zeros(len(y)), **options),
    "each": lambda X, y, _, **options: fr.fit_each(X, y.to_frame(), **options),
    "ridge_cv": lambda X, y, _, **options: fr.ridge_cv(X, y, [1e-9], folds=2, **options),
}


@pytest.mark.parametrize("entry", ["fit", "accumulator", "dask"])
@pytest.mark.parametrize("rows", [40, 24_000])
def test_terms_beside_absorb(entry, rows, tmp_path):
    frame = panel(rows).assign(g=lambda f: f.g * 0.3, y=lambda f: f.y - f.id)
    category = "C(t, Treatment(1), levels=[0, 1, 2, 3])"

    def fitted(by):
        options = {"expand": fr.Terms(f"{category}:{by}"), "absorb": "id"}
        return ENTRIES[entry](frame[["id", "t", by]], frame.y, tmp_path, **options)

    fit = fitted("g")
    assert fit.names[1:] == tuple(f"{category}[T.{k}]:g" for k in (0, 2, 3))
    by_hand = np.column_stack(event_columns(frame, frame.g))
    close(fit.coef, fr.fit(by_hand, frame.y, absorb=frame.id).coef)
    assert len(fitted("x").coef) == 4


@pytest.mark.parametrize("entry", ["fit", "accumulator", "dask"])
@pytest.mark.parametrize(
    "formula", [None, "C(t, levels=[0, 1, 2, 3])", "0 + C(t, levels=[0,1,2,3])"]
)
def test_effects_span_a_base_without_an_intercept(entry, formula, tmp_path):
    frame = panel()
    expand = fr.Terms(formula) if formula else fr.OneHot("t", levels=range(4))
    options = {"expand": expand, "absorb": "id", "intercept": False}
    fit = ENTRIES[entry](frame[["id", "t"]], frame.y, tmp_path, **options)
    close(fit.theta, reference([dummies(frame.t)[:, 1:], dummies(frame.id)], frame.y)[:3])


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.parametrize("expand", [fr.OneHot("t", levels=range(4)), "C(t, levels=[0, 1, 2, 3])"])
def test_without_an_intercept_a_base_needs_a_constant(entry, expand, tmp_path):
    frame = panel(1200).assign(y=lambda f: f.y - f.id, k=lambda f: f.index % 3)
    row = frame.index
    expand = fr.Terms(expand) if isinstance(expand, str) else expand

    def check(levels, *more, **columns):
        X = frame[["t"]].assign(**columns)
        options = {"expand": [expand, *more], "intercept": False}
        fit = ENTRIES[entry](X, frame.y, tmp_path, **options)
        assert sum(name.startswith(("t=", "C(t")) for name in fit.names) == levels
        if entry in ("fit", "accumulator", "dask"):
            numbers = [dummies(X[name]) if name == "k" else X[name] for name in X]
            matrix = np.column_stack([dummies(frame.t), *numbers[1:]]).astype(float)
            close(fit.predict(X), matrix @ reference([matrix], frame.y), 1e-7)

    check(4)
    check(4, x=2000 + frame.x)
    check(4, nearly=row != 5)
    check(3, constant=0.1)
    check(3, own=row % 3 == 0, rest=row % 3 != 0)
    check(3, share=frame.x**2, rest=1 - frame.x**2, z=frame.z)
    check(4, fr.OneHot("k", levels=range(3)), k=frame.k)
    check(3, fr.OneHot("k", levels=range(3), base=False), k=frame.k)


def test_each_level_has_its_own_mean():
    kinds, y = list("aabb"), [9, 11, 19, 21]
    fit = fr.fit(kinds, y, intercept=False, expand=fr.OneHot(0))
    assert fit.names == ("x1=a", "x1=b")
    close(fit.predict(["a", "b"]), [10, 20])
    expand = fr.OneHot(0, levels="ab")
    close(fr.fit_rolling(kinds, y, 4, intercept=False, expand=expand).theta[-1], [10, 20])
    close(fr.fit(kinds, y, intercept=False, expand=fr.OneHot(0, base=True)).theta, [20])
    close(fr.fit(["a"] * 2, [1, 3], intercept=False, expand=fr.OneHot(0)).theta, [2])
    close(fr.OneHot(0, base=False).transform(["b", "a"]), [[0, 1], [1, 0]])
    with pytest.raises(TypeError, match="base"):
        fr.OneHot(0, base="a")


@pytest.mark.both_routes
@pytest.mark.parametrize("x", [1.7e9 + np.arange(8.0) ** 2, 1e-170 * np.arange(8.0) ** 2])
def test_a_column_that_only_looks_constant_spans_nothing(x):
    X = {"x": x, "g": list("abababab")}
    assert fr.Terms("0 + x + g").transform(X).shape == (8, 3)
    assert fr.Terms("0 + x + g").transform(X | {"x": np.full(8, x[1])}).shape == (8, 2)


@pytest.mark.both_routes
@pytest.mark.parametrize(
    ("start", "terms"),
    [
        (1.7e9, "t + I(t**2)"),
        (1.7e9, "log(t) + I(1 / t)"),
        (1e5, "poly(t, 3, raw=True)"),
        (2000, "poly(t, 6, raw=True)"),
    ],
)
def test_smooth_terms_that_nearly_make_a_constant_span_nothing(start, terms):
    X = {"t": start + np.arange(600) % 21, "g": list("ab") * 300}
    made = fr.Terms(f"0 + g + {terms}").transform(X)
    close(made[:, :2], dummies(X["g"]))


def test_an_instrument_keeps_its_base_unless_the_exogenous_features_span_it():
    frame = panel(200).assign(p=lambda f: 5 + f.t + f.x / 9, one=1.0)
    Z = dummies(frame.t)
    for names in (["p"], ["p", "one"]):
        X = frame[names].to_numpy()
        options = {"intercept": False, "expand": fr.OneHot("t")}
        fit = fr.fit_iv(frame[[*names, "t"]], frame.y, "p", "t", **options)
        close(fit.theta, reference([Z @ np.linalg.lstsq(Z, X, rcond=None)[0]], frame.y))
        assert fit._design.instruments.layout.features == 5 - len(names)


def test_the_default_base_merges_with_a_stated_one():
    stated, default = (
        fr.Accumulator(expand=fr.OneHot(0, levels="ab", base=b)) for b in (True, None)
    )
    total = stated.update(["a"], [1]).merge(default.update(["b"], [3]))
    close(total.solve().theta, [1, 2])


@pytest.mark.parametrize("entry", ["fit", "accumulator", "dask"])
def test_an_unseen_level_is_the_mean_of_the_rows(entry, tmp_path):
    frame = panel().assign(k=lambda f: f.t // 3)
    options = {"expand": fr.OneHot("k", levels=[0, 1]), "intercept": False}
    fit = ENTRIES[entry](frame[["k"]], frame.y, tmp_path, **options)
    close(fit.predict({"k": 9}, unseen="average"), [frame.y.mean()])


@pytest.mark.parametrize("seed", range(30))
def test_no_base_is_left_out_that_the_model_needs(seed):
    rng = np.random.default_rng(seed)
    frame = panel(240).assign(k=rng.integers(0, 2, 240), c=lambda f: f.id % 3, d=lambda f: f.id / 7)
    categories = rng.choice(["t", "k", "c"], rng.integers(1, 4), replace=False).tolist()
    numbers = rng.choice(["x", "d", "g"], rng.integers(0, 2)).tolist()
    keys = [["id"], ["id", "t"], ["c", "k"]][seed % 3]
    product = ":".join(rng.permutation([f"C({name})" for name in categories] + numbers))
    fit, _ = noting_warnings(fr.fit_formula, f"y ~ z + {product} | {' + '.join(keys)}", frame)
    cells = (
        dummies(frame.groupby(categories).ngroup())
        * frame[numbers].prod(axis=1).to_numpy(float)[:, None]
    )
    matrix = np.column_stack([frame.z, cells, dummies(*(frame[key] for key in keys))])
    close(fit.predict(frame), matrix @ reference([matrix], frame.y))
