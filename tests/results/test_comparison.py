"""Several fits side by side."""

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
