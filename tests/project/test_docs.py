"""The manual's examples run, and print what it shows."""

import doctest
import importlib
import pkgutil
import re
import warnings
from pathlib import Path

import numpy as np
import pytest

import fastreg
from tests.problems import run_python

pytestmark = pytest.mark.numpy_route

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(python|pycon)\n(.*?)^```", re.S | re.M)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def mismatches(page):
    """Run a page's blocks in order and in one namespace, and report each output that differs.

    ``python`` blocks run too, since a ``pycon`` block may use their names.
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
def test_a_page_runs_and_prints_what_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if "```pycon" not in page.read_text(encoding="utf-8"):  # which would show its warnings
        warnings.simplefilter("ignore", fastreg.CollinearityWarning)
        warnings.simplefilter("ignore", fastreg.GridEdgeWarning)
    report = mismatches(page)
    assert not report, report


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([\w./-]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_guide_is_checked():
    guide = ROOT / "docs/guide.md"
    assert guide in PAGES and "pycon" in dict(BLOCK.findall(guide.read_text(encoding="utf-8")))


def test_a_wrong_output_is_reported_at_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\na = 1\n```\n```pycon\n>>> b = a + 1\n```\n```pycon\n>>> b\n3\n```\n"
    )
    report = " ".join(mismatches(page).split())
    assert "line 8" in report
    assert report.endswith("Expected: 3 Got: 2")


def test_the_example_runs():
    out = run_python(
        (ROOT / "docs/example.py").read_text(), PYTHONWARNINGS="error::UserWarning", PYTHONUTF8="1"
    )
    assert "gradient_descent, converged" in out


def test_the_docstrings_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [module.name for module in pkgutil.walk_packages(fastreg.__path__, "fastreg.")]
    results = [
        doctest.testmod(importlib.import_module(name), extraglobs={"fr": fastreg, "np": np})
        for name in names
    ]
    failed, attempted = np.sum([tuple(result) for result in results], axis=0)
    assert attempted and not failed
