"""ProportionalGreedy's round logic: seats filled by sequential proportional voting."""

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.constraints import FeasibleSets, top
from flwr_fsm.protocols.base import Ballots, Protocol
from flwr_fsm.protocols.requests import RankRequest


class Election(Protocol):
    """One seat a round; a voter's say shrinks with each seat that it backed."""

    def __init__(self, feasible: FeasibleSets, *, fraction: float = 1.0, seed: int = 0) -> None:
        super().__init__(feasible, fraction=fraction, seed=seed)
        self.state |= {"seats": np.array(feasible.include, np.int64), "served": np.zeros(0)}

    @property
    def max_rounds(self) -> int:
        return self.feasible.rank

    @property
    def done(self) -> bool:
        return not self.feasible.addable(self.selection).any()

    @property
    def selection(self) -> Items:
        return self.state["seats"]

    def request(self) -> RankRequest:
        feasible, seats = self.feasible, self.selection
        length = max(feasible.rank, 10)
        return RankRequest(
            self.round, seats, feasible.addable(seats), length, feasible.rank, feasible.costs
        )

    def _count(self, ballots: Ballots, weights: Floats) -> None:
        served = np.pad(self.state["served"], (0, len(weights) - len(self.state["served"])))
        scores = np.where(self.feasible.addable(self.selection), 0.0, -np.inf)
        for voter, ballot in ballots.items():
            scores[ballot] += (
                np.linspace(1, 0.5, len(ballot)) * weights[voter] / (1 + served[voter])
            )
        winner = top(scores, 1, self._rng("ties"))
        served[[voter for voter, ballot in ballots.items() if winner[0] in ballot]] += 1
        self.state |= {"seats": np.append(self.selection, winner), "served": served}
