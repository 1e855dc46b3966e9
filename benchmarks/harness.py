"""What the benchmarks share: how work is timed, and how a figure is reported.

A benchmark is a module of this folder whose `run()` yields `Row`s. Its docstring gives the heading
and the method in docs/performance.md. Each runs in a fresh process.
"""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

DATA_DIR, RIVALS = "BENCHMARK_DATA_DIR", "BENCHMARK_RIVALS"
"""The environment variables that carry the runner's options."""


class Row(NamedTuple):
    """One line of a table. `met` is None where there is no target."""

    what: str
    figure: str
    baseline: str = ""
    result: str = ""
    target: str = ""
    met: bool | None = None


class Skipped(Exception):
    """Something that the benchmark needs is missing. The message says what."""


def duration(seconds: float) -> str:
    """Return a time to three digits, in its natural unit."""
    if seconds >= 0.9995:
        return f"{seconds:.3g} s" if seconds < 999 else f"{seconds:,.0f} s"
    return f"{1e3 * seconds:.3g} ms"


def faster(what: str, ours: float, baseline: str, theirs: float, target: float = 0) -> Row:
    """Compare two times, of which ours should be at least `target` times the shorter."""
    ratio = theirs / ours
    goal = (f"≥ {target:g}×", bool(ratio >= target)) if target else ()
    result = f"{ratio:.1f}× faster" if ratio >= 1 else f"{1 / ratio:.1f}× slower"
    return Row(what, duration(ours), f"{baseline}: {duration(theirs)}", result, *goal)


def costs(what: str, ours: float, baseline: str, theirs: float, limit: float = 0) -> Row:
    """Compare two times, of which ours should be at most `limit` times the other."""
    ratio = ours / theirs
    goal = (f"≤ {limit:g}×", bool(ratio <= limit)) if limit else ()
    return Row(
        what, duration(ours), f"{baseline}: {duration(theirs)}", f"{ratio:.2f}× as long", *goal
    )


def best_times(
    *works: Callable[[], object], repeats: int = 3, clock: Callable[[], float] = time.process_time
) -> list[float]:
    """Run the works in turns, and return the shortest time of each.

    The default clock counts this process's CPU time. Pass `time.perf_counter` for work that waits,
    or that uses threads or other processes.
    """
    times = [float("inf")] * len(works)
    for _ in range(repeats):
        for place, work in enumerate(works):
            start = clock()
            work()
            times[place] = min(times[place], clock() - start)
    return times


def output_of(*command: object) -> str:
    """Run a command, which must succeed, and return its standard output."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    return done.stdout


def command_time(*command: object, repeats: int = 3) -> float:
    """Return the shortest wall-clock time of a command."""
    return best_times(lambda: output_of(*command), repeats=repeats, clock=time.perf_counter)[0]


def call_apart(function: Callable[..., Any], *args: Any, python: str = sys.executable) -> Any:
    """Call a function in a fresh interpreter, on one thread. Arguments and result go as JSON."""
    code = (
        f"import json, sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r}); "
        f"from {function.__module__} import {function.__name__} as function; "
        "print('\\n' + json.dumps(function(*json.loads(sys.argv[1]))))"
    )
    with threads(1), patch.dict(os.environ, NUMBA_NUM_THREADS="1"):
        return json.loads(output_of(python, "-c", code, json.dumps(args)).splitlines()[-1])


def rivals_python() -> str:
    """Return the interpreter that has submodlib and apricot, or skip the benchmark."""
    python = os.environ.get(RIVALS, sys.executable)
    if subprocess.run([python, "-c", "import apricot, submodlib"], capture_output=True).returncode:
        raise Skipped("it needs a --rivals interpreter with submodlib-py and apricot-select")
    return python


def peak_megabytes() -> float:
    """Return the most memory that this process has held, in units of 10⁶ bytes. Linux only."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024e-6


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Hold our kernels, BLAS and any process started meanwhile to `count` threads."""
    from threadpoolctl import threadpool_limits

    limits = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(count))
    with patch.dict(os.environ, limits), threadpool_limits(count):
        yield


def data_path(name: str) -> Path:
    """Return a file or folder under `--data-dir`, or skip the rest of the benchmark."""
    folder = os.environ.get(DATA_DIR)
    if not folder or not (Path(folder) / name).exists():
        raise Skipped(f"it needs a --data-dir that holds {name}")
    return Path(folder) / name
