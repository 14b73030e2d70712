"""A call keeps the route that it starts on, unless it proves long."""

import numpy as np
import pytest

import fastreg as fr
from fastreg import _route

rng = np.random.default_rng(0)
X = rng.normal(size=(500, 4))
y = X.sum(axis=1) + rng.normal(size=len(X))


@pytest.mark.parametrize("options", [{}, {"weights": y**2}, {"absorb": np.arange(500) % 7}])
def test_the_call_that_spends_the_budget_stays_in_numpy(monkeypatch, options):
    monkeypatch.setattr(_route, "_budget", np.inf)
    in_numpy = fr.fit(X, y, **options).theta
    monkeypatch.setattr(_route, "_budget", 1.0)
    monkeypatch.setattr("fastreg._solvers.direct.precision._kernels_solver", pytest.fail)
    assert fr.fit(X, y, **options).theta.tobytes() == in_numpy.tobytes()
    assert _route.kernels_in_charge()


def test_a_call_that_proves_long_moves_to_the_kernels_for_good(monkeypatch):
    monkeypatch.setattr(_route, "_budget", np.inf)
    route = _route.choose_route(100)
    assert [route.in_numpy(step) for step in (6e8, 6e8, 1.0)] == [True, False, False]
