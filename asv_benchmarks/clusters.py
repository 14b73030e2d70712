"""Print what clustered errors add to a fit with absorbed effects, as a Markdown table."""

import time

import numpy as np
from benchmarks.panels import FEATURES, worker_panel

import fastreg as fr

SETS = [["worker"], ["worker", "year"], ["worker", "firm", "year"]]
WAYS = [["worker"], ["firm"], ["worker", "firm"], ["worker", "year"], ["firm", "year"]]
ROUNDS = 11


def seconds(frame, sets, ways=None):
    X = frame[FEATURES + sets]
    by = None
    if ways is not None:
        by = ways if set(ways) <= set(sets) else frame[ways]
    start = time.perf_counter()
    fit = fr.fit(X, frame["y"], absorb=sets)
    if by is not None:
        fit = fit.robust(X, frame["y"], "cluster", by=by)
    _ = fit.stderr
    return time.perf_counter() - start


def cost(frame, sets, ways):
    seconds(frame, sets, ways)
    ratios = [seconds(frame, sets, ways) / seconds(frame, sets) for _ in range(ROUNDS)]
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
