"""C() of an expression is the category of the column that the expression would make."""

import dask.dataframe as dd
import numpy as np
import pytest

import fastreg as fr
import fastreg.dask
from tests.formula_data import CONTAINERS, check_fit, model_matrix, sample
from tests.problems import close

FRAME = sample()


@pytest.mark.both_routes
@pytest.mark.parametrize(
    "formula",
    [
        "C(n // 2)",
        "C(b // 2) + b",
        "C(n % 2):a + C(b // 0.2)",
        "C(I(n * n), Treatment(1)) * h",
        "0 + C(abs(n) + flag) + C(n / 2):z",
        "C(np.log(b) // 0.5)",
        "C(n // 2, levels=[1, 0, -1])",
        "C(a > 0, levels=[True, False])",
    ],
)
def test_names_and_values_are_those_of_formulaic(formula):
    check_fit(fr.fit_formula(f"y ~ {formula}", FRAME), model_matrix(formula, FRAME), FRAME.y)


@pytest.mark.parametrize("kind", CONTAINERS)
@pytest.mark.parametrize("rest", ["+ a", "* a"])
def test_predictions_are_those_of_the_computed_column(kind, rest, tmp_path):
    def with_column(frame):
        return frame.assign(c=frame.b // 2 + (frame.g == "p"))

    fit = fr.fit_formula(f"y ~ C(b // 2 + (g == 'p')) {rest}", CONTAINERS[kind](FRAME))
    expected = fr.fit_formula(f"y ~ C(c) {rest}", with_column(FRAME))
    fit.save(tmp_path / "fit")
    new = sample(6, seed=1).assign(b=[1, 2, 3, 4.5, 2, 40])
    for model in (fit, fr.load(tmp_path / "fit")):
        for unseen in ("nan", "average"):
            wanted = expected.predict(with_column(new), unseen=unseen)
            found = model.predict(CONTAINERS[kind](new), unseen=unseen)
            np.testing.assert_allclose(np.asarray(found), wanted)
        close([model.predict(row)[0] for row in new[:5].to_dict("records")], wanted[:5])
        with pytest.raises(ValueError, match=r"computed from .*'b' has the unseen level 2[01]"):
            model.predict(new.iloc[5].to_dict())


@pytest.mark.both_routes
def test_missing_and_impossible_values():
    frame = FRAME.assign(b=FRAME.b.where(FRAME.index != 7))
    with pytest.raises(ValueError, match=r"'b' has a missing value .* row 7"):
        fr.fit_formula("y ~ C(b // 2)", frame)
    fit = fr.fit_formula("y ~ C(b // 2)", frame, missing="drop")
    close(fit.theta, fr.fit_formula("y ~ C(b // 2)", frame.dropna()).theta)
    with pytest.raises(ValueError, match="not a finite real number"):
        fr.fit_formula("y ~ C(log(a) // 1)", FRAME, missing="drop")
    with pytest.raises(ValueError, match="needs a column"):
        fr.fit_formula("y ~ a + C(1 + 2)", FRAME)


def test_batches_and_partitions(tmp_path):
    frame = FRAME.sort_values("b")[["b", "a", "y"]].reset_index(drop=True)
    X = frame[["b", "a"]]
    expected = fr.fit(X, frame.y, expand=fr.Terms("C(b // 2)"))
    parts = dd.from_pandas(frame, 4)
    fit = fastreg.dask.fit(parts[["b", "a"]], parts.y, expand=fr.Terms("C(b // 2)"))
    assert fit.names == expected.names
    close(fit.theta, expected.theta)
    with pytest.raises(ValueError, match=r"write C\(b // 2, levels=\[...\]\)"):
        fr.Accumulator(expand=fr.Terms("C(b // 2)")).update(X, frame.y)
    total = fr.Accumulator(expand=fr.Terms("C(b // 2, levels=[0, 1, 2])"))
    total.update(X[:9], frame.y[:9]).save(tmp_path / "total")
    close(fr.load(tmp_path / "total").update(X[9:], frame.y[9:]).solve().theta, expected.theta)


def test_arrays_effects_and_instruments():
    frame = FRAME.assign(c=FRAME.b // 2, p=FRAME.b + FRAME.z)
    X = frame[["b", "a"]].to_numpy()
    fit = fr.fit(X, frame.y, expand=fr.Terms("C(x1 // 2)"))
    close(fit.predict(X), fr.fit_formula("y ~ C(c) + a", frame).predict(frame))
    for formula in ("y ~ C({}):a | g", "y ~ a + [p ~ C({})]"):
        fits = [fr.fit_formula(formula.format(x), frame, errors="HC1") for x in ("b // 2", "c")]
        close(fits[0].stderr[1:], fits[1].stderr[1:])
