"""Starting the command line, with an empty cache of compiled code and with a full one."""

import os
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from benchmarks.harness import Row, command_time, duration

PROGRAM = Path(sys.executable).with_name("flwr-fsm")


def compiled_files(cache):
    return {(path, path.stat().st_mtime_ns) for path in cache.rglob("*.nb[ci]")}


def run():
    seconds, bare = command_time(PROGRAM, "--help"), command_time(sys.executable, "-c", "")
    baseline = f"bare Python: {duration(bare)}"
    yield Row("`flwr-fsm --help`", duration(seconds), baseline, "", "< 0.5 s", seconds < 0.5)

    with tempfile.TemporaryDirectory() as folder:
        cache, command = Path(folder, "compiled"), (PROGRAM, "simulate", "--out")
        with patch.dict(os.environ, NUMBA_CACHE_DIR=str(cache)):
            first = command_time(*command, Path(folder, "first"), repeats=1)
            before = compiled_files(cache)
            second = command_time(*command, Path(folder, "second"), repeats=1)
            changed = compiled_files(cache) - before
    baseline = f"the first: {duration(first)}"
    yield Row(
        "`flwr-fsm simulate`, second run", duration(second), baseline, "", "< 15 s", second < 15
    )
    met = bool(before) and not changed
    yield Row("– files compiled", str(len(changed)), f"the first: {len(before)}", "", "0", met)
