"""Ways to run Flower apps on one machine: in this process, or on Ray."""

from flwr_fsm.experiment.engines.local import LocalGrid
from flwr_fsm.experiment.engines.logs import quiet
from flwr_fsm.experiment.engines.on_ray import import_ray, ray_session
from flwr_fsm.experiment.engines.outbound import offline
from flwr_fsm.experiment.engines.partitions import nodes_in_order, tell_partition
from flwr_fsm.experiment.engines.simulation import ENGINES, run_app, simulate

__all__ = [
    "ENGINES",
    "LocalGrid",
    "import_ray",
    "nodes_in_order",
    "offline",
    "quiet",
    "ray_session",
    "run_app",
    "simulate",
    "tell_partition",
]
