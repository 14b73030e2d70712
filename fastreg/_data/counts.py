"""Frequency weights."""

import copy
from dataclasses import dataclass

import numpy as np

from .._types import Data
from .columns import Columns, Part

_MOST_OBSERVATIONS = 2**53  # that float64 counts exactly


@dataclass(frozen=True, eq=False)
class Counts:
    """For ``weights=``: each row stands for so many identical observations.

    The coefficients are those of plain weights. ``n_samples``, the errors, the tests and what a
    formula learns are those of the data with every row repeated, which is never built.

    Parameters
    ----------
    n : array-like of shape (m,)
        Whole numbers. A zero deletes the row. It may be the name of a column of X.

    Notes
    -----
    A search's folds keep each row's observations together, and `fit_rolling` measures its
    ``window``, ``gap`` and ``min_rows`` in the rows as they are given. ``half_life`` and
    ``"HAC"`` errors need the observations in order, and so take no counts.

    Examples
    --------
    >>> fit = fr.fit([0, 1, 2], [1, 3, 6], weights=fr.Counts([2, 1, 3]))
    >>> repeated = fr.fit([0, 0, 1, 2, 2, 2], [1, 1, 3, 6, 6, 6])
    >>> fit.n_samples, np.allclose(fit.stderr, repeated.stderr)
    (6, True)
    """

    n: Data

    def __post_init__(self) -> None:
        if self.n is None or isinstance(self.n, (int, float, np.number, Counts)):
            raise TypeError(f"Counts takes a whole number for each row; got {self.n!r}.")


def marked_as_counts(columns: Columns) -> Columns:
    marked = copy.copy(columns)
    marked.are_counts = True
    return marked


def check_counts(counts: Part) -> None:
    """Those that are missing, negative or infinite are left to the checks of any weights."""
    values = np.asarray(counts[0 : counts.shape[0]])[:, 0]
    if values.dtype.kind == "f":
        fractional = np.floor(values) < values
        if fractional.any():
            row = int(fractional.argmax())
            raise ValueError(
                f"Counts must be whole numbers, but row {row} has {values[row]}. For weights that "
                "are not counts of observations, pass them without Counts."
            )
    if values.sum(dtype=np.float64, where=np.isfinite(values)) > _MOST_OBSERVATIONS:
        raise ValueError("The counts add up to over 2**53. Pass them without Counts.")
