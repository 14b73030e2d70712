"""Print what clustered errors add to a fit with absorbed effects, as a Markdown table."""

from functools import partial

import numpy as np
from benchmarks.comparison import take_turn
from benchmarks.panels import FEATURES, worker_panel

import fastreg as fr

SETS = [["worker"], ["worker", "year"], ["worker", "firm", "year"]]
WAYS = [["worker"], ["firm"], ["worker", "firm"], ["worker", "year"], ["firm", "year"]]
ROUNDS = 11


def errors(frame, sets, ways=None):
    fit = fr.fit(frame[FEATURES + sets], frame["y"], absorb=sets)
    if ways is not None:
        fit = fit.robust(frame, frame["y"], "cluster", by=ways)
    return fit.stderr


def cost(frame, sets, ways):
    plain = partial(errors, frame, sets)
    clustered = partial(errors, frame, sets, ways)
    clustered()  # this compiles what both need
    ratios = [take_turn(clustered) / take_turn(plain) for _ in range(ROUNDS)]
    low, middle, high = np.percentile(ratios, [25, 50, 75])
    return f"{middle:.1f}× ({low:.1f} to {high:.1f})"


def main():
    frame = worker_panel(1_000_000, "random")
    print("| Absorbed | " + " | ".join("By " + " and ".join(ways) for ways in WAYS) + " |")
    print("|---" * (len(WAYS) + 1) + "|")
    for sets in SETS:
        cells = " | ".join(cost(frame, sets, ways) for ways in WAYS)
        print(f"| {', '.join(sets).capitalize()} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
