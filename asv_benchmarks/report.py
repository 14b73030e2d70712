"""Write the latest result of every benchmark into the README, docs/benchmarks.md and two charts.

A row whose case has no result here stays as it is.
"""

from pathlib import Path

from reporting import charts, results, tables
from reporting.results import Case, Match

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
PAGE = ROOT / "docs" / "benchmarks.md"
PICTURES = ROOT / "docs" / "pictures"
SPEED_SECTIONS = ["direct", "hard", "real", "many", "limited", "effects", "formulas"]
SPEED_SECTIONS += ["losses", "targets", "text", "other"]
SPECIAL_SECTIONS = ["neighbours", "start-up", "growth", "crossover", "first-calls"]
UNCHARTED = ["neighbours", "first-calls"]


def between_markers(path: Path, name: str) -> str:
    return path.read_text(encoding="utf-8").split(f"<!-- {name} -->")[1].strip()


def fill(path: Path, contents: dict[str, str]) -> None:
    """Replace what stands between each pair of markers."""
    text = path.read_text(encoding="utf-8")
    for name, content in contents.items():
        marker = f"<!-- {name} -->"
        before, _, after = text.split(marker)
        text = f"{before}{marker}\n{content}\n{marker}{after}"
    path.write_text(text, encoding="utf-8")


def update(path: Path, fresh: dict[str, str]) -> None:
    """Put the rows of some tables in the place of their old ones."""
    fill(
        path,
        {name: tables.updated(between_markers(path, name), new) for name, new in fresh.items()},
    )


def cases_in(section: str, cases: list[Case]) -> list[Case]:
    return [case for case in cases if case.section == section]


def matches_in(sections: list[str], cases: list[Case]) -> list[Match]:
    ordered = [case for section in sections for case in cases_in(section, cases)]
    return results.matches_of(ordered)


def main() -> None:
    cases = results.read_cases()
    sections = SPEED_SECTIONS + SPECIAL_SECTIONS
    for case in cases:
        if case.section not in sections:
            raise ValueError(f"The section of {case.label!r} must be one of {sections}.")

    figures = results.read_figures()
    matches = matches_in([name for name in sections if name not in UNCHARTED], cases)
    first_calls = cases_in("first-calls", cases)
    fresh = {
        section: tables.speeds(matches_in([section], cases))
        for section in [*SPEED_SECTIONS, "neighbours"]
    }
    fresh["first-calls"] = tables.first_calls(first_calls)
    fresh["start-up"] = tables.start_up(matches_in(["start-up"], cases))
    fresh["compiling"] = tables.compiling(figures)
    fresh["floors"] = tables.floors(cases)
    fresh["large"] = tables.large(cases_in("growth", cases), figures)
    update(PAGE, fresh)
    speeds = [between_markers(PAGE, section) for section in SPEED_SECTIONS]
    fill(PAGE, {"slower": tables.slower(speeds)})
    if "peers.floors.track_dgemm" in figures:
        fill(PAGE, {"machine": tables.machine(results.read_machine(), figures)})

    headlines = tables.headlines([match for match in matches if match.case.is_headline])
    first = tables.first_calls([case for case in first_calls if case.is_headline])
    update(README, {"headlines": headlines, "first-calls": first})
    if results.is_complete():
        charts.draw_speed_ups(matches, PICTURES / "speed.png")
        charts.draw_crossover(cases_in("crossover", cases), PICTURES / "crossover.png")


if __name__ == "__main__":
    main()
