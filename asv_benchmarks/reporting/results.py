"""Read what has been measured: the rounds of the comparisons, and asv's single figures."""

import importlib
import json
import pkgutil
import sys
from pathlib import Path
from statistics import median
from typing import NamedTuple

import benchmarks
from benchmarks import records
from benchmarks.comparison import _Comparison
from benchmarks.records import Side, Sides

RESULTS = Path(__file__).parent.parent / ".asv" / "results"

Figures = dict[str, list[float]]  # by benchmark, one for each of its parameters


class Case(NamedTuple):
    """One work, with every library that took turns at it."""

    label: str
    section: str
    is_headline: bool
    sides: Sides


class Match(NamedTuple):
    """One of our calls beside the fastest peer of its case."""

    label: str
    case: Case
    ours: Side
    peer: str

    @property
    def theirs(self) -> Side:
        return self.case.sides[self.peer]

    @property
    def speed_ups(self) -> list[float]:
        return records.ratios(self.theirs, self.ours)

    @property
    def speed_up(self) -> float:
        return median(self.speed_ups)


def _comparisons() -> list[type[_Comparison]]:
    found = []
    for entry in pkgutil.walk_packages(benchmarks.__path__, "benchmarks."):
        for name, member in vars(importlib.import_module(entry.name)).items():
            is_comparison = isinstance(member, type) and issubclass(member, _Comparison)
            if is_comparison and not name.startswith("_"):
                found.append(member)
    return found


def is_complete() -> bool:
    return all(len(records.read(each)) == len(each.works) for each in _comparisons())


def read_cases() -> list[Case]:
    cases = []
    for comparison in _comparisons():
        record = records.read(comparison)
        if len(record) < len(comparison.works):
            print(f"Not measured: {comparison.__module__}.{comparison.__name__}", file=sys.stderr)
        for work, sides in record.items():
            label = f"{comparison.title}, {work}" if comparison.title else work
            cases.append(Case(label, comparison.section, comparison.is_headline(work), sides))
    return cases


def matches_of(cases: list[Case]) -> list[Match]:
    matches = []
    for case in cases:
        peers = records.peers_by_speed(case.sides)
        for library, side in case.sides.items():
            if peers and records.is_ours(library):
                variant = library.removeprefix("fastreg")
                matches.append(Match(case.label + variant, case, side, peers[0]))
    return matches


def _runs() -> list[dict]:
    """asv's files, one for each commit, the last written last."""
    paths = sorted(RESULTS.glob("*/*-*.json"), key=lambda path: path.stat().st_mtime)
    return [json.loads(path.read_text()) for path in paths]


def read_machine() -> dict[str, str]:
    return _runs()[-1]["params"]


def read_figures() -> Figures:
    """The latest result of each benchmark, at whichever commit it was run."""
    figures = {}
    for run in _runs():
        for name, row in run["results"].items():
            result = dict(zip(run["result_columns"], row, strict=False))["result"]
            if result is not None:
                figures[name] = result
    return figures
