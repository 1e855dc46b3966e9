"""The value of each site in a selection run, found by counting its ballots again.

A coalition's selection is what the same protocol gives if only the coalition's recorded ballots
are counted, from the first round to the last. No site is asked anything more. The ballots answer
the questions of the real run, so this measures what a site's ballots did, and not what it would
have said had the run gone otherwise.
"""

from collections.abc import Sequence
from copy import deepcopy
from functools import cache

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.errors import InputError, QuorumError
from flwr_fsm.objectives import Objective
from flwr_fsm.protocols.base import Ballots, Protocol
from flwr_fsm.protocols.requests import RankRequest, Request
from flwr_fsm.valuation.result import Valuation
from flwr_fsm.valuation.shapley import shapley_values

_RANDOM_SELECTIONS = 200


class BallotHistory:
    """A protocol as it was before its first round, and all that it has counted since."""

    def __init__(self, protocol: Protocol) -> None:
        if protocol.round:
            raise InputError("ballots must be recorded from the start, but the run has begun")
        self.unstarted = deepcopy(protocol)
        self.rounds: list[tuple[Ballots, Floats]] = []

    def add(self, ballots: Ballots, weights: Floats) -> None:
        """Record the arguments of one call to `Protocol.count`."""
        self.rounds.append((dict(ballots), np.array(weights, dtype=float)))

    def recount(self, coalition: frozenset[int]) -> Items | None:
        """Return the selection of these voters alone, or None if they cannot make one."""
        protocol, heard = deepcopy(self.unstarted), False
        members = np.isin(np.arange(len(self.rounds[-1][1])), list(coalition))
        try:
            for ballots, weights in self.rounds:
                if protocol.done:
                    break
                request = protocol.request()
                own = {v: _fit(request, ballots[v]) for v in coalition if v in ballots}
                heard = heard or any(len(ballot) for ballot in own.values())
                protocol.count(own, weights * members[: len(weights)])
        except QuorumError:
            return None
        return protocol.selection if heard else None


def value_ballots(
    history: BallotHistory,
    objective: Objective,
    names: Sequence[int | str],
    *,
    budget: int | None = None,
    seed: int = 0,
) -> Valuation:
    """Share out how much better the selection is than a random one, on `objective`.

    `names` labels the voters. `budget` is the most coalitions to count; the default is exact up
    to 10 sites.
    """
    if not history.rounds:
        raise InputError("there is nothing to value: no ballots were recorded")
    feasible, rng = history.unstarted.feasible, np.random.default_rng(seed)
    draws = (feasible.best(rng.random(feasible.num_items), rng) for _ in range(_RANDOM_SELECTIONS))
    chance = float(np.mean([objective.value(draw.tolist()) for draw in draws]))
    worth = cache(lambda items: objective.value(sorted(items)) - chance)

    voters = [voter for ballots, _ in history.rounds for voter in ballots]
    replies = np.bincount(np.array(voters, dtype=np.int64), minlength=len(names))
    heard = np.flatnonzero(replies).tolist()

    def utility(players: frozenset[int]) -> float:
        selection = history.recount(frozenset(heard[i] for i in players)) if players else None
        return 0.0 if selection is None else float(worth(frozenset(selection.tolist())))

    budget = max(1024, 20 * len(heard)) if budget is None else budget
    found = shapley_values(utility, len(heard), budget=budget, seed=rng)
    values, stderr = np.full((2, len(names)), np.nan)
    values[heard], stderr[heard] = found.values, found.stderr
    failures = _invitations(history, len(names)) - replies
    return Valuation(list(names), values, stderr, replies, failures, found.evaluations)


def _fit(request: Request, ballot: Items) -> Items:
    """Strike out the items that the coalition's own run no longer admits."""
    if isinstance(request, RankRequest):
        return ballot[request.candidates[ballot]][: request.max_length]
    return ballot


def _invitations(history: BallotHistory, num_voters: int) -> Items:
    protocol, counts = deepcopy(history.unstarted), np.zeros(num_voters, np.int64)
    for ballots, weights in history.rounds:
        counts[list({*protocol.invite(weights).tolist(), *ballots})] += 1
        protocol.count(ballots, weights)
    return counts
