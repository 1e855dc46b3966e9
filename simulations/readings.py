"""Other ways to read the RobustFSM paper, which readings.toml names as ``readings:NAME``."""

import numpy as np

from flwr_fsm.arrays import Floats
from flwr_fsm.clients.attacks import Attacker
from flwr_fsm.constraints import FeasibleSets
from flwr_fsm.protocols.base import Ballots
from flwr_fsm.protocols.requests import ItemRequest, Request, VoteRequest
from flwr_fsm.protocols.robustfsm import CoresetGreedy
from flwr_fsm.strategies import SelectionStrategy


class _Trailing(Attacker):
    """Include, whose moving targets are the worst-ranked of the items that have any votes."""

    def scores(self, request: ItemRequest, rng: np.random.Generator) -> Floats:
        standing = self.coalition.standing(request)
        order = self.coalition.ascending(np.where(standing > 0, standing, np.inf))
        return -np.argsort(order).astype(float)


class _OneTrack(CoresetGreedy):
    """Both candidates step from the one that the majority prefers, so a vote follows each step."""

    def request(self) -> Request:
        if self.round % 2:
            return VoteRequest(self.round, (self._rounded(0), self._rounded(1)))
        return super().request()

    def _count(self, ballots: Ballots, weights: Floats) -> None:
        if self.round % 2:
            self.state["votes"] = np.bincount(np.concatenate([*ballots.values()]), minlength=2)
        else:
            self.state["tracks"] = self.state["tracks"][[self._winner()] * 2]
            super()._count(ballots, weights)


trailing = _Trailing.members


def one_track(
    num_items: int, rank: int, fraction_train: float, seed: int, steps: int = 100
) -> SelectionStrategy:
    protocol = _OneTrack(
        FeasibleSets(num_items, rank),
        fraction=fraction_train,
        seed=seed,
        rounds=2 * steps - 1,
        step_size=1 / steps,
    )
    return SelectionStrategy(protocol)
