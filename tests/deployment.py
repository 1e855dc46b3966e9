"""Real Flower processes on loopback, for the end-to-end tests and the deployment benchmark."""

import json
import os
import random
import shlex
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from flwr_fsm.experiment.engines.outbound import OFFLINE
from flwr_fsm.experiment.engines.ray_internals import ray_home

ROOT = Path(__file__).parents[1]


def free_port(count=1):
    """Return the first of `count` free ports, below those that outgoing connections take."""
    while True:
        first = random.SystemRandom().randrange(15_000, 30_000)
        with suppress(OSError), ExitStack() as stack:
            for port in range(first, first + count):
                stack.enter_context(socket.create_server(("127.0.0.1", port)))
            return first


def printed_commands(script, program):
    """Return the commands of a script from `flwr-fsm new` that hold the word `program`."""
    lines = script.replace("\\\n", "").splitlines()
    return [line for line in lines if program in line and not line.startswith("#")]


class Flower:
    """Runs Flower's commands with `folder` as their home, and ends all that they start."""

    def __init__(self, folder):
        self.folder = folder
        self.port = free_port(8)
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
        self.start("superlink", f"flower-superlink --insecure --port {self.port}")
        self.wait_for_superlink()

    def wait_for_superlink(self):
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.2)
        raise TimeoutError(self.log("superlink"))

    def start_supernode(self, name, node_config):
        link, config = f"--superlink 127.0.0.1:{self.port}", shlex.quote(as_config(node_config))
        self.start(
            name, f"flower-supernode --insecure {link} --port {free_port()} --node-config {config}"
        )

    def run(self, app, run_config=None, timeout=400):
        """Return a run's status and its log. `flwr run` exits with 0 even if the run fails."""
        options = ["--run-config", as_config(run_config)] if run_config else []
        log = self.shell(
            shlex.join(["flwr", "run", str(app), "--stream", *options]), timeout=timeout
        )
        deadline = time.monotonic() + 60
        while True:
            runs = json.loads(self.shell("flwr list --format json"))["runs"]
            status = max(runs, key=lambda run: run["pending-at"])["status"]
            if status.startswith("finished") or time.monotonic() > deadline:
                return status, log

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def start(self, name, command, cwd=None):
        """Leave a command running, as the party `name`."""
        with (self.folder / f"{name}.log").open("w") as log:
            options = {"env": self._env(name), "cwd": cwd or self.folder}
            subprocess.Popen(command, shell=True, stdout=log, stderr=log, **options)

    def shell(self, command, cwd=None, name=None, timeout=400):
        """Return the output of a command that must succeed."""
        options = {"env": self._env(name), "cwd": cwd or self.folder, "timeout": timeout}
        done = subprocess.run(command, shell=True, capture_output=True, text=True, **options)
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def _env(self, name):
        home = self.folder / f"{name}-home"
        own = {"FLWR_HOME": str(home), "FLWR_FSM_CACHE": str(home / "cache")}
        return self.env | own if name else self.env


def as_config(config):
    return " ".join(f"{key}={json.dumps(value, default=str)}" for key, value in config.items())
