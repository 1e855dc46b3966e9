"""Federated submodular maximization for Flower.

Names load on first use, so that a site imports only what its own data needs.
"""

from typing import TYPE_CHECKING

from flwr_fsm.lazy import on_first_use

if TYPE_CHECKING:
    from flwr_fsm.clients import HonestClient, SelectionMod
    from flwr_fsm.constraints import Budget, Matroid, Quotas
    from flwr_fsm.data.catalogue import load_catalogue
    from flwr_fsm.experiment.engines import simulate
    from flwr_fsm.objectives import FacilityLocation, Objective
    from flwr_fsm.roster import Roster, load_roster
    from flwr_fsm.selection.choice import make_strategy
    from flwr_fsm.selection.result import Selection
    from flwr_fsm.selection.select import select
    from flwr_fsm.strategies import Census, FedCG, FederatedGreedy, ProportionalGreedy, RobustFSM

_HOMES = {
    "Budget": "constraints",
    "Census": "strategies",
    "FacilityLocation": "objectives",
    "FedCG": "strategies",
    "FederatedGreedy": "strategies",
    "HonestClient": "clients",
    "Matroid": "constraints",
    "Objective": "objectives",
    "ProportionalGreedy": "strategies",
    "Quotas": "constraints",
    "RobustFSM": "strategies",
    "Roster": "roster",
    "Selection": "selection.result",
    "SelectionMod": "clients",
    "load_catalogue": "data.catalogue",
    "load_roster": "roster",
    "make_strategy": "selection.choice",
    "select": "selection.select",
    "simulate": "experiment.engines",
}

__all__ = [
    "Budget",
    "Census",
    "FacilityLocation",
    "FedCG",
    "FederatedGreedy",
    "HonestClient",
    "Matroid",
    "Objective",
    "ProportionalGreedy",
    "Quotas",
    "RobustFSM",
    "Roster",
    "Selection",
    "SelectionMod",
    "load_catalogue",
    "load_roster",
    "make_strategy",
    "select",
    "simulate",
]


__getattr__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
