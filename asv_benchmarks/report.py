"""Write asv's latest peer results into the README, docs/benchmarks.md and two charts."""

import itertools
import json
import math
import re
from ast import literal_eval
from collections import defaultdict
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"
TITLES = {
    "Direct": "Direct fit", "Hard": "1,000,000 × 20", "StandardErrors": "With standard errors",
    "Cubic": "Cubic fit", "RidgeSearch": "Ridge search", "Sweep": "One sweep", "Descent": "Descent",
    "ManyFeatures": "Ridge", "Groups": "Groups", "Stacked": "Stacked", "Rolling": "Rolling",
    "Dask": "Dask", "Predict": "Predict", "Scaling": "Scaler", "FirstCall": "New process",
}  # fmt: skip
HEADLINES = ("1000000 × 10", "200000 × 200", "40000 × 50 × 5, sorted", "1000000 × 5, window 250")
PACKAGES = """numpy numba scipy scikit-learn scikit-learn-intelex statsmodels polars-ds polars-ols
    duckdb dask"""


class Timing(NamedTuple):
    seconds: float
    spread: float  # half the interquartile range, over the median
    error: float | None

    def __str__(self):
        unit, size = next(
            pair
            for pair in (("s", 1), ("ms", 1e-3), ("µs", 1e-6))
            if self.seconds >= pair[1] or pair[0] == "µs"
        )
        return f"{self.seconds / size:.3g} {unit}"

    def cells(self):
        return [f"{self} ±{self.spread:.0%}", "" if self.error is None else f"{self.error:.0e}"]


def read_results():
    """The machine, each case's timings by library, and the other figures by name."""
    files = [json.loads(path.read_text()) for path in HERE.glob(".asv/results/*/*-*.json")]
    run = max(
        (f for f in files if "peers.direct.Direct.time_call" in f["results"]),
        key=lambda f: f["date"],
    )
    rows = {
        name: dict(zip(run["result_columns"], row, strict=False))
        for name, row in run["results"].items()
    }
    cases = defaultdict(dict)
    for name, row in rows.items():
        if name.endswith(".time_call") and not name.startswith("grid"):
            errors = rows.get(name.replace("time_call", "track_error"), {}).get("result")
            for i, (work, library) in enumerate(itertools.product(*row["params"])):
                if (seconds := row["result"][i]) and not math.isnan(seconds):
                    spread = (row["stats_q_75"][i] - row["stats_q_25"][i]) / 2 / seconds
                    case = cases[name.split(".")[-2], literal_eval(work)]
                    case[literal_eval(library)] = Timing(seconds, spread, errors and errors[i])
    return (
        run["params"],
        cases,
        {name.split(".", 1)[1]: row["result"] for name, row in rows.items()},
    )


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def with_commas(work):
    return re.sub(r"\d{4,}", lambda digits: f"{int(digits[0]):,}", work)


def comparisons(cases):
    """Each case's label, our timing, the peer's name and its timing."""
    for kind, title in TITLES.items():
        for (own_kind, work), timings in cases.items():
            if own_kind != kind:
                continue
            peers = [name for name in timings if not name.startswith(("fastreg", "one read"))]
            peers.sort(key=lambda name: timings[name].seconds)
            variants = [v for v in ("", ", conjugate", ", empty cache") if "fastreg" + v in timings]
            for variant, peer in itertools.product(
                variants, peers if kind in ("Descent", "Predict", "Groups") else peers[:1]
            ):
                label = f"{title}, {with_commas(work)}{variant}"
                yield (
                    label,
                    timings["fastreg" + variant],
                    peer,
                    timings[peer],
                    kind,
                    work,
                    peer == peers[0],
                )


def ratio(ours, theirs):
    value = theirs.seconds / ours.seconds
    return f"{value:.{0 if value >= 20 else 1 if value >= 2 else 2}f}×"


def peer_table(rows):
    header = ["Work", "fastreg", "Error", "Peer", "Time", "Error", "Speed-up"]
    return table(
        header,
        [
            [label, *ours.cells(), peer, *theirs.cells(), ratio(ours, theirs)]
            for label, ours, peer, theirs, *_ in rows
        ],
    )


def floor_table(cases, kind, flops_a_second):
    chosen = {work: timings for (own_kind, work), timings in cases.items() if own_kind == kind}
    libraries, rows = list(next(iter(chosen.values()))), []
    for work, timings in chosen.items():
        m, n = map(int, work.split(" × "))
        floor = max(timings["one read"].seconds, m * (n + 2) ** 2 / flops_a_second)
        cells = [str(timings.get(library, "")) for library in libraries]
        rows.append([with_commas(work), *cells, f"{timings['fastreg'].seconds / floor:.2f}"])
    return table(["Shape", *libraries, "fastreg over the floor"], rows)


def large_table(figures):
    times, sizes = figures["Growth.time_fit"], figures["Growth.track_memory"]
    (speed,), (peak,) = figures["track_billion_rows_speed"], figures["track_billion_rows_memory"]
    (mapped,) = figures["track_memory_map_memory"]
    return table(["Measure", "Result"], [
        ["Time for 10,000,000 × 20 over 1,000,000 × 20", f"{times[1] / times[0]:.1f}×"],
        ["Allocated by those two fits", f"{sizes[1] / 1e3:.0f} kB and {sizes[0] / 1e3:.0f} kB"],
        ["1,000,000,000 × 10 through an `Accumulator`: rate beside `fit`", f"{speed:.0%}"],
        ["The same: the process's peak memory, two batches included", f"{peak / 1e6:.0f} MB"],
        ["Allocated to fit a memory map of 10,000,000 × 10", f"{mapped / 1e3:.0f} kB"],
    ])  # fmt: skip


def draw(rows, cases):
    rows = [row for row in rows if row[-1]][::-1]
    values = [theirs.seconds / ours.seconds for _, ours, _, theirs, *_ in rows]
    figure, ax = plt.subplots(figsize=(10, 0.24 * len(rows) + 1), layout="constrained")
    colours = ["C0" if value >= 1 else "C3" for value in values]
    bars = ax.barh([row[0] for row in rows], [v - 1 for v in values], left=1, color=colours)
    for bar, (_, ours, peer, theirs, *_), value in zip(bars, rows, values, strict=True):
        ax.text(
            max(value, 1) * 1.05,
            bar.get_center()[1],
            f"{ratio(ours, theirs)} {peer}",
            va="center",
            size=8,
        )
    limits = min(1, *values) / 1.5, max(values) * 8
    ax.set(xscale="log", xlim=limits, xlabel="speed-up over the fastest peer")
    ax.margins(y=0.01)
    figure.savefig(DOCS / "pictures/speed.png", dpi=90)

    figure, ax = plt.subplots(figsize=(6.5, 4), layout="constrained")
    crossover = {n: timings for (kind, n), timings in cases.items() if kind == "Crossover"}
    for solver in next(iter(crossover.values())):
        ax.loglog(
            list(crossover), [t[solver].seconds for t in crossover.values()], "o-", label=solver
        )
    ax.set(xlabel="features", ylabel="seconds", title="20,000 rows, independent features, l2 = 1")
    ax.legend()
    figure.savefig(DOCS / "pictures/crossover.png", dpi=90)


def fill(path, **sections):
    text = path.read_text(encoding="utf-8")
    for name, content in sections.items():
        before, _, after = text.split(marker := f"<!-- {name} -->")
        text = f"{before}{marker}\n{content}\n{marker}{after}"
    path.write_text(text, encoding="utf-8")


def main():
    machine, cases, figures = read_results()
    rows, dgemm = list(comparisons(cases)), figures["floors.track_dgemm"][0]
    installed = {
        package.name.lower().replace("_", "-"): package.version
        for package in metadata.distributions()
    }
    versions = ", ".join(
        f"{name} {installed[name]}" for name in PACKAGES.split() if name in installed
    )
    lost = [row for row in rows if row[1].seconds > row[3].seconds]
    fill(
        DOCS / "benchmarks.md",
        machine=f"{machine['cpu']}, {machine['num_cpu']} cores, "
        f"`dgemm` at {dgemm / 1e9:.0f} GFLOP/s. Versions: {versions}.",
        peers=peer_table(rows),
        losses="\n".join(
            f"- {label}: {ratio(ours, theirs)} {peer}" for label, ours, peer, theirs, *_ in lost
        ),
        direct=floor_table(cases, "Direct", dgemm),
        sweep=floor_table(cases, "Sweep", math.inf),
        large=large_table(figures),
    )
    headlines = [row for row in rows if row[-1] and row[-2] in HEADLINES]
    fill(HERE.parent / "README.md", headlines=peer_table(headlines))
    draw(rows, cases)


if __name__ == "__main__":
    main()
