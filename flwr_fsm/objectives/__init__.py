"""Set functions, and centralized optimizers for them."""

from flwr_fsm.objectives.base import Objective
from flwr_fsm.objectives.facility import FacilityLocation
from flwr_fsm.objectives.metric import METRICS, Metric
from flwr_fsm.objectives.optimizers import Solution, greedy
from flwr_fsm.objectives.weighted_sum import WeightedSum

__all__ = [
    "METRICS",
    "FacilityLocation",
    "Metric",
    "Objective",
    "Solution",
    "WeightedSum",
    "greedy",
]
