"""The rounds of each comparison, kept beside asv's results, which hold one number a case.

There is one file a class, so running one class again leaves the others' rounds as they were.
"""

import json
from pathlib import Path
from statistics import median
from typing import NamedTuple

FOLDER = Path(__file__).parent.parent / ".asv" / "rounds"
FLOOR = "one read"  # takes its turns like a library, but is nobody's peer


class Side(NamedTuple):
    """One library's part in one case."""

    rounds: list[float]  # the seconds of a call, in each round
    error: float | None

    @property
    def seconds(self) -> float:
        return median(self.rounds)


Sides = dict[str, Side]  # by library
Record = dict[str, Sides]  # by work


def is_ours(library: str) -> bool:
    return library.startswith("fastreg")


def peers_by_speed(sides: Sides) -> list[str]:
    peers = [library for library in sides if not is_ours(library) and library != FLOOR]
    return sorted(peers, key=lambda library: sides[library].seconds)


def ratios(above: Side, below: Side) -> list[float]:
    """One side's time over the other's, round by round."""
    return [top / bottom for top, bottom in zip(above.rounds, below.rounds, strict=True)]


def _path_of(comparison: type) -> Path:
    return FOLDER / f"{comparison.__module__}.{comparison.__name__}.json"


def write(comparison: type, record: Record) -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    _path_of(comparison).write_text(json.dumps(record))


def read(comparison: type) -> Record:
    path = _path_of(comparison)
    if not path.exists():
        return {}
    return {
        work: {library: Side(*fields) for library, fields in sides.items()}
        for work, sides in json.loads(path.read_text()).items()
    }
