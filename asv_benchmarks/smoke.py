"""Run every benchmark once at a small size, to show that none is broken. It keeps no figures.

asv itself would start a process for each of some hundreds of cases.
"""

import importlib
import inspect
import os
import pkgutil
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

os.environ["FASTREG_SMALL_BENCHMARKS"] = "1"

import benchmarks
from benchmarks import comparison, records

PREFIXES = ("time_", "track_")


def cases_of(benchmark):
    """asv takes a list of values for one parameter, or a list of such lists."""
    params = getattr(benchmark, "params", [])
    return product(*params) if not params or isinstance(params[0], list) else product(params)


def run_class(kind):
    cached = [kind().setup_cache()] if hasattr(kind, "setup_cache") else []
    for case in cases_of(kind):
        benchmark = kind()
        try:
            if hasattr(benchmark, "setup"):
                benchmark.setup(*cached, *case)
        except NotImplementedError as skip:
            if skip.__cause__:  # an import failed, and these classes need no peers
                raise
            continue
        for name in dir(kind):
            if name.startswith(PREFIXES):
                getattr(benchmark, name)(*cached, *case)


def run_module(module):
    for name, member in inspect.getmembers(module):
        if name.startswith("_") or getattr(member, "__module__", None) != module.__name__:
            continue
        if inspect.isclass(member) and any(each.startswith(PREFIXES) for each in dir(member)):
            run_class(member)
        elif name.startswith(PREFIXES):
            for case in cases_of(member):
                member(*case)


def main(wanted):
    """Run the modules with these names, such as peers.hard, or else all."""
    found = pkgutil.walk_packages(benchmarks.__path__, "benchmarks.")
    names = [f"benchmarks.{name}" for name in wanted] or [module.name for module in found]
    comparison.ROUNDS = 1
    comparison.PAUSE = comparison.SHORT_CALL = 0.0
    home = Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        records.FOLDER = Path(folder)
        os.chdir(folder)
        for name in names:
            start = time.perf_counter()
            run_module(importlib.import_module(name))
            print(f"{name}: {time.perf_counter() - start:.0f} s", flush=True)
        os.chdir(home)


if __name__ == "__main__":
    main(sys.argv[1:])
