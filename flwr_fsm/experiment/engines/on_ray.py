"""The one place that starts Ray and Flower's simulation engine."""

import logging
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from flwr_fsm.errors import InputError, MissingExtraError, QuorumError
from flwr_fsm.experiment.engines.local import App, error_reply
from flwr_fsm.experiment.engines.outbound import offline
from flwr_fsm.experiment.engines.partitions import WHICH_PARTITION, nodes_in_order, tell_partition
from flwr_fsm.experiment.engines.ray_internals import ray_home
from flwr_fsm.flower_internals import keeping_ray
from flwr_fsm.temporary import environment

_T = TypeVar("_T")
_HUSH = {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0", "FLWR_LOG_LEVEL": "ERROR"}
"""Turns off a tip from Ray, and the warning with which each of Flower's actors ends."""


def run_on_ray(main: Callable[[Grid, list[int]], _T], client_app: App, num_nodes: int) -> _T:
    """Do as `run_app`, on Ray, with one actor for each core."""
    results: list[_T] = []
    grids: list[Grid] = []
    server_app = ServerApp()

    @server_app.main()
    def _(grid: Grid, context: Context) -> None:
        grids.append(grid)
        results.append(main(grid, nodes_in_order(grid)))

    with ray_session() as ray, keeping_ray(ray):
        from flwr.simulation import run_simulation

        machines = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
        resources: Any = {"num_cpus": cores_per_actor(machines, num_nodes), "num_gpus": 0.0}
        try:
            # Flower pickles the ClientApp for every message, so it gets a reference in its place.
            # The app goes into shared memory once, and all actors read its arrays from there.
            run_simulation(
                server_app,
                _StoredApp(ray.put(client_app)),
                num_nodes,
                backend_config={"client_resources": resources},
            )
        finally:
            for grid in grids:  # If the engine has died, the server's thread must not wait on.
                vars(grid).update(get_node_ids=_stopped, pull_messages=_stopped)
    return results[0]


def cores_per_actor(machines: list[int], num_nodes: int) -> int:
    """Return the most cores that leave an actor for each node, or 1. No actor spans machines."""
    if not any(machines):
        raise InputError("the Ray cluster has no CPU to run a simulation on")
    sizes = range(1, max(machines) + 1)
    return max((n for n in sizes if sum(m // n for m in machines) >= num_nodes), default=1)


def import_ray() -> Any:
    """Return the `ray` module, which is not installed on the platforms that it has no wheel for."""
    try:
        import ray
    except ImportError as error:
        raise MissingExtraError(
            'this needs Ray: pip install "flwr[simulation]". Where Ray has no wheel, simulate '
            "with the local engine, and sweep with --workers 1"
        ) from error
    return ray


@contextmanager
def ray_session() -> Iterator[Any]:
    """Yield the `ray` module. Unless the user has, start a Ray that makes no outbound calls."""
    with offline(), tempfile.TemporaryDirectory(prefix="flwr-fsm-") as home:
        ray = import_ray()
        if ray.is_initialized():
            yield ray
            return
        path = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        private = ray_home(Path(home))
        usual = {name: os.environ[name] for name in private if name in os.environ}
        if os.environ["RAY_USAGE_STATS_ENABLED"] != "0":
            private = {}
        with environment({**_HUSH, **os.environ, **path, **private}):
            ray.init(
                address=os.environ.get("RAY_ADDRESS", "local"),
                include_dashboard=False,
                logging_level=logging.ERROR,
                runtime_env={"env_vars": usual},
            )
        try:
            yield ray
        finally:
            ray.shutdown()


def _stopped(*_: object) -> NoReturn:
    raise QuorumError("the simulation engine has stopped")


class _StoredApp(ClientApp):
    """Stands for an app in Ray's object store, which each actor fetches once."""

    def __init__(self, reference: Any) -> None:
        self._reference = reference

    def __call__(self, message: Message, context: Context) -> Message:
        try:
            app = _fetch(self._reference)
            if message.metadata.group_id == WHICH_PARTITION:
                return tell_partition(message, context)
            return app(message, context)
        except Exception as error:
            return error_reply(message, error)


@lru_cache(maxsize=1)
def _fetch(reference: Any) -> App:
    import ray

    app: App = ray.get(reference)
    return app
