"""The package's public names, and the layering of its code."""

import ast
import pickle
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

import fastreg as fr


@pytest.mark.parametrize("name", [n for n in fr.__all__ if n.endswith(("Error", "Warning"))])
def test_exceptions_go_by_their_public_names(name):
    kind = getattr(fr, name)
    assert repr(kind) == f"<class 'fastreg.{name}'>"
    assert pickle.loads(pickle.dumps(kind)) is kind


ROOT = Path(__file__).parents[2]
LAYERS = [
    "_types",
    "_errors",
    "_threads",
    "_route",
    "_double_double",
    "_cholesky",
    "_frozen",
    "_data",
    "_display",
    "_source",
    "_terms",
    "_problem",
    "_moments",
    "_kernels",
    "_passes",
    "_solvers",
    "_effects",
    "_iv",
    "_losses",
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


def layers_imported_by(path):
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            for name in node.names:
                top, layer, *_ = f"{module}.{name.name}".split(".")
                if top == "fastreg" and layer != "__version__":
                    yield layer


def test_imports_flow_one_way():
    upward = []
    for path in (ROOT / "fastreg").rglob("*.py"):
        layer = path.relative_to(ROOT / "fastreg").parts[0].removesuffix(".py")
        if re.match("_[a-z]", layer):  # the public modules are above all the layers
            allowed = LAYERS[: LAYERS.index(layer) + 1]
            upward += [(path, other) for other in layers_imported_by(path) if other not in allowed]
    assert upward == []


def test_the_architecture_names_code_that_exists():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    paths = re.findall(r"`(_[\w/]+(?:\.py|/))`", page)
    assert paths and [path for path in paths if not (ROOT / "fastreg" / path).exists()] == []
    for name, path in re.findall(r"`(\w+)` in `(_[\w/]+\.py)`", page):
        source = (ROOT / "fastreg" / path).read_text(encoding="utf-8")
        assert re.search(rf"^(def |class )?{name}\b", source, re.M), (name, path)
