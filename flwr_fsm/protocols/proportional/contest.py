"""Counting the ballots of one contest. Each table has a row for each voter, padded with −1."""

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.constraints import top

NEGLIGIBLE = 1e-9
"""A factor after which a score only breaks ties."""


class Nominations:
    """The nominations for `stake` seats. Points fall evenly down a ballot, from 1 towards 0."""

    def __init__(self, table: Items, stake: int) -> None:
        self._table, self._reach = table, table.shape[1] / stake
        self.items: Items = np.unique(table[table >= 0])
        self._positions = np.searchsorted(self.items, table).ravel()
        places_left = np.cumsum(table[:, ::-1] >= 0, axis=1)[:, ::-1]
        self._points = (table >= 0) * places_left / np.maximum(places_left[:, :1], 1)
        self._unspent = self._points.copy()

    def support(self, say: Floats) -> Floats:
        """Return, for each of `items`, the sum of say × unspent points."""
        return self._by_item(say[:, None] * self._unspent)

    def nominators(self, weights: Floats) -> Floats:
        """Return, for each of `items`, the weight of the voters who named it."""
        return self._by_item(weights[:, None] * (self._table >= 0))

    def points(self, item: int) -> Floats:
        """Return what each voter gave to `item`."""
        points: Floats = (self._points * (self._table == item)).sum(axis=1)
        return points

    def spend(self, item: int) -> None:
        """Use up the places around `item` on each ballot: that is where its duplicates stand."""
        voters, places = np.nonzero(self._table == item)
        near = abs(np.arange(self._table.shape[1]) - places[:, None]) < self._reach
        self._unspent[voters] *= np.where(near, NEGLIGIBLE, 1)

    def shortlist(self, say: Floats, first: Items, size: int, rng: np.random.Generator) -> Items:
        """Return `first`, then the best supported. Each is spent, so the factions take turns."""
        chosen, left = first.tolist(), ~np.isin(self.items, first)
        while len(chosen) < size and left.any():
            if chosen:
                self.spend(chosen[-1])
            (best,) = top(np.where(left, self.support(say), -np.inf), 1, rng)
            left[best] = False
            chosen.append(self.items[best])
        return np.array(chosen, np.int64)

    def _by_item(self, amounts: Floats) -> Floats:
        sums = np.bincount(self._positions, amounts.ravel(), len(self.items))
        return np.asarray(sums[: len(self.items)], float)


def review_points(rankings: Items, finalists: Items) -> Floats:
    """Return the sorted `finalists` × voters, from 1 for first to −1 for last.

    The finalists that a voter omits tie for the places left, so an empty ballot is all 0.
    """
    size, listed = len(finalists), np.isin(rankings, finalists)
    voters, places = np.nonzero(listed)
    points = np.tile(-listed.sum(axis=1) / max(size - 1, 1), (size, 1))
    points[np.searchsorted(finalists, rankings[listed]), voters] = np.linspace(1, -1, size)[places]
    return points


def mean_review(reviews: Floats, weights: Floats) -> Floats:
    """Average finalists × voters over the voters who ranked any finalist."""
    counted = weights * reviews.any(axis=0)
    means: Floats = reviews @ counted / (counted.sum() or 1)
    return means
