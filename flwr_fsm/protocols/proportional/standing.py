"""Each voter's say, from the seats that it has had and the camp that it is in."""

import numpy as np

from flwr_fsm.arrays import Floats
from flwr_fsm.protocols.base import State
from flwr_fsm.protocols.proportional import constants
from flwr_fsm.protocols.proportional.contest import NEGLIGIBLE, mean_review


def hear(state: State, reviews: Floats) -> None:
    """Move each voter's `leaning`: its place on the first principal axis of all reviews so far.

    The old leanings stand in for the old reviews, so one number for each voter is all it keeps.
    """
    weights = state["weights"]
    centred = (reviews - mean_review(reviews, weights)[:, None]) * reviews.any(axis=0)
    rows = np.vstack([state["leaning"], centred])
    _, axes = np.linalg.eigh((rows * weights) @ rows.T)
    state["leaning"] = axes[:, -1] @ rows
    state["variance"] = np.array(state["variance"] + (centred**2 @ weights).sum())


class Standing:
    """The voters' camps at one moment, in an election for `seats` seats."""

    def __init__(self, state: State, seats: int) -> None:
        self._weights, self._debts, leaning = state["weights"], state["debts"], state["leaning"]
        heard = self._weights * (leaning != 0)
        along = heard @ leaning**2
        self.camp, self.dissent = np.zeros(len(heard), bool), np.zeros(len(heard))
        if along > NEGLIGIBLE:
            heard = heard / heard.sum()
            distance = abs(leaning - quantile(leaning, heard, 0.5)) / np.sqrt(heard @ leaning**2)
            self.camp = (heard > 0) & (distance > 1)
            self.dissent = distance * min(along / state["variance"], 1)
        self._quota = constants.CAMP_SHARE * seats * (heard @ self.camp) - NEGLIGIBLE

    def served(self, points: Floats) -> Floats:
        """Return how many seats each voter has had, from the seats × voters `points`."""
        served: Floats = self._debts + points.sum(axis=0)
        return served

    def say(self, points: Floats, *, by_camp: bool = True) -> Floats:
        had = self.served(points)
        held = np.count_nonzero(points @ np.where(self.camp, self._weights, -self._weights) > 0)
        if by_camp and held >= self._quota:
            had += constants.CAMP_DEBT * self.dissent
        say: Floats = self._weights / (1 + had / constants.DECAY) ** constants.DECAY
        return say


def quantile(values: Floats, weights: Floats, share: float) -> float:
    """Return the value below which `share` of the weight lies, between voters if need be."""
    order = np.argsort(values)
    order = order[weights[order] > 0]
    middles = np.cumsum(weights[order]) - weights[order] / 2
    return float(np.interp(share * weights.sum(), middles, values[order]))
