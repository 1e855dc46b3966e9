"""Real Flower processes on loopback, for the end-to-end tests and the deployment benchmark."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from flwr_fsm.experiment.engines.outbound import OFFLINE
from flwr_fsm.experiment.engines.ray_internals import ray_home

ROOT = Path(__file__).parents[1]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def copy_apps(folder):
    """Return a copy of the repository's Flower App that uses the installed library."""
    for name in ("strategies", "clients"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    lines = (ROOT / "pyproject.toml").read_text().splitlines(keepends=True)
    kept = [line for line in lines if not line.startswith("fab-include")]
    (folder / "pyproject.toml").write_text("".join(kept))
    return folder


class Flower:
    """Runs Flower's commands with `folder` as their home, and ends all that they start."""

    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.env = {
            **os.environ,
            **OFFLINE,
            **ray_home(folder),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "PYTHONDONTWRITEBYTECODE": "",  # A SuperNode imports everything for every message.
            "FLWR_HOME": str(folder / "flwr"),
            "FLWR_FSM_CACHE": str(folder / "cache"),
            "FLWR_LOCAL_SUPERLINK_HTTP_API_PORT": str(self.port),
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        # `flwr run` detaches its SuperLink, so our processes are known by the home that we gave.
        ours = [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get("FLWR_HOME", "").startswith(f"{self.folder}/")
        ]
        for process in ours:
            with suppress(psutil.NoSuchProcess):
                ours += [child for child in process.children(recursive=True) if child not in ours]
        for process in ours:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(ours, timeout=2)

    def start_superlink(self):
        (self.folder / "flwr").mkdir()
        (self.folder / "flwr" / "config.toml").write_text(
            '[superlink]\ndefault = "here"\n'
            f'[superlink.here]\naddress = "127.0.0.1:{self.port}"\ninsecure = true\n'
        )
        self._start("superlink", "flower-superlink", "--insecure", "--port", self.port)
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.2)
        raise TimeoutError(self.log("superlink"))

    def start_supernode(self, name, node_config):
        self._start(
            name,
            *("flower-supernode", "--insecure", "--superlink", f"127.0.0.1:{self.port}"),
            *("--port", free_port(), "--node-config", _pairs(node_config)),
        )

    def run(self, app, run_config=None, timeout=400):
        """Return a run's status and its log. `flwr run` exits with 0 even if the run fails."""
        options = ["--run-config", _pairs(run_config)] if run_config else []
        log = self._flwr("run", app, "--stream", *options, timeout=timeout)
        deadline = time.monotonic() + 60
        while True:
            runs = json.loads(self._flwr("list", "--format", "json"))["runs"]
            status = max(runs, key=lambda run: run["pending-at"])["status"]
            if status.startswith("finished") or time.monotonic() > deadline:
                return status, log

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def _start(self, name, *command):
        home = self.folder / name
        env = self.env | {"FLWR_HOME": str(home), "FLWR_FSM_CACHE": str(home / "cache")}
        with (self.folder / f"{name}.log").open("w") as log:
            subprocess.Popen(
                list(map(str, command)), env=env, cwd=self.folder, stdout=log, stderr=log
            )

    def _flwr(self, *arguments, timeout=60):
        command = ["flwr", *map(str, arguments)]
        done = subprocess.run(
            command, env=self.env, cwd=self.folder, capture_output=True, text=True, timeout=timeout
        )
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stdout}{done.stderr}")
        return done.stdout


def _pairs(config):
    return " ".join(f"{key}={json.dumps(value, default=str)}" for key, value in config.items())
