"""Turns a benchmark's rows into its section of docs/performance.md."""

import re
import sys
import traceback
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import Row, Skipped

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
END = "<!-- end of figures -->"


class Outcome(NamedTuple):
    """A benchmark's section. Only a complete one may replace the figures in the docs."""

    text: str
    for_docs: str
    """The same without the targets."""
    complete: bool
    failed: bool


def measure(name: str) -> Outcome:
    """Run one benchmark, showing its rows on standard error as they come."""
    rows: list[Row] = []
    about, problem, crashed = name, "", False
    try:
        with redirect_stdout(sys.stderr):
            module = import_module(f"benchmarks.{name}")
            about = str(module.__doc__)
            for row in module.run():
                rows.append(row)
                print(" ", *_cells(row), sep=" | ", flush=True)
    except Skipped as reason:
        problem = f"\nSkipped: {reason}.\n"
    except Exception as error:  # the other benchmarks still run
        traceback.print_exc()
        problem, crashed = f"\nFailed: {error!r}\n", True
    missed = any(row.met is not None and not row.met for row in rows)
    text, for_docs = (section(name, about, rows, targets) for targets in (True, False))
    return Outcome(text + problem, for_docs, not problem, crashed or missed)


def section(name: str, about: str, rows: list[Row], targets: bool = False) -> str:
    """Return a heading and a method, both from the docstring `about`, and then a table."""
    title, _, method = about.partition("\n")
    cells = [["What", "Figure", "Baseline", "Result", "Target"], 5 * ["---"], *map(_cells, rows)]
    used = [n for n in range(4 + targets) if any(line[n] for line in cells[2:])]
    table = "\n".join(f"| {' | '.join(line[n] for n in used)} |" for line in cells)
    parts = f"### `{name}`: {title.rstrip('.')}", method.strip(), table
    return "\n\n".join(filter(None, parts)) + "\n"


def replace_section(page: str, name: str, text: str) -> str:
    """Return `page` with this benchmark's section replaced, or else added last."""
    old = re.search(rf"^### `{name}`.*?(?=^#|{END})", page, re.M | re.S)
    return page.replace(old[0], f"{text}\n") if old else page.replace(END, f"{text}\n{END}")


def _cells(row: Row) -> list[str]:
    verdict = "" if row.met is None else ": met" if row.met else ": **missed**"
    return [*row[:4], row.target + verdict]
