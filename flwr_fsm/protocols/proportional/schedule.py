"""How many contests an election holds, and how large each is. All is fixed before the run."""

import math

import numpy as np

from flwr_fsm.constraints import FeasibleSets
from flwr_fsm.protocols.base import sample_size

SHORTLIST = 10
REOPENINGS = 5

NEXT_PLACE = 0.9
"""What each place of a nomination ballot is worth, against the one before."""

PACE = 20
"""A contest fills one more seat for every this many filled: later seats overlap less."""

ROUND_BUDGET = 100
"""No seat is reopened if that could take the run past this many rounds."""

JURY = 1000
"""Under partial participation, a question stays open until this many, or all, were asked."""


class Schedule:
    """The plan of an election for the seats that `feasible` leaves open."""

    def __init__(self, feasible: FeasibleSets, fraction: float) -> None:
        self.fraction = fraction
        self.seats = feasible.rank - len(feasible.include)
        filled = filling = largest = 0
        while filled < self.seats:
            largest = 1 + filled // PACE
            filled, filling = filled + largest, filling + 1
        rounds_each = 2 * math.ceil(1 / fraction - 1e-9)
        # Under a budget, sites rank by gain per price, which cannot tell whether a swap pays.
        swappable = self.seats > 1 and feasible.costs is None
        spare = max(0, ROUND_BUDGET // rounds_each - filling)
        self.reopenings = min(REOPENINGS, self.seats, spare) if swappable else 0
        # Under a constraint, a contest may fill only one seat of its stake.
        self.contests = (filling if feasible.constraint is None else self.seats) + self.reopenings
        self.max_rounds = self.contests * rounds_each
        length = max(min(feasible.rank, 30), self.shortlist_size(largest))
        self.ballot_length = min(length, feasible.num_items)
        # In a small catalogue the last places are already poor items, so they count for less.
        ratio = min(NEXT_PLACE, max(0.5, 1 - 6 / feasible.num_items))
        self.worth = ratio ** np.arange(self.ballot_length)

    def stake(self, filled: int) -> int:
        """Return how many seats the next contest fills."""
        return min(self.seats - filled, 1 + filled // PACE)

    def shortlist_size(self, stake: int) -> int:
        return max(SHORTLIST, 3 * stake)

    def turns(self, voters: int) -> int:
        """Return for how many rounds each question stays open."""
        return max(1, math.ceil(min(voters, JURY) / sample_size(self.fraction, voters)))
