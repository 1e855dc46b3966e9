"""What a selection must obey, beyond its rank."""

from abc import ABC, abstractmethod

from flwr_fsm.arrays import Items, Mask


class Constraint(ABC):
    """A family of allowed selections, in which every subset of an allowed one is allowed."""

    num_items: int | None = None
    """The size of the catalogue that this constraint describes, if it describes only one."""

    @abstractmethod
    def addable(self, selection: Items, candidates: Items) -> Mask:
        """Tell, for each candidate, whether it may join the allowed `selection`."""

    def allows(self, selection: Items) -> bool:
        """Tell whether these distinct items may be selected together."""
        return all(
            self.addable(selection[:place], selection[place : place + 1])[0]
            for place in range(len(selection))
        )
