"""The server's side of a run: Flower strategies, each a thin class over a protocol."""

from collections.abc import Callable
from functools import partial

from flwr_fsm.strategies.base import SelectionStrategy
from flwr_fsm.strategies.catalogue_only import CatalogueOnly
from flwr_fsm.strategies.census import Census
from flwr_fsm.strategies.fedcg import FedCG
from flwr_fsm.strategies.federated_greedy import FederatedGreedy
from flwr_fsm.strategies.options import Options
from flwr_fsm.strategies.proportional import ProportionalGreedy
from flwr_fsm.strategies.result import Round, SelectionResult, Site
from flwr_fsm.strategies.robustfsm import RobustFSM
from flwr_fsm.strategies.standard import StandardStrategy, applicable

STRATEGIES: dict[str, Callable[..., SelectionStrategy]] = {
    "fedcg": FedCG,
    "fedcg-median": partial(FedCG, aggregator="median"),
    "fedcg-multi-krum": partial(FedCG, aggregator="multi-krum"),
    "fedcg-nnm": partial(FedCG, aggregator="nnm-median"),
    "robustfsm": RobustFSM,
    "robustfsm-sim": partial(RobustFSM, coreset="similar"),
    "robustfsm-div": partial(RobustFSM, coreset="diverse"),
    "proportional": ProportionalGreedy,
    "federated-greedy": FederatedGreedy,
    "census": Census,
}
"""Each takes `num_items`, `rank` and its class's options. The commands and tests use them all."""

BASELINES: dict[str, Callable[..., SelectionStrategy]] = {"catalogue-only": CatalogueOnly}
"""What the commands offer beside `STRATEGIES`, for comparison."""

__all__ = [
    "BASELINES",
    "STRATEGIES",
    "CatalogueOnly",
    "Census",
    "FedCG",
    "FederatedGreedy",
    "Options",
    "ProportionalGreedy",
    "RobustFSM",
    "Round",
    "SelectionResult",
    "SelectionStrategy",
    "Site",
    "StandardStrategy",
    "applicable",
]
