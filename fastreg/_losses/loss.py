"""What solvers, inference and predictions need to know of a loss, and the squared loss.

``h`` is the hypothesis, ``theta[0] + x @ theta[1:]``. It and ``y`` have an entry for each row and
target, and the rows' own weights multiply what comes back.
"""

from dataclasses import dataclass
from typing import Protocol

from .._source.source import Source
from .._types import Array


class Loss(Protocol):
    def working_rows(self, source: Source) -> Source:
        """The rows with the working weights and targets whose least squares is a Newton step.

        At the solution, their weighted residuals are the scores that robust errors are made of.
        """

    def scale(self, sigma: Array) -> Array:
        """The root of the dispersion, given the working rows' residual standard deviation."""

    def deviance(self, h: Array, y: Array) -> Array:
        """Twice each row's loss."""

    def score(self, h: Array, y: Array) -> Array:
        """The derivative of each row's loss with respect to ``h``."""

    def inverse_link(self, h: Array) -> Array:
        """The mean of ``y``, given the hypothesis."""


@dataclass(frozen=True)
class Squared:
    """Half the squared residual. The kernels' sweep has the same formulas, a tile at a time."""

    def working_rows(self, source: Source) -> Source:
        return source  # the working weight is 1 wherever it starts, so one step is exact

    def scale(self, sigma: Array) -> Array:
        return sigma

    def deviance(self, h: Array, y: Array) -> Array:
        return (h - y) ** 2

    def score(self, h: Array, y: Array) -> Array:
        return h - y

    def inverse_link(self, h: Array) -> Array:
        return h


SQUARED: Loss = Squared()
