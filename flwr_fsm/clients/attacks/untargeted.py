"""The RobustFSM paper's attacks that push no particular items (§IV-A)."""

import numpy as np

from flwr_fsm.arrays import Floats
from flwr_fsm.clients.attacks.coalition import Attacker
from flwr_fsm.clients.honest import merits
from flwr_fsm.constraints import top
from flwr_fsm.protocols.requests import ItemRequest, RankRequest


class RandomAttacker(Attacker):
    """Names items at random."""

    def scores(self, request: ItemRequest, rng: np.random.Generator) -> Floats:
        return rng.random(self.num_items)


class ReverseAttacker(Attacker):
    """Names the items lowest in the fractional solution, or those that it would gain least from."""

    def scores(self, request: ItemRequest, rng: np.random.Generator) -> Floats:
        if isinstance(request, RankRequest):
            return -np.maximum(merits(self.objective, request, rng), 0)
        return -self.coalition.standing(request)


class ExcludeAttacker(Attacker):
    """Votes honestly, but withholds the r items that are doing best."""

    def scores(self, request: ItemRequest, rng: np.random.Generator) -> Floats:
        honest = merits(self.objective, request, rng)
        if isinstance(request, RankRequest):
            scores = honest.copy()
        else:  # The paper zeroes those coordinates of the finished ballot, which leaves it short.
            scores = np.full(self.num_items, -np.inf)
            scores[request.ballot(honest, rng)] = 1
        coalition = self.coalition
        withheld = top(coalition.standing(request), coalition.feasible.rank, coalition.rng())
        scores[withheld] = -np.inf
        return scores
