"""The base of every benchmark in which fastreg and its peers take turns.

A shared machine's speed drifts, so only times that were taken moments apart can be compared.
"""

import math
import time
import warnings
from collections.abc import Callable
from statistics import median

import fastreg as fr

from . import records
from .common import relative_error
from .records import Record, Side, Sides

ROUNDS = 3
PAUSE = 0.12  # seconds for the last library's threads to stop spinning
SHORT_CALL = 0.1  # a call under so many seconds would feel cold caches and sleeping threads
TURN = 0.05  # a turn repeats its call for so many seconds

Call = Callable[[], object]


def seconds_of(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def take_turn(call: Call) -> float:
    """The median seconds of a call, once the machine is quiet."""
    time.sleep(PAUSE)
    first = seconds_of(call)
    if first >= SHORT_CALL:
        return first
    end = time.perf_counter() + TURN
    samples = [seconds_of(call)]
    while time.perf_counter() < end:
        samples.append(seconds_of(call))
    return median(samples)


class _Comparison:
    """A subclass names its works and libraries, and defines ``load`` and ``prepare``.

    Attributes
    ----------
    title : str
        What the report puts before each work.
    section : str
        The pair of markers in docs/benchmarks.md between which the rows go.
    works, libraries : list of str
        The cases, and who takes turns at each. Our own names begin with "fastreg".
    headlines : list of str
        The works that the README shows too, or their endings.
    """

    title = ""
    section = "other"
    works = []
    libraries = []
    headlines = []

    param_names = ["work"]
    timeout = 900

    def load(self, work: str) -> None:
        """Make the data that all libraries share, and the right answer as ``self.expected``."""
        raise NotImplementedError

    def prepare(self, library: str) -> Call | None:
        """The call to time, which returns the answer. None if the library sits this work out."""
        raise NotImplementedError

    def error(self, library: str, answer: object) -> float | None:
        return relative_error(answer, self.expected)

    def share_done(self, library: str) -> float:
        """The part of the work that a call does, for a peer too slow to be timed on all of it."""
        return 1.0

    def choose_route(self) -> None:
        fr.precompile()

    @classmethod
    def is_headline(cls, work: str) -> bool:
        return work.endswith(tuple(cls.headlines))

    def __init_subclass__(cls) -> None:
        def setup_cache(self) -> Record:
            return self._measure_all()

        # asv shares a cache among all classes whose setup_cache has the same place in the source.
        setup_cache.__module__ = cls.__module__
        setup_cache.__wrapped__ = cls
        cls.setup_cache = setup_cache
        cls.params = [cls.works]

    def _measure_all(self) -> Record:
        records.write(type(self), {})  # a run that fails must not leave the last one's figures
        warnings.simplefilter("ignore", fr.CollinearityWarning)
        self.choose_route()
        # A new instance for each work lets go of the last one's data.
        record = {work: type(self)()._measure(work) for work in self.works}
        records.write(type(self), record)
        return record

    def _measure(self, work: str) -> Sides:
        self.work = work
        self.load(work)
        calls = self._calls()
        sides = {}
        for library, call in calls.items():
            sides[library] = Side(rounds=[], error=self.error(library, call()))
        for _ in range(ROUNDS):
            for library, call in calls.items():
                sides[library].rounds.append(take_turn(call) / self.share_done(library))
        return sides

    def _calls(self) -> dict[str, Call]:
        calls = {}
        for library in self.libraries:
            try:
                call = self.prepare(library)
            except ModuleNotFoundError as missing:
                print(f"Skipping {library}: {missing}")
                continue
            if call is not None:
                calls[library] = call
        return calls

    def track_speed_up(self, record: Record, work: str) -> float:
        sides = record[work]
        peers = records.peers_by_speed(sides)
        if not peers:
            return math.nan
        return median(records.ratios(sides[peers[0]], sides[self.libraries[0]]))

    track_speed_up.unit = "times the fastest peer's speed"

    def track_seconds(self, record: Record, work: str) -> float:
        return record[work][self.libraries[0]].seconds

    track_seconds.unit = "seconds"
