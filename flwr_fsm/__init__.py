"""Federated submodular maximization for Flower.

Names load on first use, so that a site imports only what its own data needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flwr_fsm.clients import HonestClient, SelectionMod
    from flwr_fsm.constraints import Budget, Matroid, Quotas
    from flwr_fsm.data.catalogue import load_catalogue
    from flwr_fsm.experiment.engines import simulate
    from flwr_fsm.experiment.select import select
    from flwr_fsm.objectives import FacilityLocation, Objective
    from flwr_fsm.strategies import FedCG, ProportionalGreedy, RobustFSM

_HOMES = {
    "Budget": "constraints",
    "FacilityLocation": "objectives",
    "FedCG": "strategies",
    "HonestClient": "clients",
    "Matroid": "constraints",
    "Objective": "objectives",
    "ProportionalGreedy": "strategies",
    "Quotas": "constraints",
    "RobustFSM": "strategies",
    "SelectionMod": "clients",
    "load_catalogue": "data.catalogue",
    "select": "experiment.select",
    "simulate": "experiment.engines",
}

__all__ = [
    "Budget",
    "FacilityLocation",
    "FedCG",
    "HonestClient",
    "Matroid",
    "Objective",
    "ProportionalGreedy",
    "Quotas",
    "RobustFSM",
    "SelectionMod",
    "load_catalogue",
    "select",
    "simulate",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
