"""Federated continuous greedy (Rafiey, 2024), as in §III-B of the RobustFSM paper."""

import math
from collections.abc import Sequence
from typing import Any

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.constraints import FeasibleSets
from flwr_fsm.errors import InputError, check_word
from flwr_fsm.protocols.aggregators import AGGREGATORS
from flwr_fsm.protocols.ballots import ballot_matrix
from flwr_fsm.protocols.base import Ballots
from flwr_fsm.protocols.continuous import ContinuousProtocol


class ContinuousGreedy(ContinuousProtocol):
    """Each round, x += step_size × the aggregate of the sites' best feasible sets.

    `assumed_malicious` is the share of liars that Multi-Krum and nearest-neighbour mixing allow
    for. The other aggregators ignore it.
    """

    def __init__(
        self,
        feasible: FeasibleSets,
        *,
        aggregator: str = "mean",
        assumed_malicious: float = 0.49,
        **shared: Any,
    ) -> None:
        super().__init__(feasible, 1, **shared)
        if not 0 <= assumed_malicious < 0.5:
            raise InputError(f"assumed_malicious must be in [0, 0.5), not {assumed_malicious}")
        self.aggregator = check_word("aggregator", aggregator, AGGREGATORS)
        self.assumed_malicious = assumed_malicious
        self.needs_single_ballots = aggregator != "mean"

    @property
    def selection(self) -> Items:
        return self._rounded(0)

    def _count_total(self, total: Floats, voters: Sequence[int], weights: Floats) -> None:
        self._advance(total / len(voters))

    def _count(self, ballots: Ballots, weights: Floats) -> None:
        if not ballots:
            return
        voters = self._rng("ties").permutation(list(ballots))
        matrix = ballot_matrix([ballots[voter] for voter in voters], self.feasible.num_items)
        liars = math.floor(self.assumed_malicious * len(voters) + 1e-9)
        self._advance(matrix.T @ AGGREGATORS[self.aggregator](matrix, weights[voters], liars))
