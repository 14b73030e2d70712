"""Write the latest result of every benchmark into the README, docs/benchmarks.md and two charts."""

from pathlib import Path

from reporting import charts, results, tables
from reporting.results import Case, Match

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "benchmarks.md"
PICTURES = ROOT / "docs" / "pictures"
SPEED_SECTIONS = ["direct", "hard", "real", "many", "limited", "effects", "formulas", "other"]
SPECIAL_SECTIONS = ["start-up", "growth", "crossover"]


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
    figures = results.read_figures()
    sections = SPEED_SECTIONS + SPECIAL_SECTIONS
    for case in cases:
        if case.section not in sections:
            raise ValueError(f"The section of {case.label!r} must be one of {sections}.")

    matches = matches_in(sections, cases)
    (growth,) = cases_in("growth", cases)
    contents = {
        "machine": tables.machine(results.read_machine(), figures),
        "losses": tables.losses(matches),
        "start-up": tables.start_up(matches_in(["start-up"], cases)),
        "compiling": tables.compiling(figures),
        "floors": tables.floors(cases),
        "large": tables.large(growth, figures),
    }
    for section in SPEED_SECTIONS:
        contents[section] = tables.speeds(matches_in([section], cases))
    fill(PAGE, contents)

    headlines = [match for match in matches if match.case.is_headline]
    fill(ROOT / "README.md", {"headlines": tables.headlines(headlines)})

    charts.draw_speed_ups(matches, PICTURES / "speed.png")
    charts.draw_crossover(cases_in("crossover", cases), PICTURES / "crossover.png")


if __name__ == "__main__":
    main()
