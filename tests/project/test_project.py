"""The examples in the docs, and the layering of the code."""

import ast
import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest

import fastreg
from tests.problems import run_python

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LAYERS = [
    "_types",
    "_errors",
    "_threads",
    "_route",
    "_double_double",
    "_frozen",
    "_data",
    "_display",
    "_source",
    "_terms",
    "_problem",
    "_moments",
    "_kernels",
    "_passes",
    "_losses",
    "_solvers",
    "_effects",
    "_iv",
    "_batches",
    "_search",
    "_many",
    "_model",
    "_io",
    "_results",
    "_api",
    "_estimators",
    "_plots",
]
STILL_MAKE_FITS = {"_solvers", "_effects", "_iv", "_batches", "_many"}


@pytest.mark.filterwarnings(
    "ignore::fastreg.CollinearityWarning", "ignore::fastreg.GridEdgeWarning"
)
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.S)), {})
    for target in re.findall(r"\]\(([\w./-]+)", text):
        assert (page.parent / target).exists()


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


@pytest.mark.parametrize("layer", [name for name in LAYERS if (ROOT / "fastreg" / name).is_dir()])
def test_imports_flow_one_way(layer):
    reached = set()
    for path in (ROOT / "fastreg" / layer).rglob("*.py"):
        depth = len(path.relative_to(ROOT / "fastreg").parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == depth:
                reached.add(node.module.split(".")[0])
    if layer in STILL_MAKE_FITS:
        reached.discard("_results")
    assert reached and reached <= set(LAYERS[: LAYERS.index(layer)])
