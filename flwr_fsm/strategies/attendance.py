"""Who may vote: the roll call, and the voter number of each node that passed it."""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from flwr_fsm import wire
from flwr_fsm.arrays import Floats
from flwr_fsm.errors import InputError, QuorumError
from flwr_fsm.strategies.arrivals import Arrivals
from flwr_fsm.strategies.links import SILENCE, Call, Link, wait_for_nodes
from flwr_fsm.strategies.member import Member, logger
from flwr_fsm.strategies.options import Options
from flwr_fsm.strategies.result import Site, problems

MAX_DELIVERIES = 3
"""How often a voter may have the catalogue sent. Each time costs the run one more exchange."""

_ABSENT = "it never connected"
_AWAY = wire.Failure("error", "it left the federation during the run")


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
    away: int = 0
    """How many voters were not connected at the last look."""

    def __post_init__(self) -> None:
        if not isinstance(self.options.weights, Mapping | None):
            raise InputError("outside `simulate`, weights must be a mapping from node id to weight")
        catalogue = self.options.catalogue
        self.fingerprint = self.options.fingerprint if catalogue is None else catalogue.fingerprint

    @property
    def expected(self) -> int:
        """How many sites should take part, whether or not they passed the roll call."""
        return len(self.options.listed) or self.opening_size + len(self.outsiders)

    def attend(self, link: Link, server_round: int) -> Floats:
        """Call the roll for new nodes, and return each voter's weight: 0 for one that has left."""
        options = self.options
        if not self.voters:
            nodes = self._open(link)
        else:
            wanted = options.needed(self.opening_size)
            nodes = wait_for_nodes(link, wanted, options.patience)
            self._require(nodes, wanted, "quorum")
            if due := [n for n in self._strangers(nodes) if self.outsiders[n].due <= server_round]:
                self._admit(self._call(link, due), late_by=server_round - 1)
                self._turn_away(due, server_round)
        away = [voter for voter in self.voters if voter.node not in nodes]
        for voter in away:
            if voter.problem != _AWAY.reason:
                logger.warning("%s has left", voter)
            voter.record(_AWAY)
            voter.lapsed = True
        self.away = len(away)
        lacking = [v for v in self.voters if v.lacks_catalogue and v.deliveries < MAX_DELIVERIES]
        self._deliver(link, [voter for voter in lacking if voter.node in nodes])
        weights = np.array([self._weight(v.node) * (v.node in nodes) for v in self.voters])
        if (present := np.count_nonzero(weights)) < options.needed(self.opening_size):
            raise QuorumError(
                f"only {present} sites remain of the {self.opening_size} that opened the run"
                + problems([*away, *self.outsiders.values()])
            )
        return weights

    def look_again(self, link: Link) -> None:
        """Note the nodes that connected too late to be called."""
        for node in self._strangers(link.nodes()):
            if (member := self.outsiders[node]).problem in ("", _ABSENT):
                member.problem = "it connected too late to take part"

    def missing(self) -> list[Site]:
        """Return the sites that should have had a say, and had none in some round."""
        outside = [member for member in self.outsiders.values() if self._weight(member.node)]
        return [site.public() for site in [*(v for v in self.voters if v.lapsed), *outside]]

    def reattach(self, link: Link) -> None:
        """On resuming, follow a federation in which every node came back under a new id.

        That is a simulation or a SuperLink without authentication, started again. The names must
        match one to one, so that no site can take the place of one that is present.
        """
        known = {voter.node for voter in self.voters}
        patience = self.options.patience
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

    def _open(self, link: Link) -> Collection[int]:
        """Hold the opening roll call, again for nodes that fail it or connect meanwhile."""
        options, arrivals = self.options, Arrivals(link, self.options)
        nodes = arrivals.first()
        for node in self._strangers(options.listed.difference(nodes)):
            self.outsiders[node].problem = _ABSENT
        self._require(nodes, options.min_available_nodes, "min_available_nodes")
        heard: dict[int, wire.Introduction] = {}
        calls: Counter[int] = Counter()
        pending, spare = self._strangers(nodes), options.max_retries
        while pending and spare >= 0:
            heard |= self._call(link, pending)
            calls.update(pending)
            spare -= arrivals.closed  # Or nodes that keep coming could put the run off for ever.
            if not (pending := self._pending(nodes := arrivals.look(), heard, calls)):
                pending = self._pending(nodes := arrivals.stragglers(), heard, calls)
        expected = self._strangers([*nodes, *options.listed])
        wanted = self._wanted(len(expected))
        self._admit(heard)
        self.opening_size = len(self.voters)
        if self.opening_size < wanted:
            raise QuorumError(
                f"{self.opening_size} of {len(expected)} sites passed the roll call, and the run "
                f"needs {wanted}:{problems(self.outsiders.values())}"
            )
        self._turn_away([node for node in expected if node in nodes and self._problem(node)], 1)
        return nodes

    def _pending(
        self, nodes: Collection[int], heard: Collection[int], calls: Counter[int]
    ) -> list[int]:
        """Return the nodes that are worth a call, or another."""
        called = self._strangers(nodes)
        pending = [
            node
            for node in called
            if node not in heard
            and not self.outsiders[node].stuck
            and calls[node] <= self.options.max_retries
        ]
        if len(heard) < self._wanted(len(called)):
            return pending
        # The run could open, so it waits little for the others.
        return [n for n in pending if calls[n] < 2 and self._problem(n) != SILENCE.reason]

    def _wanted(self, called: int) -> int:
        options = self.options
        return max(options.min_available_nodes, options.needed(len(options.listed) or called))

    def _require(self, nodes: Collection[int], wanted: int, option: str) -> None:
        if len(nodes) < wanted:
            known = [*self.voters, *self.outsiders.values()]
            gone = ", ".join([str(site) for site in known if site.node not in nodes][:10])
            raise QuorumError(
                f"only {len(nodes)} nodes were connected after {self.options.patience:g} s, and "
                f"the run needs {wanted} (see {option})" + (gone and f". Not connected: {gone}")
            )

    def _strangers(self, nodes: Collection[int]) -> list[int]:
        """Return the nodes that are not voters, but could be."""
        strangers = sorted(set(nodes).difference([voter.node for voter in self.voters]))
        roster = self.options.roster
        for node in strangers:
            if node in self.outsiders:
                continue
            member = self.outsiders[node] = Member(node)
            if not self._weight(node):
                member.problem = f"{'the roster' if roster else '`weights`'} gives it no vote"
                logger.warning("Node %s is left out: %s", node, member.problem)
            elif roster:
                member.name, member.member = roster.names[node], roster.members[node]
        return [node for node in strangers if self._weight(node)]

    def _call(self, link: Link, nodes: list[int]) -> dict[int, wire.Introduction]:
        """Call the roll for these strangers, again with the catalogue for those that need it."""
        heard = self._introductions(link, [self.outsiders[node] for node in nodes], wire.RollCall())
        lacking = [self.outsiders[node] for node, said in heard.items() if not said.num_items]
        for member in lacking:
            member.problem = f"{wire.NO_CATALOGUE}: set fsm-catalogue there, or catalogue= here"
            member.stuck = self.options.catalogue is None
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
                said = wire.decode_introduction(answer)
                member.name = member.name if self.options.roster else said.name
                heard[node], member.stuck = said._replace(name=member.name), False
            except wire.WireError as error:
                member.record(wire.Failure("invalid", f"at the roll call: {error}"))
        return heard

    def _admit(self, heard: Mapping[int, wire.Introduction], late_by: int = 0) -> None:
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
                member.lapsed = late_by > 0
                member.problem = f"it joined after round {late_by}" if late_by else ""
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
        weights = self.options.site_weights
        return float(weights.get(node, 0)) if isinstance(weights, Mapping) else 1.0
