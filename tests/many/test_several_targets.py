"""Groups and windows with hundreds of targets."""

import numpy as np
import pytest

import fastreg as fr
from tests import reference
from tests.problems import close, peak_bytes, problem, quietly


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_many_targets_match_each_alone(missing):
    X, Y = problem(120, 3, 250)
    Y[:, 200] = X @ [1.0, 2.0, 3.0]
    keys = np.arange(120) % 4
    X[keys == 3, 0] = 1.0
    groups = quietly(fr.fit_groups, X, Y, keys, missing=missing)
    windows = fr.fit_rolling(X, Y, 30, missing=missing)
    assert groups.status.tolist() == ["ok", "ok", "ok", "redundant"]
    assert set(windows.status[:29]) == {"too few rows"}
    assert np.isnan(windows.theta[:29]).all()
    for t in (0, 47, 48, 200, 249):
        close(groups.theta[1, :, t], reference.solve(X[keys == 1], Y[keys == 1, t]))
        close(windows.theta[-1, :, t], reference.solve(X[-30:], Y[-30:, t]))
    close(groups.sigma[:, 249], quietly(fr.fit_groups, X, Y[:, 249], keys).sigma)


def test_a_fault_among_many_targets_is_named():
    X, Y = problem(40, 2, 250)
    Y[7, 222] = np.nan
    with pytest.raises(ValueError, match=r"y column 222 has a missing value .* row 7"):
        fr.fit_groups(X, Y, np.arange(40) % 2)


def test_memory_is_linear_in_the_targets():
    X, Y = problem(200, 3, 3000)
    assert peak_bytes(lambda: fr.fit_groups(X, Y, np.arange(200) % 4)) < 2 * Y.nbytes


def test_a_size_error_names_the_targets():
    Y = np.broadcast_to(1.0, (100_000, 20_000))
    with pytest.raises(fr.SizeError, match=r"100,000 fits .* 20,000 targets.*fewer targets"):
        fr.fit_rolling(np.arange(100_000.0), Y, 10)
