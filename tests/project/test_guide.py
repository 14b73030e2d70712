"""The outputs that the manual shows are the ones that its examples print."""

import doctest
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(python|pycon)\n(.*?)^```", re.S | re.M)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if "```pycon" in page.read_text(encoding="utf-8")
]


def mismatches(page):
    """Run a page's blocks in order and in one namespace, and report each output that differs.

    ``python`` blocks run too, since a ``pycon`` block may use their names. The reverse is not
    allowed: test_project.py runs them alone.
    """
    text = page.read_text(encoding="utf-8")
    parser = doctest.DocTestParser()
    runner = doctest.DocTestRunner(optionflags=FLAGS, verbose=False)
    names = {}
    reports = []
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python":
            exec(code, names)
            continue
        line = text.count("\n", 0, block.start(2))
        session = parser.get_doctest(code, names, page.name, str(page), line)
        assert session.examples, f"The block at {page.name}:{line} has no >>> prompt"
        runner.run(session, out=reports.append, clear_globs=False)
        names = session.globs  # doctest works on a copy
    return "".join(reports)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_prints_what_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = mismatches(page)
    assert not report, report


@pytest.mark.one_route
def test_the_guide_is_checked():
    assert ROOT / "docs/guide.md" in PAGES


@pytest.mark.one_route
def test_a_wrong_output_is_reported_at_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\na = 1\n```\n```pycon\n>>> b = a + 1\n```\n```pycon\n>>> b\n3\n```\n"
    )
    report = " ".join(mismatches(page).split())
    assert "line 8" in report
    assert report.endswith("Expected: 3 Got: 2")
