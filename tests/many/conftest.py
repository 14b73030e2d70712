"""A view of which fits leave the batched kernels."""

import pytest

from fastreg._solvers.choice import solve_directly


@pytest.fixture
def single_fits(monkeypatch):
    """The fits that are made one at a time."""
    made = []

    def solve(source, options):
        made.append(source.rows)
        return solve_directly(source, options)

    monkeypatch.setattr("fastreg._many.singly.solve_directly", solve)
    return made
