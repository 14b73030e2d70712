"""Decide whether a piece of work goes through NumPy or through the compiled kernels.

The kernels are several times faster, but take a while to load and, the first time, to compile.
So small work stays in NumPy until a process has done enough of it to pay for them. The work is
estimated and never timed, so a script takes the same routes, and gives the same bits, on every run.
"""

from ._threads import is_one_of_many

_MOST_NUMBERS = 1_250_000
_LONGEST = 1e9  # this and the next two are nanoseconds of NumPy's work
_WORTH_THE_KERNELS = 2e8
_budget = _WORTH_THE_KERNELS  # what the process may yet spend in NumPy


def kernels_in_charge() -> bool:
    return _budget <= 0


def put_kernels_in_charge() -> None:
    global _budget
    _budget = 0.0


class Route:
    """The route of one call, which its `Source` and its options carry to every step."""

    __slots__ = ("_allowance",)

    def __init__(self, allowance: float) -> None:
        self._allowance = allowance

    def in_numpy(self, nanoseconds: float) -> bool:
        """Whether NumPy takes a step that would cost it about so long."""
        global _budget
        if self._allowance <= 0 or nanoseconds > _LONGEST:
            self._allowance = 0.0
            return False
        self._allowance -= nanoseconds
        _budget -= nanoseconds
        return True


KERNELS = Route(0.0)


def choose_route(numbers: int) -> Route:
    """The route of a call on so many numbers."""
    # The order of a scheduler's tasks varies, and with it which would find the budget spent.
    if _budget <= 0 or numbers > _MOST_NUMBERS or is_one_of_many():
        return KERNELS
    return Route(max(_budget, _WORTH_THE_KERNELS))


def in_numpy(numbers: int, nanoseconds: float) -> bool:
    """Whether NumPy should do a job on so many numbers, which would take it about so long."""
    global _budget
    # The order of a scheduler's tasks varies, and with it which would find the budget spent.
    if _budget <= 0 or numbers > _MOST_NUMBERS or nanoseconds > _LONGEST or is_one_of_many():
        return False
    _budget -= nanoseconds
    return True
