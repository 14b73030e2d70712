"""What a solver and a prediction need to know of a loss, and the squared loss.

``h`` is the hypothesis, ``theta[0] + x @ theta[1:]``. It and ``y`` have an entry for each row and
target, and the rows' own weights multiply what comes back.
"""

from typing import Protocol

from .._source.source import Source
from .._types import Array


class Loss(Protocol):
    def working_rows(self, source: Source) -> Source:
        """The rows with the working weights and targets whose least squares is a Newton step."""

    def deviance(self, h: Array, y: Array) -> Array:
        """Twice each row's loss."""

    def score(self, h: Array, y: Array) -> Array:
        """The derivative of each row's loss with respect to ``h``."""

    def inverse_link(self, h: Array) -> Array:
        """The mean of ``y``, given the hypothesis."""


class Squared:
    """Half the squared residual. The kernels' sweep has the same formulas, a tile at a time."""

    def working_rows(self, source: Source) -> Source:
        return source  # the working weight is 1 wherever it starts, so one step is exact

    def deviance(self, h: Array, y: Array) -> Array:
        return (h - y) ** 2

    def score(self, h: Array, y: Array) -> Array:
        return h - y

    def inverse_link(self, h: Array) -> Array:
        return h


SQUARED: Loss = Squared()
