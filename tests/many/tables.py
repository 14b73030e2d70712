"""Every kind of table, and the check of one of its fits."""

import numpy as np
import pytest

import fastreg as fr
from tests.problems import close, noting_warnings

STATUS_OF = {fr.CollinearityWarning: "redundant", fr.AccuracyWarning: "inexact"}


def assert_is_single_fit(table, i, X, y, statistics=("stderr", "r2", "sigma"), **options):
    fit, warned = noting_warnings(fr.normal_equation, X, y, **options)
    assert table.status[i] == (" and ".join(STATUS_OF[kind] for kind in warned) or "ok")
    assert table.n_samples[i] == fit.n_samples
    close(table.theta[i], fit.theta, 1e-8)
    for name in statistics:
        np.testing.assert_allclose(getattr(table, name)[i], getattr(fit, name), 1e-6, 1e-9)


def by_groups(X, y, copies, weights=None, **options):
    by = np.repeat(np.arange(copies), len(y))
    rows = np.tile(np.arange(len(y)), copies)
    weights = None if weights is None else weights[rows]
    table = fr.fit_groups(X[rows], y[rows], by, weights=weights, **options)
    return table, table.predict(X[rows], by)[-1]


def by_stack(X, y, copies, weights=None, **options):
    weights = None if weights is None else [weights] * copies
    table = fr.fit_stacked([X] * copies, [y] * copies, weights=weights, **options)
    return table, table.predict([X] * copies)[-1, -1]


def by_windows(X, y, copies, weights=None, **options):
    rows = np.arange(1 - copies, len(y)) % len(y)
    weights = None if weights is None else weights[rows]
    table = fr.fit_rolling(X[rows], y[rows], len(y), weights=weights, **options)
    return table, table.predict(X[rows])[-1]


def by_targets(X, y, copies, **options):
    table = fr.fit_each(X, np.transpose([y] * copies), **options)
    return table, table.predict(X)[-1, -1]


# Each kind fits copies of one problem. A few hard fits are redone singly, and many together.
kinds = pytest.mark.parametrize("kind", [by_groups, by_stack, by_windows, by_targets])
few_and_many = pytest.mark.parametrize("copies", [1, 60])
