"""What a search for a penalty adds to a fit."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from .._types import Array

Penalty: TypeAlias = Literal["l1", "l2"]


@dataclass(frozen=True, slots=True)
class SearchResult:
    """All in the user's units."""

    penalty: Penalty  # the one that was searched for
    values: Array  # its candidates, of shape (penalties,)
    l2: float | Array  # of the chosen fit
    cv_errors: Array  # each candidate's held-out mean squared error, averaged over the folds
    fold_errors: Array | None  # (penalties, folds). A loaded fit may lack them
    path: Array  # each candidate's theta on all the rows: (penalties, parameters, targets)
    deviations: Array | None  # of the features, if the penalty was on standardised slopes


@dataclass(frozen=True, slots=True)
class SearchByTarget(SearchResult):
    """Its ``l2``, ``cv_errors`` and ``fold_errors`` have a last axis over the targets."""
