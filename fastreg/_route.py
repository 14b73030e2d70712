"""Choose, once a call, whether its work goes through NumPy or through the compiled kernels.

The kernels are several times faster, but take a while to load and, the first time, to compile.
So small calls stay in NumPy until a process has done enough of them to pay for that. The work is
estimated and never timed, so a script takes the same routes, and gives the same bits, on every run.

A call leaves NumPy midway only if it proves long: see `Route.in_numpy` and `Route.reconsider`.
"""

from ._threads import is_one_of_many

_MOST_NUMBERS = 1_250_000
_LONGEST = 1e9  # nanoseconds that one call may spend in NumPy
# Nanoseconds that the process may yet spend there, before new calls take the kernels. It lies
# between the time to load them and the time to compile them, so neither wait is for a small gain.
_budget = 2e9


def kernels_in_charge() -> bool:
    return _budget <= 0


def put_kernels_in_charge() -> None:
    global _budget
    _budget = 0.0


class Route:
    """The route of one call, which its `Source` and its options carry to every step."""

    def __init__(self, allowance: float) -> None:
        self._allowance = allowance  # of nanoseconds in NumPy

    def in_numpy(self, nanoseconds: float = 0.0) -> bool:
        """Whether NumPy takes a step of about so long, which later calls then have less of."""
        global _budget
        if nanoseconds >= self._allowance:
            self._allowance = 0.0
            return False
        self._allowance -= nanoseconds
        _budget -= nanoseconds
        return True

    def reconsider(self) -> None:
        """Move on to the kernels if a new call would. No estimate foresees a descent's length."""
        if _budget <= 0:
            self._allowance = 0.0


KERNELS = Route(0.0)


def is_small(numbers: int) -> bool:
    return numbers <= _MOST_NUMBERS


def prefers_lapack(rows: int, columns: int) -> bool:
    """Whether a fit leaves its small matrices to LAPACK, though the kernels read its rows.

    A large fit takes the kernels from its first call, so it should compile few of them, and its
    pass hides LAPACK's overhead. With more columns, LAPACK's threads would spin against ours.
    """
    return columns < 128 and not is_small(rows * columns)


def solves_by_lapack(rows: int, columns: int) -> bool:
    """Solving costs more than judging a sample: a short pass over wide rows would show it."""
    return prefers_lapack(rows, columns) and (columns <= 24 or rows * columns > 4_000_000)


def choose_route(numbers: int) -> Route:
    """The route of a call on so many numbers."""
    # The order of a scheduler's tasks varies, and with it which would find the budget spent.
    if _budget <= 0 or not is_small(numbers) or is_one_of_many():
        return KERNELS
    return Route(_LONGEST)
