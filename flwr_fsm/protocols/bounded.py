"""A census that no record, and no unit of records, can move by more than one count."""

from dataclasses import dataclass

import numpy as np

from flwr_fsm.arrays import Array, Items
from flwr_fsm.errors import InputError, WireError
from flwr_fsm.objectives import Objective

TICKS = 2**20
"""The parts into which a count is cut, so that fractions of it are still whole numbers."""


@dataclass(frozen=True, eq=False)
class Bounds:
    """How much the records count in a noised census. No field is a statistic of them.

    A unit of total weight W counts min(W / `max_weight`, 1), which its records share by weight.
    """

    units: Array | None = None
    """Each record's unit, such as its patient. By default every record is its own."""
    max_weight: float = 1.0
    weighted: bool | None = None
    """Whether the source has weights, even if they happen to be 1. None if that is unknown."""

    @property
    def resolution(self) -> int:
        """The ticks in one count, and so the most by which one unit moves `ticks`, in L1."""
        whole = self.weighted is False and self.units is None and self.max_weight == 1
        return 1 if whole else TICKS

    def ticks(self, objective: Objective) -> Items:
        """Return the census, in whole ticks. Each record's share is rounded down."""
        if not (found := objective.nearest()):
            raise WireError(f"a census needs facility location, not {type(objective).__name__}")
        items, weights = found
        totals = weights = np.where((weights > 0) & (weights < np.inf), weights, 0).astype(float)
        if self.units is not None:
            if len(self.units) != len(items):
                raise InputError(f"there are {len(self.units)} units for {len(items)} records")
            codes = np.unique(self.units, return_inverse=True)[1]
            totals = np.bincount(codes, weights)[codes]
        shares = np.floor(weights / np.maximum(totals, self.max_weight) * self.resolution)
        return np.bincount(items, shares, objective.num_items).astype(np.int64)
