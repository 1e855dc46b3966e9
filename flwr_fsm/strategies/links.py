"""How a run reaches its sites, whichever Flower API carries the messages."""

import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter
from typing import Any, NamedTuple

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid

from flwr_fsm import wire
from flwr_fsm.flower_internals import POLL_SECONDS, REMOTE_GRIDS, grid_kind, is_unreadable_reply
from flwr_fsm.strategies.polling import poll_apart, poll_together

SILENCE = wire.Failure("timeout", "no reply before the deadline")
NO_REPLY = wire.Failure("error", "no reply")
MAX_THREADS = 1024
"""The most sites that are waited for at once, where each needs a thread."""

_HEADING = attrgetter("metadata")


class Call(NamedTuple):
    """One question, and the config for each node that is to get it."""

    server_round: int
    tensors: wire.Tensors
    configs: Mapping[int, Mapping[str, Any]]


class Link(ABC):
    """The nodes of a federation."""

    complete = False
    """Whether all nodes are known to have connected, so that there are no stragglers."""

    @abstractmethod
    def nodes(self) -> Collection[int]:
        """Return the ids of the connected nodes."""

    @abstractmethod
    def exchange(self, call: Call) -> dict[int, wire.Answer]:
        """Send `call`, and return an answer or a failure for each of its nodes."""


class GridLink(Link):
    """The nodes of a Message API `Grid`.

    With `order`, a simulation's node ids by client position, the run knows each node by that
    position, which stays the same from one engine or start to the next.
    """

    def __init__(self, grid: Grid, timeout: float, order: Sequence[int] = ()) -> None:
        self.grid = grid
        self.timeout = timeout
        self.complete = bool(order) or is_complete(grid)
        self._kind = grid_kind(grid)
        self._order = order
        self._positions = {node: position for position, node in enumerate(order)}
        self._asked: list[int] = []
        self._one_by_one = False
        self._deadline = time.monotonic() + timeout

    def known_as(self, node_id: int) -> int:
        return self._positions[node_id] if self._order else node_id

    def node_id(self, node: int) -> int:
        return self._order[node] if self._order else node

    def nodes(self) -> Collection[int]:
        return set(map(self.known_as, self.grid.get_node_ids()))

    def exchange(self, call: Call) -> dict[int, wire.Answer]:
        return self.answers(self.send(self.messages(call)))

    def messages(self, call: Call) -> list[Message]:
        self._asked = list(map(self.node_id, call.configs))
        configs = dict(zip(self._asked, call.configs.values(), strict=True))
        # A request outlives its deadline only briefly, so a slow site builds up no backlog.
        ttl = self.timeout + 60.0
        return wire.request_messages(call.tensors, configs, ttl, str(call.server_round))

    def send(self, messages: Iterable[Message]) -> Iterable[Message]:
        """Return the replies that arrive in time.

        Flower raises on a reply that it cannot deserialize, and loses the others of its batch.
        On a grid that is not polled apart, each site gets a call of its own from then on.
        """
        messages = list(messages)
        if not self._one_by_one:
            self._deadline = time.monotonic() + self.timeout
            if (replies := self._send_batch(messages)) is not None:
                return replies
            self._one_by_one = True
            messages = list(map(_renewed, messages))
        self._deadline = time.monotonic() + self.timeout
        with ThreadPoolExecutor(MAX_THREADS) as pool:
            return list(itertools.chain.from_iterable(pool.map(self._send_alone, messages)))

    def answers(self, replies: Iterable[Message]) -> dict[int, wire.Answer]:
        """Match `replies` to the last `messages`. The SuperLink's own notices match none."""
        heard: dict[int, wire.Answer] = {}
        for reply in replies:
            node_id = reply.metadata.src_node_id
            twice = wire.Failure("invalid", "the site replied twice") if node_id in heard else None
            heard[node_id] = twice or wire.read_reply(reply)
        absence = self.absence()
        return {self.known_as(node_id): heard.get(node_id, absence) for node_id in self._asked}

    def absence(self) -> wire.Failure:
        """Return the failure of a site that has not answered the last messages."""
        return SILENCE if time.monotonic() >= self._deadline else NO_REPLY

    def _send_alone(self, message: Message) -> list[Message]:
        replies = self._send_batch([message])
        return [Message(RecordDict(), reply_to=message)] if replies is None else replies

    def _send_batch(self, messages: list[Message]) -> list[Message] | None:
        """Return the replies, or None if Flower failed to deserialize one."""
        try:
            if self._kind and not self._one_by_one:
                poll = poll_apart if self._kind in REMOTE_GRIDS else poll_together
                replies = poll(self.grid, messages, self.timeout, POLL_SECONDS[self._kind])
            else:
                replies = list(self.grid.send_and_receive(messages, timeout=self.timeout))
        except Exception as error:
            if is_unreadable_reply(error):
                return None
            raise
        # The sender named in a reply's body is the site's own claim: it must quote our request.
        ids = {sent.dst_node_id: sent.message_id for sent in map(_HEADING, messages)}
        return [
            reply
            for reply, said in zip(replies, map(_HEADING, replies), strict=True)
            if ids.get(said.src_node_id) in ("", said.reply_to_message_id)
        ]


def is_complete(grid: object) -> bool:
    """Tell whether `grid` says that all its nodes are there, as a `LocalGrid` does."""
    return getattr(grid, "all_connected", False) is True


def _renewed(message: Message) -> Message:
    """Return a copy that the SuperLink will take for a new message."""
    old = message.metadata
    return Message(
        message.content, old.dst_node_id, old.message_type, ttl=old.ttl, group_id=old.group_id
    )


def wait_for_nodes(link: Link, count: int, seconds: float) -> Collection[int]:
    """Return the connected nodes once there are `count`, or after `seconds`."""
    return wait_until(link, lambda nodes: len(nodes) >= count, time.monotonic() + seconds)


def wait_until(
    link: Link, enough: Callable[[Collection[int]], bool], deadline: float
) -> Collection[int]:
    """Return the connected nodes once they are `enough`, or at the deadline."""
    while not enough(nodes := link.nodes()) and (left := deadline - time.monotonic()) > 0:
        time.sleep(min(left, 0.2))
    return nodes
