"""The library's exceptions and warnings."""

import sys
import warnings
from collections.abc import Sequence
from types import FrameType

from ._types import Array

MEMORY_LIMIT = 16 * 2**30  # bytes of working memory that one call may ask for


class FastregWarning(UserWarning):
    """The base class of fastreg's warnings."""


class AccuracyWarning(FastregWarning):
    """A fit may have fewer correct digits than fastreg promises."""


class CollinearityWarning(FastregWarning):
    """Some features are redundant, so the data does not determine their slopes."""


class ConvergenceWarning(FastregWarning):
    """Descent ran out of epochs before it reached ``tol``."""


class FitStatusWarning(FastregWarning):
    """Some groups or windows have a ``status`` other than ``"ok"``."""


class GridEdgeWarning(FastregWarning):
    """The best penalty is at an end of the grid, so a better one may lie beyond it."""


class SeparationWarning(FastregWarning):
    """Some rows are predicted perfectly, so the likelihood has no maximum."""


class WeakInstrumentWarning(FastregWarning):
    """The instruments explain so little of an endogenous feature that its F is under 10."""


class CollinearityError(ValueError):
    """Some features are redundant, and ``collinear="raise"``."""


class SizeError(ValueError, MemoryError):
    """A request is past one of the documented size limits."""


class UnavailableError(ValueError, AttributeError):
    """The solver that made a fit does not provide this part of it."""


class DivergenceError(ValueError):
    """The learning rate is too large.

    Attributes
    ----------
    cost_history : ndarray
        The costs up to the epoch that showed it.
    stable_rate : float
        The rate under which descent converges.
    """

    def __init__(self, message: str, cost_history: Array, stable_rate: float) -> None:
        super().__init__(message)
        self.cost_history = cost_history
        self.stable_rate = stable_rate

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (str(self), self.cost_history, self.stable_rate)


# Tracebacks then give the name that users can import.
for _public in (
    FastregWarning,
    *FastregWarning.__subclasses__(),
    CollinearityError,
    DivergenceError,
    SizeError,
    UnavailableError,
):
    _public.__module__ = "fastreg"


def _is_ours(frame: FrameType) -> bool:
    package = frame.f_globals.get("__package__") or ""
    return package.partition(".")[0] == __package__


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the line of the user's code that called the library."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and _is_ours(frame):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


def listing(names: Sequence[object], most: int = 12) -> str:
    """Quote names for a message, cutting a long list short."""
    shown = ", ".join(map(repr, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def gibibytes(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size < 2**60 else f"over 1e{len(str(size >> 30)) - 1} GiB"


def check_memory(size: int, request: str, cure: str) -> None:
    if size > MEMORY_LIMIT:
        raise SizeError(
            f"{request} would need {gibibytes(size)} of memory, "
            f"and the limit is {gibibytes(MEMORY_LIMIT)}. {cure}"
        )
