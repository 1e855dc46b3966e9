"""Ways to run Flower apps on one machine: in this process, or on Ray."""

from flwr_fsm.experiment.engines.local import LocalGrid
from flwr_fsm.experiment.engines.simulation import ENGINES, run_app, simulate
from flwr_fsm.experiment.engines.switches import offline, quiet

__all__ = ["ENGINES", "LocalGrid", "offline", "quiet", "run_app", "simulate"]
