"""What FederatedGreedy and Census share: every site answers each question, at once or in turn."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.checks import as_amounts
from flwr_fsm.constraints import FeasibleSets
from flwr_fsm.objectives import ItemScores, Objective, WeightedSum
from flwr_fsm.protocols.base import Ballots, Protocol
from flwr_fsm.protocols.geometry import Geometry
from flwr_fsm.protocols.requests import SumRequest


class SummingProtocol(Protocol):
    """Keeps a question open until each site has had its turn, and adds up the answers."""

    needs_single_ballots = False
    needs_everyone = True
    weighs_records = True

    def __init__(
        self,
        feasible: FeasibleSets,
        *,
        equal_sites: bool = False,
        scores: ArrayLike | None = None,
        baseline: ArrayLike | None = None,
        **shared: Any,
    ) -> None:
        super().__init__(feasible, **shared)
        self.equal_sites = bool(equal_sites)
        self.scores = None if scores is None else as_amounts(scores, "scores", feasible.num_items)
        self.baseline = (
            None if baseline is None else as_amounts(baseline, "baseline", feasible.num_items)
        )
        self._turns = math.ceil(1 / self.fraction - 1e-9)
        self.state |= {
            "selection": feasible.include,
            "finished": np.array(not feasible.addable([]).any()),
            "questions": np.array(0),  # How many are settled.
            "turn": np.array(0),
            "asked": np.zeros(0, np.int64),
            "heard": np.zeros(0, np.int64),
            "total": np.zeros(0),
        }

    @property
    def done(self) -> bool:
        return bool(self.state["finished"])

    @property
    def selection(self) -> Items:
        return self.state["selection"]

    @property
    def proposal(self) -> Items:
        """The selection that the answers so far point to, which no site may have checked yet."""
        return self.selection

    @abstractmethod
    def request(self) -> SumRequest: ...

    def invite(self, weights: Floats) -> Items:
        waiting = np.flatnonzero(self.askable(weights))
        size = math.ceil(len(waiting) / (self._turns - self.state["turn"]))
        return np.sort(self._rng("invite").permutation(waiting)[:size])

    def askable(self, weights: Floats) -> Floats:
        return np.where(np.isin(np.arange(len(weights)), self.state["asked"]), 0, weights)

    def quorum(self, weights: Floats, needed: Callable[[int], int]) -> int:
        """The quorum is the question's: earlier turns count, and later ones still may."""
        later = np.count_nonzero(self.askable(weights)) - len(self.invite(weights))
        return max(
            0, needed(int(np.count_nonzero(weights))) - len(self.state["heard"]) - int(later)
        )

    @abstractmethod
    def _settle(self, total: Floats, weights: Floats) -> None:
        """Act on the weighted sum of the answers of the voters in ``state["heard"]``."""

    def _stand_ins(self, geometry: Geometry, counts: Floats) -> Objective:
        """Return the server's own objective, with `counts` records on the items."""
        objective = geometry.stand_ins(counts, self.feasible.labelled, self.baseline)
        if self.scores is None:
            return objective
        return WeightedSum([objective, ItemScores(self.scores)], [1, counts.sum()])

    def _finish(self, selection: Items) -> None:
        """End the run. Places that no site had a use for are filled at random."""
        self.state["selection"] = self.feasible.completed(selection, self._rng("rest", 0))
        self.state["finished"] = np.array(True)

    def _count(self, ballots: Ballots, weights: Floats) -> None:
        total = np.zeros(self.request().length)
        for voter, sums in ballots.items():
            sums.add_to(total, weights[voter])
        self._close_turn(total, list(ballots), weights)

    def _count_total(self, total: Floats, voters: Sequence[int], weights: Floats) -> None:
        self._close_turn(total * weights.max(), voters, weights)

    def _close_turn(self, total: Floats, voters: Sequence[int], weights: Floats) -> None:
        state = self.state
        state["heard"] = np.union1d(state["heard"], np.array(voters, np.int64))
        state["asked"] = np.unique(
            np.concatenate([state["asked"], state["heard"], self.invite(weights)])
        )
        state["total"] = total + state["total"] if state["turn"] else total
        state["turn"] = np.array(state["turn"] + 1)
        if state["turn"] == self._turns or not self.askable(weights).any():
            self._settle(state["total"], weights)
            state["questions"] = np.array(state["questions"] + 1)
            state |= {name: state[name][:0] for name in ("asked", "heard", "total")}
            state["turn"] = np.array(0)
