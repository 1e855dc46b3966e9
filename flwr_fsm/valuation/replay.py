"""The value of each site in a selection run, found by counting its ballots again.

A coalition's selection is what the same protocol gives if only the coalition's recorded ballots
are counted, from the first round to the last. No site is asked anything more. The ballots answer
the questions of the real run, so this measures what a site's ballots did, and only approximates
what it would have said had the run gone otherwise.

Of FederatedGreedy and Census only the first question counts, which no site has influenced.
"""

import logging
import typing
from collections.abc import Callable, Collection
from functools import cache
from typing import Any, TypeGuard

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.errors import InputError
from flwr_fsm.objectives import Objective
from flwr_fsm.protocols.base import Ballots, Protocol
from flwr_fsm.protocols.requests import RankRequest
from flwr_fsm.protocols.summing import SummingProtocol
from flwr_fsm.temporary import attribute
from flwr_fsm.valuation.result import Valuation
from flwr_fsm.valuation.shapley.values import shapley_values

_RANDOM_DRAWS = 200


class _Strategy(typing.Protocol):
    """What is needed of a selection strategy."""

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
    >>> from flwr_fsm import FacilityLocation, FederatedGreedy, HonestClient, simulate
    >>> wanted, other = FacilityLocation([[1, 0, 0]] * 2), FacilityLocation([[0, 0, 1]])
    >>> recorder = BallotRecorder(strategy := FederatedGreedy(num_items=3, rank=1))
    >>> simulate(strategy, [HonestClient(wanted), HonestClient(other)]).selection
    [0]
    >>> valuation = recorder.value(wanted)
    >>> valuation[0] > 0 > valuation[1]
    True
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
        replay = self._replay()

        def utility(players: frozenset[int]) -> float:
            selection = replay.selection([heard[player] for player in players])
            return 0.0 if selection is None else objective.value(selection.tolist()) - chance

        budget = max(1024, 20 * len(heard)) if budget is None else budget
        found = shapley_values(utility, len(heard), budget=budget, seed=rng)
        voters = [site.node for site in result.sites]
        sites = sorted([*result.sites, *result.refused], key=lambda site: site.node)
        places = np.searchsorted([site.node for site in sites], [voters[voter] for voter in heard])
        values, stderr = np.full((2, len(sites)), np.nan)
        values[places], stderr[places] = found.values, found.stderr
        return Valuation(
            [site.node for site in sites],
            values,
            stderr,
            np.array([site.valid for site in sites]),
            np.array([site.invalid + site.missing for site in sites]),
            found.evaluations,
            roster=self._run.options.roster,
        )

    def recount(self, voters: Collection[int]) -> Items | None:
        """Return the selection of these voters alone, or None if they never named an item."""
        return self._replay().selection(voters)

    def _replay(self) -> "_Replay | _Recount":
        if isinstance(protocol := self.strategy.protocol, SummingProtocol):
            return _Recount(protocol, self._rounds)
        return _Replay(protocol, self._rounds)

    def _record(self, ballots: Ballots, weights: Floats) -> None:
        if self._run is not self.strategy.run:
            self._run, self._rounds = self.strategy.run, []
        if isinstance(protocol := self._run.protocol, SummingProtocol):
            # This round's question is settled already, unless turns remain.
            later = protocol.state["questions"] > (0 if protocol.state["turn"] else 1)
            ballots = {} if later else ballots
        self._rounds.append((dict(ballots), np.array(weights, dtype=float)))


class _Recount:
    """Settles the first question of a protocol on sums, from some of its answers."""

    def __init__(self, protocol: SummingProtocol, rounds: list[tuple[Ballots, Floats]]) -> None:
        self._protocol, self._size = protocol, len(rounds[-1][1]) if rounds else 0
        self._answers = {
            v: (sums, weights[v]) for cast, weights in rounds for v, sums in cast.items()
        }

    def selection(self, voters: Collection[int]) -> Items | None:
        weights, answers = np.zeros(self._size), {}
        for voter in self._answers.keys() & set(voters):
            answers[voter], weights[voter] = self._answers[voter]
        if not answers:
            return None
        protocol = self._protocol.copy()
        # A warning about a small coalition would pass for one about the run.
        with attribute(logging.getLogger("flwr.fsm"), "disabled", True):
            protocol.count(answers, weights)
        return protocol.proposal


class _Replay:
    """Runs a protocol from its start on some of the ballots of a finished run."""

    def __init__(self, protocol: Protocol, rounds: list[tuple[Ballots, Floats]]) -> None:
        self._fresh = protocol.copy
        self._rounds = rounds
        self._asked: list[RankRequest | None] = []
        real = self._fresh()
        for ballots, weights in rounds:
            request = real.request()
            self._asked.append(request if isinstance(request, RankRequest) else None)
            real.count(ballots, weights)
        self._preferences = cache(self._merge_ballots)

    def selection(self, voters: Collection[int]) -> Items | None:
        if not any(len(ballots.get(voter, ())) for ballots, _ in self._rounds for voter in voters):
            return None
        protocol = self._fresh()
        members = np.isin(np.arange(len(self._rounds[-1][1])), list(voters))
        while not protocol.done and protocol.round < protocol.max_rounds:
            time = min(protocol.round, len(self._rounds) - 1)
            ballots, weights = self._rounds[time]
            own = {voter: ballots[voter] for voter in voters if voter in ballots}
            if (asked := self._asked[time]) and _differs(request := protocol.request(), asked):
                own = {voter: self._answer(voter, time, request) for voter in own}
            protocol.count(own, weights * members[: len(weights)])
        return protocol.selection

    def _answer(self, voter: int, time: int, request: RankRequest) -> Items:
        """Answer a question that the voter was never asked."""
        items = self._preferences(voter, time)
        return items[request.candidates[items]][: request.max_length]

    def _merge_ballots(self, voter: int, time: int) -> Items:
        """List the items that the voter named: its free choices first, those nearest `time`."""
        cast = [
            (asked.is_review, abs(other - time), other)
            for other, asked in enumerate(self._asked)
            if asked and voter in self._rounds[other][0]
        ]
        items = np.concatenate([self._rounds[other][0][voter] for *_, other in sorted(cast)])
        return np.asarray(items[np.sort(np.unique(items, return_index=True)[1])])


def _differs(request: object, asked: RankRequest) -> TypeGuard[RankRequest]:
    return isinstance(request, RankRequest) and not (
        request.max_length == asked.max_length
        and np.array_equal(request.candidates, asked.candidates)
    )
