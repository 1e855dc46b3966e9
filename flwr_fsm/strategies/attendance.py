"""Who may vote: the roll call, and the voter number of each node that passed it."""

import hashlib
import logging
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from flwr_fsm import wire
from flwr_fsm.arrays import Floats
from flwr_fsm.errors import InputError, QuorumError
from flwr_fsm.strategies.links import SILENCE, Call, Link, wait_for_nodes
from flwr_fsm.strategies.options import Options
from flwr_fsm.strategies.result import Site, problems

logger = logging.getLogger("flwr.fsm")

MAX_DELIVERIES = 3
"""How often a voter may have the catalogue sent. Each time costs the run one more exchange."""


@dataclass
class Member(Site):
    """A site, and what the server keeps about it between rounds."""

    seed: int = 0
    strikes: int = 0
    """Timeouts in a row, or, before it is admitted, failed roll calls."""
    due: int = 0
    """The first round in which it is worth asking again."""
    deliveries: int = 0
    lacks_catalogue: bool = False
    raised: bool = False
    """Whether its last answer was an error of its own."""

    def record(self, failure: wire.Failure) -> None:
        self.invalid += failure.kind == "invalid"
        self.missing += failure.kind != "invalid"
        self.problem, self.raised = failure.reason, failure.kind == "error"
        self.lacks_catalogue = wire.NO_CATALOGUE in failure.reason

    def strike(self, server_round: int) -> None:
        """Ask ever more rarely, so that a site that hangs does not cost a timeout every round."""
        self.due = server_round + 2 ** min(self.strikes, 6)
        self.strikes += 1

    def public(self) -> Site:
        return Site(self.node, self.name, self.valid, self.invalid, self.missing, self.problem)


@dataclass
class Attendance:
    """The sites of one run. A node id is the only identity, and has at most one vote."""

    num_items: int
    seed: int
    options: Options
    fingerprint: str | None = field(init=False)
    voters: list[Member] = field(default_factory=list)
    outsiders: dict[int, Member] = field(default_factory=dict)
    """The nodes that have not passed the roll call."""
    opening_size: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.options.weights, Mapping | None):
            raise InputError("outside `simulate`, weights must be a mapping from node id to weight")
        catalogue = self.options.catalogue
        self.fingerprint = self.options.fingerprint if catalogue is None else catalogue.fingerprint

    def attend(self, link: Link, server_round: int) -> Floats:
        """Call the roll for new nodes, and return each voter's weight: 0 for one that has left."""
        options = self.options
        wanted = options.needed(self.opening_size) if self.voters else options.min_available_nodes
        patience = min(options.connect_timeout, options.timeout)
        nodes = wait_for_nodes(link, wanted, patience)
        if len(nodes) < wanted:
            raise QuorumError(
                f"only {len(nodes)} nodes were connected after {patience:g} s, and the run needs "
                f"{wanted} (see {'quorum' if self.voters else 'min_available_nodes'})"
            )
        if not self.voters:
            nodes = self._open(link, nodes)
        elif due := [n for n in self._strangers(nodes) if self.outsiders[n].due <= server_round]:
            self._admit(self._call(link, due))
            self._turn_away(due, server_round)
        lacking = [v for v in self.voters if v.lacks_catalogue and v.deliveries < MAX_DELIVERIES]
        self._deliver(link, [voter for voter in lacking if voter.node in nodes])
        weights = np.array([self._weight(v.node) * (v.node in nodes) for v in self.voters])
        if (present := np.count_nonzero(weights)) < options.needed(self.opening_size):
            raise QuorumError(
                f"only {present} sites remain of the {self.opening_size} that opened the run"
                + problems(self.outsiders.values())
            )
        return weights

    def reattach(self, link: Link) -> None:
        """On resuming, follow a federation in which every node came back under a new id.

        That is a simulation or a SuperLink without authentication, started again. The names must
        match one to one, so that no site can take the place of one that is present.
        """
        known = {voter.node for voter in self.voters}
        patience = min(self.options.connect_timeout, self.options.timeout)
        nodes = wait_for_nodes(link, self.options.needed(self.opening_size), patience)
        if known.isdisjoint(nodes):
            nodes = wait_for_nodes(link, self.opening_size, patience)
        if not known.isdisjoint(nodes):
            return
        heard = self._call(link, self._strangers(nodes))
        arrivals = sorted((said.name, node) for node, said in heard.items())
        voters = sorted(self.voters, key=lambda voter: voter.name)
        if [name for name, _ in arrivals] == [voter.name for voter in voters]:
            for voter, (_, node) in zip(voters, arrivals, strict=True):
                voter.node = self.outsiders.pop(node).node
        else:
            logger.warning("The nodes and their names are not the checkpoint's: all join as new")

    def _open(self, link: Link, nodes: Collection[int]) -> Collection[int]:
        """Hold the opening roll call, again for nodes that fail it or connect meanwhile."""
        heard: dict[int, wire.Introduction] = {}
        pending = self._strangers(nodes)
        calls: Counter[int] = Counter()
        for _ in range(1 + self.options.max_retries):
            heard |= self._call(link, pending)
            calls.update(pending)
            nodes = link.nodes()
            called = self._strangers(nodes)
            wanted = max(self.options.min_available_nodes, self.options.needed(len(called)))
            pending = [node for node in called if node not in heard]
            if len(heard) >= wanted:  # The run could open, so it waits little for the others.
                pending = [
                    n for n in pending if calls[n] < 2 and self._problem(n) != SILENCE.reason
                ]
            if not pending:
                break
        self._admit(heard)
        self.opening_size = len(self.voters)
        if self.opening_size < wanted:
            raise QuorumError(
                f"{self.opening_size} of {len(called)} sites passed the roll call, and the run "
                f"needs {wanted}:{problems(self.outsiders.values())}"
            )
        self._turn_away([node for node in called if self._problem(node)], 1)
        return nodes

    def _strangers(self, nodes: Collection[int]) -> list[int]:
        """Return the nodes that are not voters, but could be."""
        strangers = sorted(set(nodes).difference([voter.node for voter in self.voters]))
        for node in strangers:
            if node not in self.outsiders:
                self.outsiders[node] = Member(node)
                if not self._weight(node):
                    self.outsiders[node].problem = "`weights` gives it no vote"
                    logger.info("Node %s is left out: `weights` gives it no vote", node)
        return [node for node in strangers if self._weight(node)]

    def _call(self, link: Link, nodes: list[int]) -> dict[int, wire.Introduction]:
        """Call the roll for these strangers, again with the catalogue for those that need it."""
        heard = self._introductions(link, [self.outsiders[node] for node in nodes], wire.RollCall())
        lacking = [self.outsiders[node] for node, said in heard.items() if not said.num_items]
        for member in lacking:
            member.problem = f"{wire.NO_CATALOGUE}: set fsm-catalogue there, or catalogue= here"
            del heard[member.node]
        return heard | self._deliver(link, lacking)

    def _deliver(self, link: Link, members: list[Member]) -> dict[int, wire.Introduction]:
        if self.options.catalogue is None or not members:
            return {}
        arrays = self.options.catalogue.to_arrays()
        if (size := sum(array.nbytes for array in arrays.values())) > wire.MAX_BYTES:
            raise InputError(
                f"the catalogue takes {size:,} bytes, and a site accepts {wire.MAX_BYTES:,}: "
                "give each site the file, under fsm-catalogue"
            )
        for member in members:
            member.deliveries += 1
            member.lacks_catalogue = False
        logger.info("Sending the catalogue to %s sites", len(members))
        return self._introductions(link, members, wire.RollCall(arrays))

    def _introductions(
        self, link: Link, members: list[Member], roll_call: wire.RollCall
    ) -> dict[int, wire.Introduction]:
        question = wire.Question(0, roll_call, self.options.secure_aggregation)
        config = wire.SiteConfig(fingerprint=self.fingerprint).encode()
        configs = {member.node: config for member in members}
        answers = link.exchange(Call(0, wire.encode_question(question, self.num_items), configs))
        heard = {}
        for member in members:
            answer = answers[node := member.node]
            if isinstance(answer, wire.Failure):
                member.record(answer)
                continue
            try:
                heard[node] = wire.decode_introduction(answer)
                member.name = heard[node].name
            except wire.WireError as error:
                member.record(wire.Failure("invalid", f"at the roll call: {error}"))
        return heard

    def _admit(self, heard: Mapping[int, wire.Introduction]) -> None:
        if self.fingerprint is None:
            self.fingerprint = self._agreed_fingerprint(heard)
        namesakes = Counter(voter.name for voter in self.voters)
        for node, said in sorted(heard.items(), key=lambda pair: (pair[1].name, pair[0])):
            member = self.outsiders[node]
            if said.num_items != self.num_items:
                member.problem = f"its catalogue has {said.num_items} items, not {self.num_items}"
            elif said.fingerprint != self.fingerprint and not self._unchecked(said):
                member.problem = (
                    "its catalogue, item order or metric differs: its fingerprint is "
                    f"{said.fingerprint[:16]!r}, and the run's is {self.fingerprint[:16]!r}"
                )
            else:
                key = f"{self.seed} {namesakes[said.name]} {said.name}".encode()
                member.seed = int.from_bytes(hashlib.blake2b(key, digest_size=7).digest())
                member.strikes = member.due = 0
                member.problem = ""
                namesakes[said.name] += 1
                self.voters.append(self.outsiders.pop(node))

    def _unchecked(self, said: wire.Introduction) -> bool:
        """Tell whether a client built in Python has made no claim about the server's catalogue."""
        return not said.fingerprint and self.options.catalogue is not None

    def _agreed_fingerprint(self, heard: Mapping[int, wire.Introduction]) -> str:
        held = {
            n: said.fingerprint for n, said in heard.items() if said.num_items == self.num_items
        }
        if not held:
            return ""
        ((fingerprint, holders),) = Counter(held.values()).most_common(1)
        if 2 * holders <= len(held):
            for node, theirs in held.items():
                self.outsiders[node].problem = f"holds the catalogue {theirs[:16]!r}"
            raise QuorumError(
                "the sites differ in catalogue, item order or metric, and none has a majority:"
                + problems(self.outsiders.values())
            )
        return fingerprint

    def _turn_away(self, nodes: list[int], server_round: int) -> None:
        for member in filter(None, map(self.outsiders.get, nodes)):
            if not member.strikes:
                logger.warning("%s did not pass the roll call: %s", member, member.problem)
            member.strike(server_round)

    def _problem(self, node: int) -> str:
        return self.outsiders[node].problem if node in self.outsiders else ""

    def _weight(self, node: int) -> float:
        weights = self.options.weights
        return float(weights.get(node, 0)) if isinstance(weights, Mapping) else 1.0
