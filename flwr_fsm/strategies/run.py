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
from flwr_fsm.strategies.attendance import Attendance
from flwr_fsm.strategies.checkpoints import Checkpoint
from flwr_fsm.strategies.evidence import anonymous, named
from flwr_fsm.strategies.faults import lasting
from flwr_fsm.strategies.links import Call, Link
from flwr_fsm.strategies.member import RESTING, Member, logger
from flwr_fsm.strategies.options import Options
from flwr_fsm.strategies.result import Round, SelectionResult, problems
from flwr_fsm.wire import masked
from flwr_fsm.wire.masked import MIN_SITES

Listener: TypeAlias = Callable[[Ballots, Floats], object]
"""Is told each counted round's ballots and weights, by voter number."""

EvaluateFn: TypeAlias = Callable[[int, ArrayRecord], MetricRecord | Mapping[str, Any] | None]
"""Gets the round, and the selection as it stands under the key ``"selection"``."""


class Run:
    """Alternate `ask` and `hear` until `done`. Both Flower APIs drive this one object.

    With `recall`, it takes up even a checkpoint whose result was handed over.
    """

    def __init__(
        self,
        protocol: Protocol,
        options: Options,
        listeners: Sequence[Listener] = (),
        *,
        recall: bool = False,
    ) -> None:
        self.protocol = protocol.copy()
        self.options = options
        self.attendance = Attendance(protocol.feasible.num_items, protocol.seed, options)
        self.history: list[Round] = []
        self._listeners = listeners
        self._evaluations: dict[int, MetricRecord] = {}
        self.needed = 0  # The valid ballots that the open round needs.
        self.attempts = 0  # How often it has been asked in vain.
        self.asked = False  # Whether any site was, since this process took the run up.
        self._resumed = False
        self._checkpoint = None
        if options.checkpoint is not None:
            self._checkpoint = Checkpoint(Path(options.checkpoint), protocol, options)
            parts = self.protocol, self.attendance, self.history
            self._resumed = self._checkpoint.restore(*parts, closed_too=recall)
        if self._resumed and self.done and not recall:
            logger.warning(
                "%s holds a finished run, so no site is asked. The next start selects afresh",
                options.checkpoint,
            )
        elif self._resumed:
            logger.info("Resuming from %s after round %s", options.checkpoint, len(self.history))

    @property
    def done(self) -> bool:
        return self.protocol.done

    def ask(self, link: Link) -> Call:
        """Return the next exchange. This may first wait for nodes and call the roll."""
        server_round, attendance = len(self.history) + 1, self.attendance
        if self._resumed and not self.asked:
            attendance.reattach(link)
        self.asked = True
        self._weights = attendance.attend(link, server_round)
        if self.attempts:
            asked = self._invited = self._second_call()
        else:
            self._request = beyond(self.protocol.request(), self.protocol.feasible.labelled)
            self._ballots: dict[int, Items | Sums] = {}
            self._tried: set[int] = set()
            self._unheard: dict[int, Member] = {}
            self._invited = self.protocol.invite(self._weights).tolist()
            self.needed = self.protocol.quorum(self._weights, self._quorum_of)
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
            answer = answers.get(node, RESTING)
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
        resting = {node: RESTING for node in invited if node not in self._call.configs}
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
        sites = [site.public() for site in self.attendance.voters]
        evidence = self.protocol.explain()
        return SelectionResult(
            arrays=self.arrays(),
            train_metrics_clientapp={
                r.server_round: MetricRecord(r.tallies()) for r in self.history
            },
            evaluate_metrics_serverapp=dict(self._evaluations),
            selection=selection,
            ids=[item if catalogue is None else catalogue.ids[item] for item in selection],
            history=list(self.history),
            sites=sites,
            refused=[site.public() for site in self.attendance.outsiders.values()],
            missing=self.attendance.missing(),
            explanation=named(evidence, sites)
            if self.options.name_backers
            else anonymous(evidence),
        )

    def close_checkpoint(self) -> None:
        """Note that the result was handed over: the sites' records may change from now on."""
        if self._checkpoint:
            try:
                self._checkpoint.save(self.protocol, self.attendance, self.history, closed=True)
            except OSError as error:
                logger.warning("Delete %s before a new run: %s", self._checkpoint.path, error)

    def _quorum_of(self, asked: int) -> int:
        """A protocol that needs everyone also counts the sites that are not there to ask."""
        everyone = self.attendance.expected if self.protocol.needs_everyone else 0
        return self.options.needed(max(asked, everyone))

    def _worth_waiting_for(self, failures: Mapping[int, wire.Failure]) -> bool:
        """Tell whether a site has just had its first error in a row, in a round that needs it."""
        if not self.protocol.needs_everyone or self.attempts or not self.options.max_retries:
            return False
        sites = (self.attendance.voters[voter] for voter in self._invited)
        first = (failures[s.node] for s in sites if s.node in failures and not s.raised)
        return any(failure.kind == "error" and not lasting(failure) for failure in first)

    def _second_call(self) -> list[int]:
        """Return the voters to ask again, with stand-ins; at the last attempt, all of them."""
        untried = self.protocol.askable(self._weights)
        untried[list(self._tried)] = 0
        voters = set(self._tried)
        if self.attempts == self.options.max_retries and len(self._ballots) < self.needed:
            voters.update(np.flatnonzero(untried).tolist())
        elif untried.any() and len(self._ballots) < self.needed:
            voters.update(self.protocol.invite(untried).tolist())
        voters -= self._stuck()
        return sorted(v for v in voters if self._weights[v] and v not in self._ballots)

    def _stuck(self) -> set[int]:
        """Return the voters whom it is no use to ask the open question again."""
        return {voter for voter in self._tried if self.attendance.voters[voter].stuck}

    def _check_prospects(self, heard: int) -> None:
        """Fail if the open round is out of attempts, or of sites that might yet answer."""
        able = np.count_nonzero(self.protocol.askable(self._weights)) - len(self._stuck())
        fewest = max(self.needed, MIN_SITES * self.options.secure_aggregation)
        if able < fewest:
            cause = "too many sites have a failure that asking again cannot mend"
        elif self.attempts > self.options.max_retries:
            cause = f"no quorum after {self.attempts} attempts"
        else:
            return
        raise QuorumError(
            f"{cause}, with valid ballots from only {heard} of {len(self._tried)} sites:"
            + problems(self._unheard.values())
        )

    def _close(
        self, failures: Mapping[int, wire.Failure], heard: int, received: int, counted: bool
    ) -> Round:
        """Add the exchange to the history, and then save, or allow one more attempt, or fail."""
        call = self._call
        sites = [self.attendance.voters[voter] for voter in self._invited]
        for site in sites:
            site.note(failure := failures.get(site.node), call.server_round)
            if failure:
                self._unheard[site.node] = site
            elif self.attempts:
                self._unheard.pop(site.node, None)
        invalid = sum(failure.kind == "invalid" for failure in failures.values())
        missing = len(failures) - invalid + self.attendance.away
        tallies = len(sites) - len(failures), invalid, missing
        sent = len(call.configs) * sum(map(len, call.tensors))
        selection = self.protocol.selection.tolist()
        self.history.append(Round(call.server_round, selection, *tallies, sent, received, counted))
        logger.info(
            "Round %s: %s valid, %s invalid, %s missing%s",
            *(call.server_round, *tallies, "" if counted else "; not counted"),
        )
        self.attempts = 0 if counted else self.attempts + 1
        if not counted:
            self._check_prospects(heard)
            return self.history[-1]
        for site in self._unheard.values():
            site.lapsed = True
        if self._checkpoint:
            self._checkpoint.save(self.protocol, self.attendance, self.history)
        return self.history[-1]

    def _selection(self) -> list[int]:
        return list(
            self.history[-1].selection if self.history else self.protocol.selection.tolist()
        )
