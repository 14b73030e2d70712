"""Defaults that are easy to misread warn when the trap is there, and only then."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import fastreg as fr

from .problems import close, noting_warnings


def in_two_batches(X, y, weights=None, **options):
    total = fr.Accumulator(**options)
    for rows in (slice(0, 4), slice(4, None)):
        total.update(X[rows], y[rows], None if weights is None else weights[rows])
    return total.solve()


ENTRIES = {
    "fit": fr.fit,
    "descent": lambda X, y, **options: fr.gradient_descent(X, y, tol=0, epochs=5, **options),
    "ridge_cv": lambda X, y, **options: fr.ridge_cv(X, y, [1.0], folds=2, **options),
    "groups": lambda X, y, **options: fr.fit_groups(X, y, np.zeros(len(y)), **options),
    "windows": lambda X, y, **options: fr.fit_rolling(X, y, None, min_rows=12, **options),
    "accumulator": in_two_batches,
}


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_row_lost_to_another_target(entry):
    call = ENTRIES[entry]
    x = np.arange(20.0)
    Y = np.column_stack([np.sin(x), np.cos(x)])
    Y[[15, 17], 1] = np.nan
    with pytest.warns(fr.FastregWarning, match=r"y column 1 .* row 1[15].*fit_each") as caught:
        call(x, Y, missing="drop")
    assert len(caught) == 1 and caught[0].filename == __file__
    complete = ~np.isnan(Y[:, 1])
    assert not noting_warnings(call, np.where(complete, x, np.nan), Y, missing="drop")[1]
    assert not noting_warnings(call, x, Y, weights=complete, missing="drop")[1]
    Y[~complete] = np.nan
    assert not noting_warnings(call, x, Y, missing="drop")[1]


def test_a_lost_row_beside_a_sparse_matrix():
    Y = np.array([[1, 1], [2, 2], [4, 3], [5, np.nan]])
    with pytest.warns(fr.FastregWarning, match="fit_each"):
        fr.fit(scipy.sparse.csr_array([[1.0], [2], [3], [4]]), Y, missing="drop")


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.parametrize("m", [24, 1200])
def test_a_base_level_without_an_intercept(entry, m):
    row = np.arange(m)
    y = np.cos(row)
    frame = pd.DataFrame({"kind": row % 2, "x": 2000 + 10 * np.sin(row)})
    kind = fr.OneHot("kind", levels=[0, 1])

    def told(X, *more):
        return noting_warnings(ENTRIES[entry], X, y, intercept=False, expand=[kind, *more])[1]

    with pytest.warns(fr.FastregWarning, match=r"level 0 of 'kind'.*base=False") as caught:
        ENTRIES[entry](frame, y, intercept=False, expand=kind)
    assert len(caught) == 1
    assert told(frame.assign(nearly=row != 5)) == [fr.FastregWarning]
    assert not told(frame.assign(constant=0.1))
    assert not told(frame.assign(own=row % 3 == 0, rest=row % 3 != 0))
    assert not told(frame.assign(other=row % 3), fr.OneHot("other", levels=range(3), base=False))


def test_every_level_can_have_a_coefficient(tmp_path):
    kinds, y = list("aabb"), [9, 11, 19, 21]
    fit = fr.fit(kinds, y, intercept=False, expand=fr.OneHot(0, base=False))
    assert fit.names == ("x1=a", "x1=b")
    close(fit.theta, [10, 20])
    close(fr.OneHot(0, base=False).transform(["b", "a"]), [[0, 1], [1, 0]])
    close(fr.fit(["a"] * 2, [1, 3], intercept=False, expand=fr.OneHot(0, base=False)).theta, [2])
    total = fr.Accumulator(intercept=False, expand=fr.OneHot(0, levels="ab", base=False))
    total.save(tmp_path / "total.json")
    close(fr.load(tmp_path / "total.json").update(kinds, y).solve().theta, [10, 20])
    with pytest.raises(ValueError, match="unseen level 'c'"):
        fit.predict(["c"])
    with pytest.raises(TypeError, match="base"):
        fr.OneHot(0, base="a")
