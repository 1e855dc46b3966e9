"""A score for each item, whatever else is selected."""

import math

import numpy as np
from numpy.typing import ArrayLike

from flwr_fsm.arrays import Floats, Items, ItemsLike, Mask
from flwr_fsm.checks import as_amounts, as_items, as_point
from flwr_fsm.objectives.base import Margins, Objective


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

    def nearest(self) -> tuple[Items, Floats]:
        return np.zeros(0, np.int64), np.zeros(0)

    def margins(self, selection: Items, shortlist: Items) -> Margins:
        changes = self.gains(selection)
        changes[shortlist] = self.scores[shortlist]
        return Margins(self.value(selection), changes, np.zeros(math.comb(len(shortlist), 2)))

    def exact_gradient(self, x: Floats) -> Floats:
        as_point(x, self.num_items)
        return self.scores.copy()

    def _mean_differences(self, items: Items, sets: Mask) -> Floats:
        return self.scores.copy()
