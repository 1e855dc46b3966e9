"""Centralized greedy."""

from dataclasses import dataclass

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.constraints import FeasibleSets, top


@dataclass(frozen=True, eq=False)
class Solution:
    selection: Items
    gains: Floats
    value: float


def greedy(objective, rank, constraint=None, include=(), exclude=(), seed=0):
    feasible = FeasibleSets(objective.num_items, rank, constraint, include, exclude)
    rng, chosen = np.random.default_rng(seed), feasible.include.tolist()
    while (mask := feasible.addable(chosen)).any():
        scores = objective.gains(chosen) / (1 if feasible.costs is None else feasible.costs)
        chosen += top(np.where(mask, scores, -np.inf), 1, rng).tolist()
    values = [objective.value(chosen[:k]) for k in range(len(chosen) + 1)]
    return Solution(np.array(chosen, dtype=np.int64), np.diff(values), values[-1])
