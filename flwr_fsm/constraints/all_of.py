"""Several constraints at once."""

from collections.abc import Iterable

import numpy as np

from flwr_fsm.arrays import Items, Mask
from flwr_fsm.constraints.base import Constraint


class AllOf(Constraint):
    """The selections that every one of `parts` allows. A list of constraints stands for this."""

    def __init__(self, parts: Iterable[Constraint]) -> None:
        self.parts = tuple(parts)

    def addable(self, selection: Items, candidates: Items) -> Mask:
        fits = np.ones(len(candidates), bool)
        for part in self.parts:
            fits[fits] = part.addable(selection, candidates[fits])
        return fits

    def allows(self, selection: Items) -> bool:
        return all(part.allows(selection) for part in self.parts)
