"""What a selection must obey, and how scores or fractions become one that does."""

from flwr_fsm.constraints.base import Constraint
from flwr_fsm.constraints.budget import Budget
from flwr_fsm.constraints.feasible import Constraints, FeasibleSets
from flwr_fsm.constraints.matroid import Matroid
from flwr_fsm.constraints.quotas import Quotas
from flwr_fsm.constraints.ranking import top
from flwr_fsm.constraints.rounding import pipage_round

__all__ = [
    "Budget",
    "Constraint",
    "Constraints",
    "FeasibleSets",
    "Matroid",
    "Quotas",
    "pipage_round",
    "top",
]
