"""What FedCG and RobustFSM share: fractional solutions that grow by small steps."""

from typing import Any

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.constraints import FeasibleSets, Matroid, pipage_round
from flwr_fsm.errors import InputError, check_word
from flwr_fsm.protocols.base import Protocol
from flwr_fsm.protocols.requests import GradientRequest, Request


class ContinuousProtocol(Protocol):
    """Continuous greedy on one or more tracks, each a point of the constraint's polytope."""

    def __init__(
        self,
        feasible: FeasibleSets,
        num_tracks: int,
        *,
        rounds: int = 100,
        step_size: float | None = None,
        rounding: str = "top",
        gradient: str = "sampled",
        **shared: Any,
    ) -> None:
        super().__init__(feasible, **shared)
        if any(isinstance(part, Matroid) for part in feasible.parts):
            raise InputError(
                "FedCG and RobustFSM need each site to build a feasible set, and an independence "
                "test cannot be sent to the sites: use Quotas, or FederatedGreedy"
            )
        if rounds < 1:
            raise InputError(f"rounds must be at least 1, not {rounds}")
        if step_size is not None and not 0 < step_size <= 1:
            raise InputError(f"step_size must be above 0 and at most 1, not {step_size}")
        self.rounds = rounds
        self.step_size = 1 / rounds if step_size is None else step_size
        self.rounding = check_word("rounding", rounding, ("top", "pipage"))
        self.gradient = check_word("gradient", gradient, ("sampled", "exact"))
        if rounding == "pipage" and feasible.costs is not None:
            raise InputError("pipage rounding can overspend a budget: use rounding='top'")
        self.state["tracks"] = np.zeros((num_tracks, feasible.num_items))

    @property
    def max_rounds(self) -> int:
        return self.rounds

    def request(self) -> Request:
        tracks = np.minimum(self.state["tracks"], 1).astype(np.float32)
        tracks[:, list(self.feasible.include)] = 1
        return GradientRequest(self.round, tracks, self.feasible, exact=self.gradient == "exact")

    def _advance(self, directions: Floats) -> None:
        self.state["tracks"] = self.state["tracks"] + self.step_size * directions

    def _rounded(self, track: int) -> Items:
        x = self.state["tracks"][track]
        rng = self._rng("rounding", 0)
        if self.rounding == "top":
            return self.feasible.best(x, rng)
        travelled = self.step_size * min(self.round, self.rounds)
        return pipage_round(x / max(1.0, travelled), self.feasible, rng)
