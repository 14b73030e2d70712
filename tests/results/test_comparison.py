"""Several fits side by side."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastreg as fr
from tests.problems import close, problem


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_compare(library):
    X, y = problem(30, 2)
    frame = library({"<b>": X[:, 0], "a\nb": X[:, 1]})
    small = fr.fit(frame[["a\nb"]], y, absorb=pd.Series(np.arange(30) % 3, name="<firm>"))
    large = fr.fit(frame, y).robust(frame, y, "HC1")
    table = fr.compare({"<i>": small, "name": large, "descent": fr.gradient_descent(frame, y)})
    for shown in (f"({large.stderr[1]:.6g})", f"{small.r2:.6g}", "HC1", "<firm>", "'a\\nb'"):
        assert shown in str(table)
    assert not any(tag in table._repr_html_() for tag in ("<b>", "<i>", "<firm>"))
    found = table.to_frame()
    assert type(found) is library
    rows = list(found["name"])
    close(np.asarray(found["name stderr"])[:3], large.stderr[[0, 2, 1]])
    close(np.asarray(found["<i>"])[:4], [*small.theta, np.nan, 30])
    assert np.asarray(found["name_"])[rows.index("errors: HC1")] == 1
    assert "(2): y2" in repr(fr.compare([large, fr.fit(*problem(30, 2, 2))]))
    with pytest.raises(TypeError, match="of type int"):
        fr.compare([large, 3])


def test_a_comparison_keeps_labels_and_the_order_of_figures():
    X, y = problem(40, 2)
    fits = pd.Series({"pooled": fr.fit(X, y), "within": fr.fit(X, y, absorb=np.arange(40) % 4)})
    table = fr.compare(fits)
    assert str(table).split()[:2] == ["pooled", "within"]
    assert str(table).index("within R²") < str(table).index("sigma")
    assert list(table.to_frame().name[5:8]) == ["adjusted R²", "within R²", "sigma"]


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(0)
    firm, year = np.divmod(np.arange(120), 6)
    data = pd.DataFrame({"firm": firm, "year": year, "size": firm % 7})
    data["x"], data["z"], noise = rng.normal(size=(3, 120))
    data["x"] += data["z"]
    data["town"] = rng.choice(["Ely", "Rye", "Wem"], 120)
    data["y"] = 0.5 * data["x"] + noise
    data["count"] = rng.poisson(3, 120)
    return data


def cells(table):
    """The Markdown's rows, as they are read."""
    lines = [line[2:-2] for line in table.to_markdown().splitlines() if line.startswith("|")]
    return [[re.sub(r"\\(.)", r"\1", c.strip()) for c in line.split(" | ")] for line in lines[2:]]


def rows(table):
    return {name: rest for name, *rest in cells(table) if name}


def test_a_table_for_a_paper(panel):
    pooled = fr.fit_formula("y ~ x + size", panel)
    with pytest.warns(fr.CollinearityWarning):
        within = fr.fit_formula("y ~ x + size | firm", panel, errors="cluster", by=["firm", "year"])
    iv = fr.fit_formula("y ~ [x ~ z] | year", panel, errors="HC1")
    table = fr.compare([pooled, within, iv], drop="intercept", labels={"firm": "Firm", "x": "X"})
    found = rows(table)
    assert cells(table)[:2] == [
        ["X", *(f"{fit.theta[1]:.3f}***" for fit in (pooled, within, iv))],
        ["", *(f"({fit.stderr[1]:.3f})" for fit in (pooled, within, iv))],
    ]
    assert found["size"][1:] == ["", ""]
    assert np.isnan(table.to_frame()["(2)"][1])
    assert found["Firm effects"] == ["No", "Yes", "No"]
    assert found["N"] == ["120"] * 3
    assert found["Within R²"][:2] == ["", f"{within.r2_within:.3f}"]
    assert found["First-stage F (X)"] == ["", "", f"{iv.first_stage_f['x']:.3f}"]
    assert found["Standard errors"] == ["classical", "clustered", "HC1"]
    assert (found["Clusters (Firm)"], found["Clusters (year)"]) == (["", "20", ""], ["", "6", ""])
    assert "$^{***}$$p<0.01$" in table.to_latex()
    assert "*" not in str(table)


def test_absorbed_slopes_have_a_row(panel):
    fits = [fr.fit_formula(f"y ~ x | {effects}", panel) for effects in ("firm", "firm[year]")]
    found = rows(fr.compare(fits))
    assert (found["firm effects"], found["firm[year] slopes"]) == (["Yes", "Yes"], ["No", "Yes"])
    assert "Firm[Year] slopes" in rows(fr.compare(fits, labels={"firm": "Firm", "year": "Year"}))
    assert "Trend slopes" in rows(fr.compare(fits, labels={"firm": "Firm", "firm[year]": "Trend"}))


def test_rows_are_chosen_ordered_and_labelled(panel):
    fits = [fr.fit_formula(f"y ~ x + {more}", panel) for more in ("town", "poly(z, 2)")]
    labels = {"town[T.Wem]": "Wem", "town": "Town", "poly(z,2)": "Curve", "N": "Rows"}
    table = fr.compare(fits, keep=["poly(z, 2)", "town", "x"], drop=["x", "R²"], labels=labels)
    assert list(rows(table)) == [
        *("Curve: 1", "Curve: 2", "Town: Rye", "Wem", "Rows", "Standard errors")
    ]
    close(table.to_frame()["(1)"][2:4], fits[0].theta[2:])
    for option in ({"keep": "twon"}, {"drop": ["twon"]}, {"labels": {"twon": "Town"}}):
        with pytest.raises(ValueError, match="closest to 'twon' is 'town'"):
            fr.compare(fits, **option)
    with pytest.raises(ValueError, match="no fit has"):
        fr.compare(fits, keep="to.*")


def test_stars_follow_the_p_values(panel):
    fit = fr.fit_formula("count ~ x + z + town | firm", panel, loss="poisson")
    levels = (0.3, 0.8)
    found = rows(fr.compare([fit], stars=levels))
    for name, p in zip(fit.names, fit.pvalues, strict=True):
        assert found[name][0].count("*") == sum(p < level for level in levels)
    assert found["Loss"] == ["poisson"] and "Pseudo R²" in found
    assert "*" not in fr.compare([fit], stars=False).to_latex()
    assert "*" not in fr.compare([fr.fit_formula("y ~ x", panel, l2=1)]).to_latex()
    with pytest.raises(ValueError, match="stars must"):
        fr.compare([fit], stars=5)


def test_a_nan_error_has_no_stars(panel):
    with pytest.warns(fr.AccuracyWarning):
        fit = fr.fit_formula("y ~ x + I(firm == 3)", panel, errors="cluster", by="firm")
    assert cells(fr.compare(fit, stars=0.999))[4:6] == [
        [fit.names[2], f"{fit.theta[2]:.3f}"],
        ["", "(NaN)"],
    ]


@pytest.mark.parametrize("power", [-300, -9, -4, -2, 0, 5, 12, 300])
def test_any_size_stays_readable(panel, power):
    fit = fr.fit(panel[["x"]] * 10.0 ** (-power / 2), panel["y"] * 10.0 ** (power / 2))
    (_, estimate), (_, error) = cells(fr.compare(fit, keep="x", stars=False))[:2]
    assert float(estimate) == pytest.approx(fit.theta[1], rel=0.01, abs=0)
    assert float(error[1:-1]) == pytest.approx(fit.stderr[1], rel=0.01, abs=0)
    assert len(estimate) < 12


def test_text_is_escaped(panel):
    fit = fr.fit_formula("y ~ x", panel)
    name = "[a] <b>|^~\\_%$&#{} -- R² β"
    table = fr.compare({"*|*": fit}, labels={"x": name})
    assert name in rows(table)
    assert r"| \*\|\*" in table.to_markdown()
    assert "<b>" not in table._repr_html_()
    latex = table.to_latex("5% of it", "tab:a_b")
    assert (
        r"{}[a] \textless{}b\textgreater{}\textbar{}\textasciicircum{}\textasciitilde{}"
        r"\textbackslash{}\_\%\$\&\#\{\} -{}- R$^2$ $\beta$ & "
    ) in latex
    assert r"\caption{5\% of it}\label{tab:a_b}" in latex and latex.isascii()
    with pytest.raises(ValueError, match="label must"):
        table.to_latex("Title", "a}b")


def test_clusters_are_remembered(panel, tmp_path):
    weights = panel["firm"] > 1
    fit = fr.fit_formula("y ~ x", panel, weights=weights, errors="cluster", by="firm")
    fit.save(tmp_path / "fit.json")
    loaded = fr.load(tmp_path / "fit.json")
    assert "Clustered by firm: 18 clusters" in loaded.summary()
    assert rows(fr.compare(loaded))["Clusters (firm)"] == ["18"]
    assert "Clustered" not in fit.robust(panel, kind="HC1", weights=weights).summary()
