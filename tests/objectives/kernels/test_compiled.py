import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import flwr_fsm
from flwr_fsm.objectives.kernels.compiled import num_threads

SCRIPT = """
from flwr_fsm.objectives import FacilityLocation
from flwr_fsm.objectives.kernels import facility as kernels
print(FacilityLocation([[1, 3]]).value([1]), kernels.gather.stats.cache_misses.total())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="moves the cache through XDG_CACHE_HOME")
def test_a_read_only_install_compiles_once_and_needs_no_cache(tmp_path):
    package = tmp_path / "flwr_fsm"
    shutil.copytree(Path(flwr_fsm.__file__).parent, package, ignore=shutil.ignore_patterns("__py*"))
    blocker = package / "objectives" / "kernels" / "__pycache__"
    blocker.touch()  # unlike a permission, a file in the way also stops root

    def run(cache):
        env = {**os.environ, "XDG_CACHE_HOME": str(cache), "NUMBA_CACHE_DIR": ""}
        command = [sys.executable, "-c", SCRIPT]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).strip()

    assert [run(tmp_path / "cache"), run(tmp_path / "cache")] == ["3.0 1", "3.0 0"]
    assert run(blocker) == "3.0 1"


def test_a_worker_keeps_to_its_share_of_cores(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert num_threads() == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "100000")
    assert num_threads() <= os.cpu_count()
