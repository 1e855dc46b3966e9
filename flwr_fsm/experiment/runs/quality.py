"""The scale on which a selection is judged: 0 for a random one, 1 for a reference."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from flwr_fsm.arrays import Floats
from flwr_fsm.objectives import Objective, WeightedSum, greedy


@dataclass(frozen=True)
class Scale:
    """Two values of the honest clients' mean utility, which map to 0 and to 1."""

    random: float
    reference: float

    def __call__(self, utility: float) -> float:
        """Return the place of `utility`, or NaN if the reference is no better than random."""
        span = self.reference - self.random
        return (utility - self.random) / span if span > 1e-6 * abs(self.random) else math.nan


def utilities(similarities: Sequence[Floats], selections: Sequence[Collection[int]]) -> Floats:
    """Return selections × clients: the facility-location value of each selection to each client.

    A run's selections hold few distinct items, so their columns are read once for all.
    """
    items = sorted(set().union(*selections))
    columns = np.empty((len(items), sum(map(len, similarities))), np.float32)
    np.concatenate([matrix[:, items].T for matrix in similarities], axis=1, out=columns)
    starts = np.cumsum([0, *map(len, similarities[:-1])])

    @cache
    def worth(selection: frozenset[int]) -> Floats:
        best = columns[np.searchsorted(items, list(selection))].max(axis=0, initial=0)
        return np.asarray(np.add.reduceat(best, starts, dtype=np.float64))

    return np.array([worth(frozenset(selection)) for selection in selections])


def greedy_utility(objectives: Sequence[Objective], rank: int) -> float:
    """Return the clients' mean utility under greedy on their pooled data."""
    return greedy(WeightedSum(objectives), rank).value / len(objectives)


def random_utility(similarity: Floats, rank: int) -> float:
    """Return the mean facility-location value over all selections of `rank` items, exactly.

    A record's k-th best item is its best in the selection if that holds none of the k − 1 better
    items, and some of the best k.
    """
    num_items = similarity.shape[1]
    left = np.arange(num_items, 0, -1)
    holds_none = np.cumprod([1, *np.maximum(1 - rank / left, 0)])
    best_first = np.sort(similarity, axis=1).sum(axis=0, dtype=np.float64)[::-1]
    return float(best_first @ -np.diff(holds_none))
