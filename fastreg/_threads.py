"""Run blocks of rows on a small thread pool, with the same result on any number of threads.

Numba's own threading layers kill forked children or abort when two threads call at once.
"""

import math
import operator
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import TypeVar

Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_DEFAULT = max(1, int(os.environ.get("NUMBA_NUM_THREADS") or CORES))
_count = _DEFAULT
ONE_BLOCK = 4e5  # nanoseconds of work that is not worth waking a thread for
_local = threading.local()


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(max(1, _count - 1), thread_name_prefix="fastreg")


_pool: ThreadPoolExecutor
_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)


def set_threads(n: int | None) -> int:
    """Set how many threads the compiled kernels use. Results do not depend on it.

    Parameters
    ----------
    n : int or None
        The count. ``None`` restores the default, which is ``NUMBA_NUM_THREADS`` if that is set
        and otherwise the number of cores that the process may use.

    Returns
    -------
    int
        The previous count.

    Examples
    --------
    >>> previous = fr.set_threads(1)
    >>> fr.set_threads(previous)
    1
    """
    global _count
    if n is not None and (isinstance(n, bool) or operator.index(n) < 1):
        raise ValueError(f"n must be a thread count of at least 1, or None; got {n!r}.")
    previous = _count
    _count = _DEFAULT if n is None else int(n)
    _new_pool()
    return previous


def is_one_of_many() -> bool:
    return getattr(_local, "alone", False)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep the work on this thread, for a caller that is itself one of many."""
    previous = is_one_of_many()
    _local.alone = True
    try:
        yield
    finally:
        _local.alone = previous


def split(rows: int, nanoseconds_per_row: float, multiple: int = 128) -> list[int]:
    """The edges of blocks of rows. They depend on the work alone, never on the threads."""
    total = rows * nanoseconds_per_row
    if total < ONE_BLOCK:
        return [0, rows]
    # Longer blocks dispatch less often; shorter ones balance better and answer Ctrl-C sooner.
    duration = min(math.sqrt(total * 1.5e5), 2e7)
    size = math.ceil(rows / (2 * math.ceil(total / duration / 2)) / multiple) * multiple
    return [*range(0, rows, size), rows]


def _keep_first(total: Result, part: Result) -> Result:
    return total


def run_blocks(
    task: Callable[[int, int], Result],
    edges: Sequence[int],
    fold: Callable[[Result, Result], Result] = _keep_first,
) -> Result:
    """Call ``task(start, stop)`` for each block, and fold the results in the blocks' order."""
    if len(edges) == 2:
        return task(edges[0], edges[1])
    waiting = list(enumerate(pairwise(edges)))[::-1]
    lock = threading.Lock()
    ready: dict[int, Result] = {}
    failures: dict[int, Exception] = {}
    total: list[Result] = []  # empty until the first block is done
    folded = 0

    def fold_what_is_ready() -> None:
        nonlocal folded
        while folded in ready:
            part = ready.pop(folded)
            total[:] = [fold(total[0], part) if total else part]
            folded += 1

    def work() -> None:
        while True:
            try:
                index, block = waiting.pop()
            except IndexError:
                return
            try:
                ready[index] = task(*block)
            except Exception as error:
                failures[index] = error
                waiting.clear()
            with lock:
                fold_what_is_ready()

    threads = 1 if is_one_of_many() else min(_count, len(waiting))
    helpers: list[Future[None]] = []
    try:
        with suppress(RuntimeError):  # the pool refuses work while Python exits
            for _ in range(threads - 1):
                helpers.append(_pool.submit(work))
        work()
    finally:
        waiting.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    if failures:
        raise failures[min(failures)]
    return total[0]
