"""Similarities from costs, such as distances or travel times."""

from typing import Any

import numpy as np

from flwr_fsm.arrays import Array, Items
from flwr_fsm.objectives.computed import Computed
from flwr_fsm.objectives.matrix import Matrix, Stored, as_csr


def from_costs(costs: Any, scale: float | None, radius: float | None, hold: bool | None) -> Matrix:
    """Return similarities under which facility location minimizes the total cost.

    A similarity is what the item saves against the record's dearest one. With a `scale` it is
    max(1 − cost / scale, 0), and with a `radius` 1 up to that cost and 0 beyond. Only with these
    may `costs` be sparse: a pair that is not stored is then out of reach.
    """
    if isinstance(costs, np.ndarray):
        return _Savings(costs, scale, radius).held(hold)
    matrix = as_csr(costs, "costs", np.float64).copy()
    matrix.data = _capped(matrix.data, scale, radius).astype(np.float32)
    return Stored(matrix)


def _capped(costs: Array, scale: float | None, radius: float | None) -> Array:
    return costs <= radius if radius else np.maximum(1 - costs / scale, 0)


class _Savings(Computed):
    def __init__(self, costs: Array, scale: float | None, radius: float | None) -> None:
        super().__init__(len(costs), costs.shape[1], costs.shape[1])
        self._costs, self._limits = costs, (scale, radius)
        if not any(self._limits):
            self._dearest = costs.max(axis=1, keepdims=True).astype(np.float64)
            self.peak = float(np.float32(self._dearest.max()))

    def _fill(self, records: Items, items: Items | None, out: Array) -> Array:
        costs = self._costs[records] if items is None else self._costs[np.ix_(records, items)]
        capped = any(self._limits)
        out[:] = _capped(costs, *self._limits) if capped else self._dearest[records] - costs
        return out
