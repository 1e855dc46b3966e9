"""Runs the benchmarks, and prints a Markdown table for each. Exits with 1 if a target is missed."""

import argparse
import multiprocessing
import os
import pkgutil
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.harness import DATA_DIR, RIVALS
from benchmarks.report import PAGE, measure, replace_section

FOLDER = Path(__file__).parent


def names() -> list[str]:
    """Return the modules that define `run`, without importing any."""
    modules = (module.name for module in pkgutil.iter_modules([str(FOLDER)]) if not module.ispkg)
    return [
        m
        for m in modules
        if re.search(r"^def run\(\)", (FOLDER / f"{m}.py").read_text("utf-8"), re.M)
    ]


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(names())}")
    parser.add_argument("--data-dir", default="", help="holds the real datasets")
    parser.add_argument(
        "--rivals",
        default=sys.executable,
        metavar="PYTHON",
        help="an interpreter that has submodlib-py and apricot-select",
    )
    parser.add_argument("--write", action="store_true", help=f"put the tables into {PAGE.name}")
    options = parser.parse_args()
    if unknown := set(options.names) - set(names()):
        parser.error(f"no benchmark is named {min(unknown)!r}; choose from {', '.join(names())}")
    os.environ.update({DATA_DIR: options.data_dir, RIVALS: options.rivals})

    failed = []
    for name in options.names or names():
        start = time.perf_counter()
        print(f"{name}:", file=sys.stderr, flush=True)
        with (
            tempfile.TemporaryDirectory() as scratch,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
        ):
            os.environ["XDG_DATA_HOME"] = scratch  # Keeps the sites out of the user's own ledger.
            outcome = process.submit(measure, name).result()
        print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
        print(outcome.text, flush=True)
        if options.write and outcome.complete:
            page = replace_section(PAGE.read_text("utf-8"), name, outcome.for_docs)
            PAGE.write_text(page, "utf-8")
        if outcome.failed:
            failed.append(name)
    if failed:
        print(f"failed, or missed a target: {', '.join(failed)}", file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
