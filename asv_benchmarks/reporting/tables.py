"""The Markdown of the report."""

import math
from importlib import metadata
from statistics import median

from benchmarks import records
from benchmarks.first_calls import BARE, FIRST, NEXT, WARM
from benchmarks.records import FLOOR, Side
from benchmarks.start_up import KINDS_OF_CALL

from .results import Case, Figures, Match

PACKAGES = [
    "numpy",
    "numba",
    "scipy",
    "pandas",
    "polars",
    "scikit-learn",
    "scikit-learn-intelex",
    "statsmodels",
    "formulaic",
    "pyfixest",
    "polars-ds",
    "polars-ols",
    "duckdb",
    "dask",
]
LARGE_FIGURES = {  # each one's label, unit and format
    "track_fit_memory": ("Allocated by those two fits", 1e3, "{:.0f} kB"),
    "track_stream_speed": (
        "200,000,000 × 10 through an `Accumulator`: rate beside `fit`",
        1,
        "{:.0%}",
    ),
    "track_stream_memory": (
        "The same: the process's peak memory, two batches included",
        1e6,
        "{:.0f} MB",
    ),
    "track_memory_map_memory": (
        "Allocated to fit a memory map of 5,000,000 × 10",
        1e3,
        "{:.0f} kB",
    ),
}
SPEED_HEADER = ["Work", "fastreg", "Error", "Fastest peer", "Time", "Error", "Speed-up (range)"]


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _duration(seconds: float) -> str:
    rounded = float(f"{seconds:.3g}")  # first, or 999.7 ms would print as 1e+03 ms
    if rounded >= 1:
        return f"{rounded:.3g} s"
    if rounded >= 1e-3:
        return f"{rounded * 1e3:.3g} ms"
    return f"{rounded * 1e6:.3g} µs"


def _error(side: Side) -> str:
    if side.error is None:
        return ""
    return f"{side.error:.0e}" if side.error else "0"


def factor(ratio: float) -> str:
    if ratio >= 20:
        return f"{ratio:.0f}"
    if ratio >= 2:
        return f"{ratio:.1f}"
    return f"{ratio:.2f}" if ratio >= 0.1 else f"{ratio:.2g}"


def _with_range(ratios: list[float]) -> str:
    return f"{factor(median(ratios))}× ({factor(min(ratios))} to {factor(max(ratios))})"


def _speed_cells(match: Match) -> list[str]:
    return [
        match.label,
        _duration(match.ours.seconds),
        _error(match.ours),
        match.peer,
        _duration(match.theirs.seconds),
        _error(match.theirs),
        _with_range(match.speed_ups),
    ]


def _other_peers(case: Case) -> str:
    entries = []
    for peer in records.peers_by_speed(case.sides)[1:]:
        side = case.sides[peer]
        error = f" ({_error(side)})" if _error(side) else ""
        entries.append(f"{peer} {_duration(side.seconds)}{error}")
    return "; ".join(entries)


def headlines(matches: list[Match]) -> str:
    return _table(SPEED_HEADER, [_speed_cells(match) for match in matches])


def speeds(matches: list[Match]) -> str:
    rows = [[*_speed_cells(match), _other_peers(match.case)] for match in matches]
    return _table([*SPEED_HEADER, "Other peers (error)"], rows)


def _rows(table: str) -> list[list[str]]:
    return [line[2:-2].split(" | ") for line in table.splitlines()[2:]]


def updated(old: str, new: str) -> str:
    """The new table, and the old one's rows for the works that it lacks."""
    rows = {cells[0]: cells for cells in _rows(old) + _rows(new)}
    return _table(new.splitlines()[0][2:-2].split(" | "), list(rows.values()))


def slower(speed_tables: list[str]) -> str:
    lost = []
    for table in speed_tables:
        for work, _, _, peer, _, _, speed_up, _ in _rows(table):
            ratio = float(speed_up.partition("×")[0])
            if ratio < 1:
                lost.append((ratio, f"- {work}: {speed_up} the speed of {peer}"))
    return "\n".join(line for _, line in sorted(lost)) or "None in this run."


def floors(cases: list[Case]) -> str:
    rows = []
    for case in cases:
        if FLOOR in case.sides:
            ours = case.sides["fastreg"]
            read = case.sides[FLOOR]
            reads = _with_range(records.ratios(ours, read))
            rows.append([case.label, _duration(ours.seconds), _duration(read.seconds), reads])
    return _table(["Work", "fastreg", "One read", "fastreg over one read (range)"], rows)


def start_up(matches: list[Match]) -> str:
    rows = []
    for match in matches:
        share = _with_range(records.ratios(match.ours, match.theirs))
        times = [_duration(match.ours.seconds), _duration(match.theirs.seconds)]
        rows.append([match.label, *times, share])
    return _table(["Work", "fastreg", "scikit-learn", "Share of its time (range)"], rows)


def first_calls(cases: list[Case]) -> str:
    rows = []
    for case in cases:
        first, later, warm = (_duration(case.sides[side].seconds) for side in (FIRST, NEXT, WARM))
        multiple = _with_range(records.ratios(case.sides[NEXT], case.sides[BARE]))
        rows.append([case.label, first, later, multiple, warm])
    multiple = "Those over a bare normal equation (range)"
    return _table(["Work", "First call", "Calls 2 to 5", multiple, "Warm kernels"], rows)


def compiling(figures: Figures) -> str:
    labels = {
        "track_compile": list(KINDS_OF_CALL),
        "track_compile_readme_example": ["What the README's example uses"],
        "track_precompile": ["Everything, by `python -m fastreg precompile`"],
    }
    rows = [
        [label, _duration(seconds)]
        for name, own in labels.items()
        for label, seconds in zip(own, figures.get(f"start_up.{name}", []), strict=False)
        if seconds is not None and math.isfinite(seconds)
    ]
    return _table(["Compiling, from an empty cache", "Time"], rows)


def large(growth: list[Case], figures: Figures) -> str:
    rows = []
    for case in growth:
        tenfold = records.ratios(case.sides["fastreg"], case.sides["fastreg, a tenth of the rows"])
        rows.append([f"Time for {case.label} over a tenth of the rows", _with_range(tenfold)])
    for name, (label, unit, form) in LARGE_FIGURES.items():
        values = figures.get(f"large.{name}", [])[::-1]
        if values and None not in values:
            rows.append([label, " and ".join(form.format(value / unit) for value in values)])
    return _table(["Measure", "Result"], rows)


def machine(description: dict[str, str], figures: Figures) -> str:
    (flops,) = figures["peers.floors.track_dgemm"]
    installed = {
        package.name.lower().replace("_", "-"): package.version
        for package in metadata.distributions()
    }
    versions = ", ".join(f"{name} {installed[name]}" for name in PACKAGES if name in installed)
    hardware = f"{description['cpu']}, {description['num_cpu']} cores"
    return f"{hardware}, `dgemm` at {flops / 1e9:.0f} GFLOP/s. Versions: {versions}."
