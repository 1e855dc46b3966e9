"""The baseline that asks no site."""

from functools import cached_property
from typing import Any

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.constraints import FeasibleSets
from flwr_fsm.objectives.optimizers import greedy_selection
from flwr_fsm.protocols.geometry import Geometry
from flwr_fsm.protocols.requests import SumRequest
from flwr_fsm.protocols.summing import SummingProtocol


class Unasked(SummingProtocol):
    """Greedy facility location, with the catalogue's items as the only records."""

    def __init__(self, feasible: FeasibleSets, *, similarity: Any = None, **shared: Any) -> None:
        super().__init__(feasible, **shared)
        self._geometry = Geometry(similarity, feasible.num_items)
        self.state["finished"] = np.array(True)

    @property
    def max_rounds(self) -> int:
        return 0

    @cached_property
    def selection(self) -> Items:
        objective = self._stand_ins(self._geometry, np.ones(self.feasible.num_items))
        return greedy_selection(objective, self.feasible, self.seed)

    def request(self) -> SumRequest:
        raise RuntimeError("the catalogue alone needs no round")

    def _settle(self, total: Floats, weights: Floats) -> None:
        raise RuntimeError("the catalogue alone needs no round")
