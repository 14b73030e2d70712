"""Write the latest result of every benchmark into the README, docs/benchmarks.md and two charts.

A row of a speed table whose case has no result here stays as it is.
"""

from pathlib import Path

from reporting import charts, results, tables
from reporting.results import Case, Match

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
PAGE = ROOT / "docs" / "benchmarks.md"
PICTURES = ROOT / "docs" / "pictures"
SPEED_SECTIONS = ["direct", "hard", "real", "many", "limited", "effects", "formulas"]
SPEED_SECTIONS += ["targets", "text", "other"]
SPECIAL_SECTIONS = ["neighbours", "start-up", "growth", "crossover"]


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

    matches = matches_in([name for name in sections if name != "neighbours"], cases)
    headlines = [match for match in matches if match.case.is_headline]
    fresh = {
        section: tables.speeds(matches_in([section], cases))
        for section in [*SPEED_SECTIONS, "neighbours"]
    }
    fresh["start-up"] = tables.start_up(matches_in(["start-up"], cases))
    fresh["floors"] = tables.floors(cases)
    contents = {
        name: tables.updated(between_markers(PAGE, name), new) for name, new in fresh.items()
    }
    speeds = [contents[section] for section in SPEED_SECTIONS]
    contents["losses"] = tables.losses(speeds)
    fill(PAGE, contents)
    table = tables.updated(between_markers(README, "headlines"), tables.headlines(headlines))
    fill(README, {"headlines": table})
    if not results.is_complete():
        return

    figures = results.read_figures()
    (growth,) = cases_in("growth", cases)
    contents = {
        "machine": tables.machine(results.read_machine(), figures),
        "compiling": tables.compiling(figures),
        "large": tables.large(growth, figures),
    }
    fill(PAGE, contents)
    charts.draw_speed_ups(matches, PICTURES / "speed.png")
    charts.draw_crossover(cases_in("crossover", cases), PICTURES / "crossover.png")


if __name__ == "__main__":
    main()
