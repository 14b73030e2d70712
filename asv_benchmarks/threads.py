"""Print how fastreg's speed grows with its threads, as a Markdown table. It needs many cores."""

from functools import partial
from statistics import median

import numpy as np
from benchmarks.common import problem
from benchmarks.comparison import take_turn
from benchmarks.panels import FEATURES, worker_panel

import fastreg as fr

THREADS = [1, 2, 4, 8, 16]
ROUNDS = 5


def absorbing(rows, moves, sets):
    frame = worker_panel(rows, moves)
    return partial(fr.fit, frame[FEATURES + sets], frame["y"], absorb=sets)


def works():
    yield "Direct fit, 10,000,000 × 10", partial(fr.fit, *problem(10_000_000, 10))
    yield "Direct fit, 200,000 × 200", partial(fr.fit, *problem(200_000, 200))
    X, y = problem(5_000_000, 5)
    yield "Groups, 100,000 × 50 × 5", partial(fr.fit_groups, X, y, np.arange(len(y)) // 50)
    yield "Rolling, 5,000,000 × 5, window 250", partial(fr.fit_rolling, X, y, 250)
    yield "Absorbing workers, 10,000,000 rows", absorbing(10_000_000, "random", ["worker"])
    sets = ["worker", "firm", "year"]
    yield "The same with firms and years", absorbing(10_000_000, "random", sets)
    yield "The same with rare moves", absorbing(10_000_000, "rare", sets)


def seconds(call, threads):
    fr.set_threads(threads)
    return take_turn(call)


def main():
    print("| Work | One thread | " + " | ".join(map(str, THREADS[1:])) + " |")
    print("|---" * (len(THREADS) + 1) + "|")
    for name, call in works():
        call()
        rounds = [[seconds(call, threads) for threads in THREADS] for _ in range(ROUNDS)]
        alone = median(times[0] for times in rounds)
        gains = np.median([[times[0] / each for each in times[1:]] for times in rounds], axis=0)
        cells = " | ".join(f"{gain:.1f}×" for gain in gains)
        print(f"| {name} | {alone * 1e3:,.0f} ms | {cells} |", flush=True)


if __name__ == "__main__":
    main()
