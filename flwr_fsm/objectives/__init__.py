"""Set functions, and centralized optimizers for them."""

from flwr_fsm.objectives.base import Objective
from flwr_fsm.objectives.checker import Check, check_objective
from flwr_fsm.objectives.concave import FeatureBased, ProbabilisticCoverage, SaturatedCoverage
from flwr_fsm.objectives.coverage import Coverage
from flwr_fsm.objectives.facility import FacilityLocation
from flwr_fsm.objectives.function import SetFunction
from flwr_fsm.objectives.metric import METRICS, Metric
from flwr_fsm.objectives.optimizers import Solution, greedy, local_search
from flwr_fsm.objectives.scores import ItemScores
from flwr_fsm.objectives.weighted_sum import WeightedSum

__all__ = [
    "METRICS",
    "Check",
    "Coverage",
    "FacilityLocation",
    "FeatureBased",
    "ItemScores",
    "Metric",
    "Objective",
    "ProbabilisticCoverage",
    "SaturatedCoverage",
    "SetFunction",
    "Solution",
    "WeightedSum",
    "check_objective",
    "greedy",
    "local_search",
]
