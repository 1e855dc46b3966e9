"""Facility location."""

import numpy as np

from flwr_fsm.constraints.checks import as_amounts, as_items
from flwr_fsm.objectives.base import Objective


class FacilityLocation(Objective):
    def __init__(self, similarity, weights=None):
        self.similarity = np.ascontiguousarray(similarity, dtype=np.float32)
        self.num_records, self.num_items = self.similarity.shape
        n = self.num_records
        self.weights = np.ones(n) if weights is None else as_amounts(weights, "weights", n)

    def _best(self, selection):
        return self.similarity[:, as_items(selection, self.num_items)].max(axis=1, initial=0)

    def value(self, selection):
        return float(self.weights @ self._best(selection))

    def gains(self, selection):
        over = np.maximum(self.similarity - self._best(selection)[:, None], 0)
        return (self.weights.astype(np.float32) @ over).astype(np.float64)
