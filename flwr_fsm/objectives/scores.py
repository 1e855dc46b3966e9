"""A score for each item, whatever else is selected."""

from numpy.typing import ArrayLike

from flwr_fsm.arrays import Floats, Items, ItemsLike, Mask
from flwr_fsm.checks import as_amounts, as_items, as_point
from flwr_fsm.objectives.base import Objective


class ItemScores(Objective):
    """f(S) = Σ over e in S of scores[e]. In a `WeightedSum`, it trades quality against variety.

    Parameters
    ----------
    scores
        One for each item, 0 or more.
    """

    def __init__(self, scores: ArrayLike) -> None:
        self.scores = as_amounts(scores, "scores")
        self.num_items = len(self.scores)

    def value(self, selection: ItemsLike) -> float:
        return float(self.scores[as_items(selection, self.num_items)].sum())

    def gains(self, selection: ItemsLike) -> Floats:
        gains = self.scores.copy()
        gains[as_items(selection, self.num_items)] = 0
        return gains

    def exact_gradient(self, x: Floats) -> Floats:
        as_point(x, self.num_items)
        return self.scores.copy()

    def _mean_differences(self, items: Items, sets: Mask) -> Floats:
        return self.scores.copy()
