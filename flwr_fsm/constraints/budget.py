"""A limit on the total cost of the selection: a knapsack."""

import math

from numpy.typing import ArrayLike

from flwr_fsm.arrays import Floats, Items, Mask
from flwr_fsm.checks import as_amounts
from flwr_fsm.constraints.base import Constraint
from flwr_fsm.errors import InputError

_SLACK = 1e-12
"""Relative room for rounding, so that 0.1 + 0.2 fits into 0.3."""


class Budget(Constraint):
    """The selection may cost at most `total`.

    Parameters
    ----------
    costs
        Each item's cost, above 0.
    total
        The most that the selected items may cost together.
    """

    def __init__(self, costs: ArrayLike, total: float) -> None:
        self.costs: Floats = as_amounts(costs, "costs")
        if not self.costs.all():
            raise InputError(
                f"costs: item {self.costs.argmin()} is free, so it has no gain per cost; "
                "give it a small cost"
            )
        if not 0 < total < math.inf:
            raise InputError(f"the budget must be a finite number above 0, not {total}")
        if total * (1 + _SLACK) < (cheapest := self.costs.min(initial=math.inf)):
            raise InputError(f"a budget of {total:g} buys nothing: the least cost is {cheapest:g}")
        self.total = float(total)
        self.num_items = len(self.costs)

    def addable(self, selection: Items, candidates: Items) -> Mask:
        return self.costs[candidates] <= self.left(selection) + _SLACK * self.total

    def allows(self, selection: Items) -> bool:
        # Twice the slack: whatever `addable` let in must pass, however its sum was rounded.
        return self.left(selection) + 2 * _SLACK * self.total >= 0

    def left(self, selection: Items) -> float:
        """Return how much of the total `selection` leaves."""
        return self.total - math.fsum(self.costs[selection].tolist())
