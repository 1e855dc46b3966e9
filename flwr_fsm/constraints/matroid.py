"""Any matroid, given by its independence test."""

from collections.abc import Callable

import numpy as np

from flwr_fsm.arrays import Items, Mask
from flwr_fsm.constraints.base import Constraint


class Matroid(Constraint):
    """The selections that pass a test of your own.

    Parameters
    ----------
    is_independent
        Takes a list of distinct items and tells whether they may be selected together. Every
        subset of a list that passes must pass too.
    """

    def __init__(self, is_independent: Callable[[list[int]], bool]) -> None:
        self.is_independent = is_independent

    def addable(self, selection: Items, candidates: Items) -> Mask:
        chosen = selection.tolist()
        return np.array([self.is_independent([*chosen, e]) for e in candidates.tolist()], bool)

    def allows(self, selection: Items) -> bool:
        return bool(self.is_independent(selection.tolist()))
