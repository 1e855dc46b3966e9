"""What the attackers know together, and what every attacker does."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from flwr.client import NumPyClient
from numpy.typing import ArrayLike
from scipy.sparse import eye_array

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.checks import as_amounts
from flwr_fsm.clients.base import SelectionClient
from flwr_fsm.clients.honest import merits
from flwr_fsm.constraints import top
from flwr_fsm.errors import InputError
from flwr_fsm.objectives import FacilityLocation, Objective, WeightedSum
from flwr_fsm.protocols.answers import honest_sums
from flwr_fsm.protocols.base import Protocol
from flwr_fsm.protocols.requests import ItemRequest, RankRequest, Request, SumRequest, VoteRequest

Attack: TypeAlias = Callable[..., list[NumPyClient]]
"""From a `Coalition`, and any keyword options, one client for each of its members."""


class Coalition:
    """Attackers who know the protocol and pool their own data.

    Parameters
    ----------
    objectives
        Each member's own objective.
    num_clients
        The size of the whole federation, attackers included.
    protocol
        The algorithm under attack, not yet started: `strategy.protocol`.
    seed
        Fixes the choices that the members make together.
    honest, weights
        The other clients' objectives, and the operator's weights with the attackers' last. Only
        the `search` attack looks at them.
    """

    def __init__(
        self,
        objectives: Iterable[Objective],
        *,
        num_clients: int,
        protocol: Protocol,
        seed: int = 0,
        honest: Iterable[Objective] = (),
        weights: ArrayLike | None = None,
    ) -> None:
        self.objectives = list(objectives)
        if len(self.objectives) > num_clients:
            raise InputError(f"{len(self.objectives)} attackers among only {num_clients} clients")
        self.num_clients = num_clients
        self.protocol = protocol
        self.feasible = protocol.feasible
        self.seed = seed
        self.honest = list(honest)
        self.weights = as_amounts(weights, "weights", num_clients, default=1)
        self._last: tuple[ItemRequest, Floats] | None = None

    def __len__(self) -> int:
        return len(self.objectives)

    def rng(self, *purpose: int) -> np.random.Generator:
        """Return a generator that is the same for every member."""
        return np.random.default_rng([self.seed, *purpose])

    @cached_property
    def pooled(self) -> Objective:
        return WeightedSum(self.objectives)

    @cached_property
    def worst_first(self) -> Items:
        """Every item, from the least to the most valuable on the pooled data."""
        return self.ascending(self.pooled.gains([]))

    @cached_property
    def shuffled(self) -> Items:
        """Every item, in an order that the members agreed at random."""
        return self.rng().permutation(self.feasible.num_items)

    def ascending(self, scores: Floats) -> Items:
        """Order the items by rising score, with ties in the agreed order."""
        return self.shuffled[np.argsort(scores[self.shuffled], kind="stable")]

    def pooled_merits(self, request: ItemRequest) -> Floats:
        """Return the scores of an honest client that held all the members' records."""
        if self._last is None or self._last[0] is not request:
            whole = request
            if isinstance(whole, RankRequest):  # In a review too, score the whole catalogue.
                whole = replace(whole, candidates=np.ones_like(whole.candidates))
            self._last = request, merits(self.pooled, whole, self.rng(request.step))
        return self._last[1]

    def standing(self, request: ItemRequest) -> Floats:
        """Guess how well each item is doing: its mean over the tracks, or its pooled gain."""
        if isinstance(request, RankRequest):
            return np.maximum(self.pooled_merits(request), 0)
        mean: Floats = request.tracks.mean(axis=0)
        return mean


class Attacker(SelectionClient):
    """A member of a coalition. A subclass defines `scores`, and then works on every strategy.

    Its ballots are always valid. In a vote between selections it backs the one that is worst on
    the coalition's pooled data. Asked for sums, it answers for the records that it `pretends` to.
    """

    def __init__(self, coalition: Coalition, member: int) -> None:
        super().__init__(coalition.feasible.num_items, name=f"attacker-{member:04d}")
        self.coalition = coalition
        self.member = member
        self.objective = coalition.objectives[member]

    @classmethod
    def members(cls, coalition: Coalition, **options: object) -> list[NumPyClient]:
        """Return one such attacker for each member of the coalition."""
        return [cls(coalition, member, **options) for member in range(len(coalition))]

    @abstractmethod
    def scores(self, request: ItemRequest, rng: np.random.Generator) -> Floats:
        """Score every item. The ballot names the highest, and none that scores −inf."""

    def ballot(self, request: Request, rng: np.random.Generator) -> Items:
        if isinstance(request, VoteRequest):
            values = [self.coalition.pooled.value(option) for option in request.options]
            return top(-np.array(values), 1, self.coalition.rng(request.step))
        return request.ballot(self.scores(request, rng), rng)

    def pretends(self, rng: np.random.Generator) -> Objective:
        """Return records that each care for one item of this attacker's opening ballot.

        Together they weigh as much as the coalition's average site.
        """
        feasible = self.coalition.feasible
        opening = RankRequest(
            0, feasible.include, feasible.addable([]), feasible.rank, feasible.rank
        )
        named = opening.ballot(self.scores(opening, rng), rng)
        size = np.mean([objective.size for objective in self.coalition.objectives])
        rows = eye_array(self.num_items, format="csr")[named]
        return FacilityLocation(rows, np.full(len(named), size / max(len(named), 1)))

    def sums(self, request: SumRequest, rng: np.random.Generator) -> Floats:
        objective = self.pretends(self.coalition.rng(3, self.member))
        return honest_sums(objective, request, objective.size)
