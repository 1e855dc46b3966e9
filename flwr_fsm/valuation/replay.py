"""The value of each site in a selection run, found by counting its ballots again.

A coalition's selection is what the same protocol gives if only the coalition's recorded ballots
are counted, from the first round to the last. No site is asked anything more. The ballots answer
the questions of the real run, so this measures what a site's ballots did, and not what it would
have said had the run gone otherwise.
"""

import typing
from collections.abc import Callable, Collection
from copy import deepcopy
from typing import Any

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.errors import InputError
from flwr_fsm.objectives import Objective
from flwr_fsm.protocols.base import Ballots, Protocol
from flwr_fsm.protocols.requests import RankRequest, Request
from flwr_fsm.valuation.result import Valuation
from flwr_fsm.valuation.shapley import shapley_values

_RANDOM_DRAWS = 200


class _Strategy(typing.Protocol):
    """What is needed of FedCG, RobustFSM or ProportionalGreedy."""

    protocol: Protocol
    listeners: list[Callable[[Ballots, Floats], object]]

    @property
    def run(self) -> Any: ...

    @property
    def result(self) -> Any: ...


class BallotRecorder:
    """Keeps the ballots of a selection strategy's next runs. Call `value` after one.

    Examples
    --------
    >>> recorder = BallotRecorder(strategy)  # doctest: +SKIP
    >>> simulate(strategy, clients)  # doctest: +SKIP
    >>> print(recorder.value(validation_objective))  # doctest: +SKIP
    """

    def __init__(self, strategy: _Strategy) -> None:
        if not hasattr(strategy, "listeners"):
            raise InputError("BallotRecorder takes a selection strategy; for training, use Valued")
        self.strategy = strategy
        self._run: Any = None
        self._rounds: list[tuple[Ballots, Floats]] = []
        strategy.listeners.append(self._record)

    def value(self, objective: Objective, *, budget: int | None = None, seed: int = 0) -> Valuation:
        """Share out how much better the selection is than a random one.

        Parameters
        ----------
        objective
            The server's own measure of a selection.
        budget
            The most coalitions to count. The default is exact up to 10 sites.
        """
        result, feasible = self.strategy.result, self.strategy.protocol.feasible
        if self._run is not self.strategy.run or len(self._rounds) != self._run.protocol.round:
            raise InputError(
                "not all ballots were recorded. Create the recorder before the run; a resumed "
                "run, or one under secure aggregation, cannot be valued"
            )
        if objective.num_items != feasible.num_items:
            raise InputError(
                f"the objective has {objective.num_items} items, the run {feasible.num_items}"
            )
        rng = np.random.default_rng(seed)
        draws = (feasible.best(rng.random(feasible.num_items), rng) for _ in range(_RANDOM_DRAWS))
        chance = float(np.mean([objective.value(draw.tolist()) for draw in draws]))
        heard = sorted({voter for ballots, _ in self._rounds for voter in ballots})

        def utility(players: frozenset[int]) -> float:
            selection = self.recount([heard[player] for player in players])
            return 0.0 if selection is None else objective.value(selection.tolist()) - chance

        budget = max(1024, 20 * len(heard)) if budget is None else budget
        found = shapley_values(utility, len(heard), budget=budget, seed=rng)
        sites = [*result.sites, *result.refused]
        values, stderr = np.full((2, len(sites)), np.nan)
        values[heard], stderr[heard] = found.values, found.stderr
        return Valuation(
            [site.node for site in sites],
            values,
            stderr,
            np.array([site.valid for site in sites]),
            np.array([site.invalid + site.missing for site in sites]),
            found.evaluations,
        )

    def recount(self, voters: Collection[int]) -> Items | None:
        """Return the selection of these voters alone, or None if they never named an item."""
        if not any(len(ballots.get(voter, ())) for ballots, _ in self._rounds for voter in voters):
            return None
        protocol = deepcopy(self.strategy.protocol)
        members = np.isin(np.arange(len(self._rounds[-1][1])), list(voters))
        for ballots, weights in self._rounds:
            if protocol.done:
                break
            request = protocol.request()
            own = {voter: _fit(request, ballots[voter]) for voter in voters if voter in ballots}
            protocol.count(own, weights * members[: len(weights)])
        return protocol.selection

    def _record(self, ballots: Ballots, weights: Floats) -> None:
        if self._run is not self.strategy.run:
            self._run, self._rounds = self.strategy.run, []
        self._rounds.append((dict(ballots), np.array(weights, dtype=float)))


def _fit(request: Request, ballot: Items) -> Items:
    """Strike out the items that the coalition's own run no longer admits."""
    if isinstance(request, RankRequest):
        return ballot[request.candidates[ballot]][: request.max_length]
    return ballot
