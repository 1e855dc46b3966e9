"""The one place that starts Ray and Flower's simulation engine."""

import logging
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from flwr_fsm.experiment.engines.local import App, error_reply
from flwr_fsm.experiment.engines.outbound import offline
from flwr_fsm.experiment.engines.partitions import WHICH_PARTITION, nodes_in_order, tell_partition
from flwr_fsm.experiment.engines.ray_internals import ray_home
from flwr_fsm.temporary import environment

_T = TypeVar("_T")
_HUSH = {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0", "FLWR_LOG_LEVEL": "ERROR"}
"""Turns off a tip from Ray, and the warning with which each of Flower's actors ends."""


def run_on_ray(main: Callable[[Grid, list[int]], _T], client_app: App, num_nodes: int) -> _T:
    """Do as `run_app`, on Ray, with one actor for each core."""
    results: list[_T] = []
    server_app = ServerApp()

    @server_app.main()
    def _(grid: Grid, context: Context) -> None:
        results.append(main(grid, nodes_in_order(grid)))

    with ray_session() as ray:
        from flwr.simulation import run_simulation

        # Flower pickles the ClientApp for every message, so it gets a reference in its place.
        # The app goes into shared memory once, and all actors read its arrays from there.
        actors = min(num_nodes, cores := max(1, int(ray.cluster_resources()["CPU"])))
        resources: Any = {"num_cpus": cores // actors, "num_gpus": 0.0}
        run_simulation(
            server_app,
            _StoredApp(ray.put(client_app)),
            num_nodes,
            backend_config={"client_resources": resources},
        )
    return results[0]


@contextmanager
def ray_session() -> Iterator[Any]:
    """Yield the `ray` module, with a local Ray running that makes no outbound calls."""
    with offline(), tempfile.TemporaryDirectory(prefix="flwr-fsm-") as home:
        import ray

        if not ray.is_initialized():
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
