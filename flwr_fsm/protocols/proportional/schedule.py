"""How many contests an election holds, and how large each is. All is fixed before the run."""

import math

from flwr_fsm.constraints import FeasibleSets
from flwr_fsm.protocols.proportional import constants


class Schedule:
    """The plan of an election for the seats that `feasible` leaves open."""

    def __init__(self, feasible: FeasibleSets, fraction: float) -> None:
        self.seats = feasible.rank - len(feasible.include)
        filled = filling = largest = 0
        while filled < self.seats:
            largest = 1 + filled // constants.PACE
            filled, filling = filled + largest, filling + 1
        rounds_each = 2 * math.ceil(1 / fraction - 1e-9)
        # Under a budget, sites rank by gain per price, which cannot tell whether a swap pays.
        swappable = self.seats > 1 and feasible.costs is None
        spare = max(0, constants.ROUND_BUDGET // rounds_each - filling)
        self.reopenings = min(constants.REOPENINGS, self.seats, spare) if swappable else 0
        # Under a constraint, a contest may fill only one seat of its stake.
        self.contests = (filling if feasible.constraint is None else self.seats) + self.reopenings
        self.max_rounds = self.contests * rounds_each
        usual = min(feasible.rank, constants.PER_SEAT * constants.SHORTLIST)
        self.ballot_length = min(max(usual, self.shortlist_size(largest)), feasible.num_items)

    def stake(self, filled: int) -> int:
        """Return how many seats the next contest fills."""
        return min(self.seats - filled, 1 + filled // constants.PACE)

    def shortlist_size(self, stake: int) -> int:
        return max(constants.SHORTLIST, constants.PER_SEAT * stake)
