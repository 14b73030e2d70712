"""The command line: ``python -m fastreg precompile``."""

import argparse
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context

from tqdm import tqdm

from ._api.precompile import JOBS, run_job_quietly
from ._threads import CORES


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m fastreg")
    commands = parser.add_subparsers(required=True, dest="command")
    commands.add_parser("precompile", help="compile every kernel into the cache, on all cores")
    parser.parse_args()
    with ProcessPoolExecutor(min(CORES, len(JOBS)), mp_context=get_context("spawn")) as pool:
        futures = [pool.submit(run_job_quietly, job) for job in JOBS]
        for future in tqdm(as_completed(futures), "Compiling", len(futures), unit="group"):
            future.result()


if __name__ == "__main__":
    main()
