"""What a selection must obey, beyond its rank."""

from abc import ABC, abstractmethod

from flwr_fsm.arrays import Items, Mask


class Constraint(ABC):
    """A family of allowed selections, in which every subset of an allowed one is allowed."""

    @abstractmethod
    def addable(self, selection: Items, candidates: Items) -> Mask:
        """Tell, for each candidate, whether it may join the allowed `selection`."""
