"""One run of a protocol: whom to ask, which replies count, and when to ask again."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from flwr.app import Array, ArrayRecord, MetricRecord

from flwr_fsm import wire
from flwr_fsm.arrays import Floats, Items
from flwr_fsm.errors import QuorumError
from flwr_fsm.protocols.base import Ballots, Protocol
from flwr_fsm.protocols.requests import SumRequest, Sums, beyond
from flwr_fsm.strategies.attendance import Attendance, Member, logger
from flwr_fsm.strategies.checkpoints import Checkpoint
from flwr_fsm.strategies.links import SILENCE, Call, Link
from flwr_fsm.strategies.options import Options
from flwr_fsm.strategies.result import Round, SelectionResult, problems
from flwr_fsm.strategies.secure import MIN_SITES
from flwr_fsm.wire import masked

Listener: TypeAlias = Callable[[Ballots, Floats], object]
"""Is told each counted round's ballots and weights, by voter number."""

EvaluateFn: TypeAlias = Callable[[int, ArrayRecord], MetricRecord | Mapping[str, Any] | None]
"""Gets the round, and the selection as it stands under the key ``"selection"``."""

_RESTING = wire.Failure(*SILENCE)
"""Stands for the answer of a site that keeps timing out, in a round in which it is not asked."""


class Run:
    """Alternate `ask` and `hear` until `done`. Both Flower APIs drive this one object."""

    def __init__(
        self, protocol: Protocol, options: Options, listeners: Sequence[Listener] = ()
    ) -> None:
        self.protocol = protocol.copy()
        self.options = options
        self.attendance = Attendance(protocol.feasible.num_items, protocol.seed, options)
        self.history: list[Round] = []
        self._listeners = listeners
        self._evaluations: dict[int, MetricRecord] = {}
        self.needed = 0  # The valid ballots that the open round needs.
        self._attempts = 0
        self._resumed = False
        self._checkpoint = None
        if options.checkpoint is not None:
            self._checkpoint = Checkpoint(Path(options.checkpoint), protocol, options)
            self._resumed = self._checkpoint.restore(self.protocol, self.attendance, self.history)
        if self._resumed:
            logger.info("Resuming from %s after round %s", options.checkpoint, len(self.history))

    @property
    def done(self) -> bool:
        return self.protocol.done

    def ask(self, link: Link) -> Call:
        """Return the next exchange. This may first wait for nodes and call the roll."""
        server_round, attendance = len(self.history) + 1, self.attendance
        if self._resumed:
            self._resumed = False
            attendance.reattach(link)
        self._weights = attendance.attend(link, server_round)
        if self._attempts:
            asked = self._invited = self._second_call()
        else:
            self._request = beyond(self.protocol.request(), self.protocol.feasible.labelled)
            self._ballots: dict[int, Items | Sums] = {}
            self._tried: set[int] = set()
            self._invited = self.protocol.invite(self._weights).tolist()
            self.needed = self.protocol.quorum(self._weights, self.options.needed)
            asked = [v for v in self._invited if attendance.voters[v].due <= server_round]
            if len(asked) < max(self.needed, MIN_SITES):
                asked = self._invited
        self._tried.update(self._invited)
        question = wire.Question(server_round, self._request, self.options.secure_aggregation)
        configs = {
            site.node: wire.SiteConfig(site.seed, attendance.fingerprint).encode()
            for site in [attendance.voters[voter] for voter in asked]
        }
        self._call = Call(
            server_round, wire.encode_question(question, attendance.num_items), configs
        )
        return self._call

    def hear(self, answers: Mapping[int, wire.Answer]) -> Round:
        """Check the answers to the last `ask`, and count the round if it has a quorum."""
        failures, received = {}, 0
        for voter in self._invited:
            node = self.attendance.voters[voter].node
            answer = answers.get(node, _RESTING)
            if isinstance(answer, wire.Failure):
                failures[node] = answer
                continue
            received += sum(map(len, answer))
            try:
                ballot = wire.decode_reply(answer, self._request, self._call.server_round)
                self._ballots[voter] = ballot
            except wire.WireError as error:
                failures[node] = wire.Failure("invalid", str(error))
        ballots = {voter: b for voter, b in self._ballots.items() if self._weights[voter]}
        if counted := len(ballots) >= self.needed and not self._worth_waiting_for(failures):
            self.protocol.count(ballots, self._weights)
            for listener in self._listeners:
                listener(ballots, self._weights)
        return self._close(failures, len(ballots), received, counted)

    def hear_mean(self, mean: Floats | None, failures: Mapping[int, wire.Failure]) -> Round:
        """Do as `hear`, given only the mean reply of the sites that did not fail."""
        sites = self.attendance.voters
        asked = [voter for voter in self._invited if sites[voter].node in self._call.configs]
        voters = [voter for voter in asked if sites[voter].node not in failures]
        heard = len(voters)
        counted = mean is not None and heard >= self.needed
        if mean is not None and counted:
            total = (
                masked.sums_total if isinstance(self._request, SumRequest) else masked.ballots_total
            )
            self.protocol.count_total(total(mean, heard), voters, self._weights)
        invited = [self.attendance.voters[voter].node for voter in self._invited]
        resting = {node: _RESTING for node in invited if node not in self._call.configs}
        received = 0 if mean is None else heard * mean.nbytes
        return self._close({**failures, **resting}, heard, received, counted)

    def evaluate(self, evaluate_fn: EvaluateFn) -> MetricRecord | None:
        """Keep, and return, what `evaluate_fn` says of the selection as it stands."""
        metrics = evaluate_fn(server_round := len(self.history), self.arrays())
        if metrics is not None:
            self._evaluations[server_round] = MetricRecord(dict(metrics))
        return self._evaluations.get(server_round)

    def arrays(self) -> ArrayRecord:
        """Return the selection as it stands, in the form that `evaluate_fn` gets."""
        return ArrayRecord({"selection": Array(np.array(self._selection(), np.int64))})

    def result(self) -> SelectionResult:
        """Return the result of a finished run."""
        if not self.done:
            raise QuorumError(
                f"the run is unfinished after {len(self.history)} rounds, and has no selection "
                f"yet: it may need {self.protocol.max_rounds} (the strategy's `max_rounds`)"
            )
        selection, catalogue = self._selection(), self.options.catalogue
        return SelectionResult(
            arrays=self.arrays(),
            train_metrics_clientapp={
                r.server_round: MetricRecord(r.tallies()) for r in self.history
            },
            evaluate_metrics_serverapp=dict(self._evaluations),
            selection=selection,
            ids=[item if catalogue is None else catalogue.ids[item] for item in selection],
            history=list(self.history),
            sites=[site.public() for site in self.attendance.voters],
            refused=[site.public() for site in self.attendance.outsiders.values()],
            explanation=self._named(self.protocol.explain()),
        )

    def _worth_waiting_for(self, failures: Mapping[int, wire.Failure]) -> bool:
        """Tell whether a site has just had its first error in a row, in a round that needs it."""
        if not self.protocol.needs_everyone or self._attempts or not self.options.max_retries:
            return False
        sites = (self.attendance.voters[voter] for voter in self._invited)
        return any(
            failures[s.node].kind == "error" and not s.raised for s in sites if s.node in failures
        )

    def _second_call(self) -> list[int]:
        """Return the voters to ask again, with stand-ins; at the last attempt, all of them."""
        untried = self.protocol.askable(self._weights)
        untried[list(self._tried)] = 0
        voters = set(self._tried)
        if self._attempts == self.options.max_retries and len(self._ballots) < self.needed:
            voters.update(np.flatnonzero(untried).tolist())
        elif untried.any() and len(self._ballots) < self.needed:
            voters.update(self.protocol.invite(untried).tolist())
        return sorted(v for v in voters if self._weights[v] and v not in self._ballots)

    def _close(
        self, failures: Mapping[int, wire.Failure], heard: int, received: int, counted: bool
    ) -> Round:
        """Add the exchange to the history, and then save, or allow one more attempt, or fail."""
        call = self._call
        sites = [self.attendance.voters[voter] for voter in self._invited]
        for site in sites:
            _note(site, failures.get(site.node), call.server_round)
        invalid = sum(failure.kind == "invalid" for failure in failures.values())
        tallies = len(sites) - len(failures), invalid, len(failures) - invalid
        sent = len(call.configs) * sum(map(len, call.tensors))
        selection = self.protocol.selection.tolist()
        self.history.append(Round(call.server_round, selection, *tallies, sent, received, counted))
        logger.info(
            "Round %s: %s valid, %s invalid, %s missing%s",
            *(call.server_round, *tallies, "" if counted else "; asking again"),
        )
        self._attempts = 0 if counted else self._attempts + 1
        if self._attempts > self.options.max_retries:
            raise QuorumError(
                f"no quorum after {self._attempts} attempts, with valid ballots from only {heard} "
                f"of {len(self._tried)} sites:{problems(s for s in sites if s.node in failures)}"
            )
        if counted and self._checkpoint:
            self._checkpoint.save(self.protocol, self.attendance, self.history)
        return self.history[-1]

    def _selection(self) -> list[int]:
        return list(
            self.history[-1].selection if self.history else self.protocol.selection.tolist()
        )

    def _named(self, evidence: Any, key: str = "") -> Any:
        """Replace the protocol's voter numbers with nodes and names."""
        if isinstance(evidence, dict):
            return {name: self._named(value, name) for name, value in evidence.items()}
        if isinstance(evidence, list):
            return [self._named(value, key) for value in evidence]
        if key == "voters":
            site = self.attendance.voters[evidence]
            return {"node": site.node, "name": site.name}
        return evidence


def _note(site: Member, failure: wire.Failure | None, server_round: int) -> None:
    """Keep count of how a site answered."""
    if failure is None:
        site.valid, site.raised = site.valid + 1, False
    else:
        if failure.reason != site.problem:
            logger.warning("No ballot from %s: %s", site, failure.reason)
        site.record(failure)
    if failure is SILENCE:
        site.strike(server_round)
    elif failure is not _RESTING:
        site.strikes = site.due = 0
