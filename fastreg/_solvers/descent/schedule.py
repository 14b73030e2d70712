"""What a descent is asked to do, and how it ended."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from ..._types import Array

Advance: TypeAlias = Callable[[int], object]  # is told of so many more epochs


class Schedule(NamedTuple):
    method: str = "conjugate"
    rate: float | None = None  # None for automatic
    epochs: int = 10_000
    tol: float = 1e-10
    scaling: str | None = "std"
    start: Array | None = None
    progress: bool = False
    hurried: bool = False  # whether another solver is waiting to take over


class Ending(NamedTuple):
    theta: Array  # as the objective takes it
    costs: Array  # (epochs + 1, k)
    converged: bool
    rate: float = 0.0  # of batch descent
    reached: float = float("nan")  # by conjugate gradients: the least tol that they met
    too_slow: bool = False  # whether their epochs ran out, or were sure to
