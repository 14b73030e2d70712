"""Reduce a hypothesis to independent restrictions, by Gaussian elimination."""

import numpy as np

from ..._types import Array
from .hypotheses import Hypothesis

CANCELLED = 1e-14  # a difference this small beside its terms is only their rounding


class _Elimination:
    """The rows of ``[matrix, values]``, and what it takes to judge their rounding."""

    def __init__(self, hypothesis: Hypothesis) -> None:
        self.table = np.hstack(hypothesis)
        self.kept: list[int] = []
        self.pivots: list[int] = []
        self._terms = np.abs(self.table)  # the largest that was added into each entry
        self._mixtures = np.eye(len(self.table))  # each row, as a combination of the given ones

    def rounding(self, i: int) -> Array:
        """How large each entry of row ``i`` could be if it were truly zero.

        Errors reach it through the rows that it combines, and through the multiples that were
        taken of them. Bounds that were passed on at each step would grow exponentially instead.
        """
        combined = np.flatnonzero(self._mixtures[i])
        direct = CANCELLED * np.abs(self._mixtures[i, combined]) @ self._terms[combined]
        in_multiples = direct[self.pivots]
        steps = np.flatnonzero(in_multiples)
        taken = self.table[np.array(self.kept, int)[steps]]
        return direct + in_multiples[steps] @ np.abs(taken)

    def eliminate(self, i: int, pivot: int) -> None:
        """Clear a column from the rows after ``i``."""
        row = self.table[i]
        mixture = self._mixtures[i, : i + 1]
        mixture /= row[pivot]
        row /= row[pivot]
        later = i + 1 + np.flatnonzero(self.table[i + 1 :, pivot])
        multiples = self.table[later, pivot, None]
        self.table[later] -= multiples * row
        added = self._terms[later, pivot, None] * np.abs(row)  # a multiple may itself be rounding
        self._terms[later] = np.maximum(self._terms[later], added)
        self._mixtures[later, : i + 1] -= multiples * mixture
        self.kept.append(i)
        self.pivots.append(pivot)


def echelon(hypothesis: Hypothesis, sizes: Array) -> tuple[Hypothesis, list[int]]:
    """The same hypothesis in independent rows, each with a 1 in a column that later rows lack.

    That column is the one with the largest ``sizes``, which would swamp the rest of each row.
    """
    p = len(sizes)
    elimination = _Elimination(hypothesis)
    for i, row in enumerate(elimination.table):
        is_zero = np.abs(row) <= elimination.rounding(i)
        row[:p][is_zero[:p]] = 0.0
        present = np.flatnonzero(row[:p])
        if len(present):
            pivot = present[(np.abs(row[present]) * sizes[present]).argmax()]
            elimination.eliminate(i, int(pivot))
        elif not is_zero[p:].all():
            raise ValueError(
                f"The hypothesis contradicts itself: restriction {i} follows from those "
                "before it, but has another value. Remove it."
            )
    if not elimination.kept:
        raise ValueError("The hypothesis restricts nothing: its matrix has only zeros.")
    rows = elimination.table[elimination.kept]
    return Hypothesis(rows[:, :p], rows[:, p:]), elimination.pivots
