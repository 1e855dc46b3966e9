"""The one place that starts Ray and Flower's simulation engine."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

from flwr.app import ConfigRecord, Context, Message, MessageType, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from flwr_fsm.errors import QuorumError
from flwr_fsm.experiment.engines.local import App, error_reply
from flwr_fsm.experiment.engines.switches import offline, ray_home
from flwr_fsm.strategies.links import GridLink, wait_for_nodes

_T = TypeVar("_T")
_WHICH_PARTITION = f"{MessageType.QUERY}.flwr_fsm_partition"
_START_TIMEOUT = 300.0


def run_on_ray(main: Callable[[Grid, list[int]], _T], client_app: App, num_nodes: int) -> _T:
    """Do as `run_app`, on Ray, with one actor for each core."""
    results: list[_T] = []
    server_app = ServerApp()

    @server_app.main()
    def _(grid: Grid, context: Context) -> None:
        results.append(main(grid, _nodes_in_order(grid, num_nodes)))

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
            with patch.dict(os.environ, path | private):
                ray.init(
                    address=os.environ.get("RAY_ADDRESS", "local"),
                    include_dashboard=False,
                    logging_level="ERROR",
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
            if message.metadata.message_type == _WHICH_PARTITION:
                config = ConfigRecord({"partition-id": context.node_config["partition-id"]})
                return Message(RecordDict({"node": config}), reply_to=message)
            return app(message, context)
        except Exception as error:
            return error_reply(message, error)


@lru_cache(maxsize=1)
def _fetch(reference: Any) -> App:
    import ray

    app: App = ray.get(reference)
    return app


def _nodes_in_order(grid: Grid, num_nodes: int) -> list[int]:
    """Return the node ids by partition. Only the nodes know that, and their ids are random."""
    nodes = wait_for_nodes(GridLink(grid, _START_TIMEOUT), num_nodes, _START_TIMEOUT)
    messages = [Message(RecordDict(), node, _WHICH_PARTITION) for node in nodes]
    partitions = {}
    for reply in grid.send_and_receive(messages, timeout=_START_TIMEOUT):
        if reply.has_error():
            raise QuorumError(f"Ray could not load the clients: {reply.error.reason}")
        partitions[reply.content["node"]["partition-id"]] = reply.metadata.src_node_id
    if len(partitions) < num_nodes:
        raise QuorumError(f"Ray did not start {num_nodes} nodes in {_START_TIMEOUT:g} s")
    return [partitions[partition] for partition in range(num_nodes)]


_ray = ray_session
