"""Any Python function as an objective."""

import math
from collections.abc import Callable

from flwr_fsm.arrays import ItemsLike
from flwr_fsm.checks import as_count, as_items
from flwr_fsm.errors import InputError
from flwr_fsm.objectives.base import Objective


class SetFunction(Objective):
    """A function of your own. `check_objective` tells if it is not monotone or not submodular.

    Parameters
    ----------
    function
        Takes a list of distinct items, which may be empty, and returns a number.
    num_items
        The size of the catalogue.
    """

    def __init__(self, function: Callable[[list[int]], float], num_items: int) -> None:
        self.function = function
        self.num_items = as_count(num_items, "num_items")

    def value(self, selection: ItemsLike) -> float:
        chosen = as_items(selection, self.num_items).tolist()
        value = self.function(chosen.copy())
        try:
            finite = math.isfinite(value)
        except TypeError:
            finite = False
        if not finite:
            raise InputError(
                f"the function must return a finite number, not {value!r}, on {chosen}"
            )
        return float(value)
