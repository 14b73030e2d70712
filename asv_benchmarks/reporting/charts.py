"""The pictures of the report."""

from pathlib import Path

import matplotlib.pyplot as plt
from benchmarks.common import shape_of

from .results import Case, Match
from .tables import factor


def draw_speed_ups(matches: list[Match], path: Path) -> None:
    """A bar from 1 to each median speed-up, and a line over the range of its rounds."""
    figure, ax = plt.subplots(figsize=(11, 0.24 * len(matches) + 1), layout="constrained")
    for row, match in enumerate(matches):
        lowest = min(match.speed_ups)
        highest = max(match.speed_ups)
        ax.barh(row, match.speed_up - 1, left=1, color="C0" if match.speed_up >= 1 else "C3")
        ax.plot([lowest, highest], [row, row], color="black", linewidth=1)
        library, _, _ = match.peer.partition(",")  # the tables have room for the rest
        caption = f"{factor(match.speed_up)}× {library}"
        ax.text(max(highest, 1) * 1.05, row, caption, va="center", size=8)

    every_ratio = [ratio for match in matches for ratio in match.speed_ups]
    ax.set_yticks(range(len(matches)), [match.label for match in matches], size=9)
    ax.set_ylim(len(matches), -1)
    ax.set_xscale("log")
    ax.set_xlim(min(1, *every_ratio) / 1.5, max(every_ratio) * 8)
    ax.set_xlabel("speed-up over the fastest peer")
    figure.savefig(path, dpi=90)


def draw_crossover(cases: list[Case], path: Path) -> None:
    figure, ax = plt.subplots(figsize=(6.5, 4), layout="constrained")
    features = [shape_of(case.label)[1] for case in cases]
    for solver in cases[0].sides:
        seconds = [case.sides[solver].seconds for case in cases]
        ax.loglog(features, seconds, "o-", label=solver.removeprefix("fastreg, "))
    ax.set(xlabel="features", ylabel="seconds", title="20,000 rows, independent features, l2 = 1")
    ax.legend()
    figure.savefig(path, dpi=90)
