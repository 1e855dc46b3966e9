"""The hard limit on the seats that a minority can take from a majority that agrees.

docs/proportional-greedy.md states the guarantee and proves it.
"""

import numpy as np

from flwr_fsm.arrays import Floats, Mask

RESERVE = 1 - 1e-6
"""Just under one seat, shared by all, which rounds a minority's share up."""


def has_majority(support: Floats, weights: Floats) -> Mask:
    """Tell which of these summed weights are more than half of all the weight."""
    majority: Mask = support > weights.sum() * (0.5 + 1e-9)
    return majority


def payments(nominators: Mask, weights: Floats, paid: Floats, seats: int) -> tuple[Mask, Floats]:
    """Return which candidates may take the next seat, and what each voter would pay for each.

    A seat is free, unless a minority's candidate takes it while a majority's is available. Then it
    costs 1, from its nominators' budgets and, where they fall short, from the reserve.

    Parameters
    ----------
    nominators
        Candidates × voters.
    paid
        Seats held × (voters, then the reserve). The payments returned have the same columns.
    seats
        How many seats there are in all. That is the sum of the budgets.
    """
    free = has_majority(nominators @ weights, weights)
    due = np.zeros((len(nominators), len(weights) + 1))
    if not free.any():
        return ~free, due
    spent = paid.sum(axis=0)
    means = nominators[~free] * np.maximum(seats * weights / weights.sum() - spent[:-1], 0)
    totals = means.sum(axis=1, keepdims=True)
    due[~free] = np.hstack([means / np.maximum(totals, 1), np.maximum(1 - totals, 0)])
    return free | (spent[-1] + due[:, -1] <= RESERVE), due
