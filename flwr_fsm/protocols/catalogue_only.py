"""The baseline that asks no site."""

from typing import Any

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.constraints import FeasibleSets
from flwr_fsm.objectives import greedy
from flwr_fsm.protocols.base import Ballots, Protocol
from flwr_fsm.protocols.geometry import Geometry
from flwr_fsm.protocols.requests import Request


class Unasked(Protocol):
    """Greedy facility location, with the catalogue's items as the only records."""

    def __init__(self, feasible: FeasibleSets, *, similarity: Any = None, **shared: Any) -> None:
        super().__init__(feasible, **shared)
        self._geometry = Geometry(similarity, feasible.num_items)

    @property
    def max_rounds(self) -> int:
        return 0

    @property
    def selection(self) -> Items:
        if "selection" not in self.state:
            limits = self.feasible
            objective = self._geometry.stand_ins(np.ones(limits.num_items), limits.labelled)
            given = limits.rank, limits.constraint, limits.include, limits.exclude, self.seed
            self.state["selection"] = greedy(objective, *given).selection
        return self.state["selection"]

    def request(self) -> Request:
        raise RuntimeError("the catalogue alone needs no round")

    def _count(self, ballots: Ballots, weights: Floats) -> None:
        raise RuntimeError("the catalogue alone needs no round")
