"""Targets that cost each other rows, or that X holds too."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import fastreg as fr
from tests.problems import close, noting_warnings, problem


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
    with pytest.warns(fr.FastregWarning, match=r"y column 1 .* row 1[15].*each target") as caught:
        call(x, Y, missing="drop")
    assert len(caught) == 1 and caught[0].filename == __file__
    assert entry == "fit" or "fit_each" not in str(caught[0].message)
    for t in range(2):
        assert not noting_warnings(call, x, Y[:, t], missing="drop")[1]
    complete = ~np.isnan(Y[:, 1])
    assert not noting_warnings(call, np.where(complete, x, np.nan), Y, missing="drop")[1]
    assert not noting_warnings(call, x, Y, weights=complete, missing="drop")[1]
    Y[~complete] = np.nan
    assert not noting_warnings(call, x, Y, missing="drop")[1]


def test_fit_each_is_offered_only_where_it_serves():
    x = np.array([[1.0], [2], [3], [4]])
    Y = np.array([[1, 1], [2, 2], [4, 3], [5, np.nan]])
    with pytest.warns(fr.FastregWarning, match="fit_each"):
        fr.fit(x, Y, missing="drop")
    assert fr.fit_each(x, Y, missing="drop").n_samples.tolist() == [4, 3]
    for X, options in ((scipy.sparse.csr_array(x), {}), (x, {"absorb": [0, 0, 0, 0]})):
        with pytest.warns(fr.FastregWarning, match="repeat this call for each target\\. "):
            fr.fit(X, Y, missing="drop", **options)


@pytest.mark.parametrize("entry", ENTRIES)
def test_an_X_that_holds_y_is_refused(entry):
    def call(X, y):
        return noting_warnings(ENTRIES[entry], X, y, **({} if entry == "ridge_cv" else {"l2": 1.0}))

    values = problem(50, 3)[0]
    columns = dict(zip(["a", "price", "b"], values.T, strict=True))
    for frame in (pd.DataFrame(columns), pl.DataFrame(columns)):
        with pytest.raises(ValueError, match="X column 'price' is the target"):
            call(frame, frame["price"])
        call(frame[["a", "b"]], frame["price"])
        call(frame, np.array(frame["price"]))
        call(frame, frame["price"] ** 2)  # the same name, but other values
    for array in (values, np.asfortranarray(values)):
        with pytest.raises(ValueError, match="X column 2 is the target"):
            call(array, array[:, -1])
        call(array[:, :-1], array[:, -1])
        call(array, np.array(array[:, -1]))
        call(array[:-1], array[1:, 0])  # the next row's value


def test_a_formula_may_transform_its_target_but_not_repeat_it():
    frame = pd.DataFrame(problem(50, 2)[0], columns=["x", "y"])
    with pytest.raises(ValueError, match="'y' is the target"):
        fr.fit_formula("y ~ log(abs(x)) + y", frame)
    fit = fr.fit_formula("y ~ x + abs(y)", frame)
    close(fit.theta, fr.fit(frame.assign(y=frame.y.abs()), frame.y.to_numpy()).theta)
