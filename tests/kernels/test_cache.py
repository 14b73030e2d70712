"""The disk cache runs only code that was compiled from this source, with these settings."""

import ast
import importlib.util
from pathlib import Path

import fastreg
from fastreg._kernels.cache import SHARED_SOURCES
from tests.problems import run_python

PACKAGE = Path(fastreg.__file__).parent
SMALL_KERNEL = """
import numpy as np
from fastreg._many.kernels.bounds import sum_fading
from fastreg._many.passes.arrangement import compiled
sum_fading = compiled(sum_fading)
sums = np.empty((2, 1))
sum_fading(np.arange(2), 1.0, np.array([0]), np.array([2]), np.empty((2, 2)), sums)
assert sums.ravel().tolist() == [1.5, 1.25]
print("loaded" if sum_fading.stats.cache_hits else "compiled")
"""


def test_other_settings_and_a_flipped_bit_compile_again(tmp_path):
    def run(**settings):
        return run_python(SMALL_KERNEL, NUMBA_CACHE_DIR=str(tmp_path), **settings)

    assert [run(NUMBA_OPT="0"), run(), run()] == ["compiled", "compiled", "loaded"]
    for file in tmp_path.rglob("*.nbc"):
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(content)
    assert [run(), run()] == ["compiled", "loaded"]


def test_kernels_import_only_source_that_the_cache_watches():
    watched = [PACKAGE / source for source in (*SHARED_SOURCES, "_types.py")]
    files = list(PACKAGE.glob("**/*kernels/**/*.py"))
    assert files
    for file in files:
        package = ".".join(file.relative_to(PACKAGE.parent).parts[:-1])
        for node in ast.walk(ast.parse(file.read_text())):
            if not (isinstance(node, ast.ImportFrom) and node.level):
                continue
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            place = PACKAGE.parent.joinpath(*module.split("."))
            for name in node.names:
                used = (place / name.name if place.is_dir() else place).with_suffix(".py")
                assert any(used.is_relative_to(root) for root in (*watched, file.parent)), file
