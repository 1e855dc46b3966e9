"""How a run reaches its sites, whichever Flower API carries the messages."""

import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from flwr.app import Message, MessageType
from flwr.serverapp import Grid

from flwr_fsm import wire

SILENCE = wire.Failure("timeout", "no reply before the deadline")


class Call(NamedTuple):
    """One question, and the config for each node that is to get it."""

    server_round: int
    tensors: wire.Tensors
    configs: Mapping[int, Mapping[str, Any]]


class Link(ABC):
    """The nodes of a federation."""

    @abstractmethod
    def nodes(self) -> Collection[int]:
        """Return the ids of the connected nodes."""

    @abstractmethod
    def exchange(self, call: Call) -> dict[int, wire.Answer]:
        """Send `call`, and return the answers that arrive in time, by node."""


class GridLink(Link):
    """The nodes of a Message API `Grid`.

    With `order`, a simulation's node ids by client position, the run knows each node by that
    position, which stays the same from one engine or start to the next.
    """

    def __init__(self, grid: Grid, timeout: float, order: Sequence[int] = ()) -> None:
        self.grid = grid
        self.timeout = timeout
        self._node_ids = dict(enumerate(order))
        self._positions = {node: position for position, node in enumerate(order)}

    def nodes(self) -> Collection[int]:
        return {self._positions.get(node, node) for node in self.grid.get_node_ids()}

    def exchange(self, call: Call) -> dict[int, wire.Answer]:
        return self.answers(self.send(self.messages(call)))

    def messages(self, call: Call) -> list[Message]:
        # A request outlives its deadline only briefly, so a slow site builds up no backlog.
        ttl, group = self.timeout + 10, str(call.server_round)
        return [
            Message(
                wire.request_content(call.tensors, config),
                self._node_ids.get(node, node),
                MessageType.TRAIN,
                ttl=ttl,
                group_id=group,
            )
            for node, config in call.configs.items()
        ]

    def send(self, messages: Iterable[Message]) -> Iterable[Message]:
        return self.grid.send_and_receive(list(messages), timeout=self.timeout)

    def answers(self, replies: Iterable[Message]) -> dict[int, wire.Answer]:
        answers: dict[int, wire.Answer] = {}
        for reply in replies:
            node = reply.metadata.src_node_id
            if self._positions and node not in self._positions:
                continue  # The SuperLink's notice of an expired request.
            node = self._positions.get(node, node)
            twice = wire.Failure("invalid", "the site replied twice") if node in answers else None
            answers[node] = twice or wire.read_reply(reply)
        return answers


def wait_for_nodes(link: Link, count: int, seconds: float) -> Collection[int]:
    """Return the connected nodes once there are `count`, or at the deadline."""
    deadline = time.monotonic() + seconds
    while len(nodes := link.nodes()) < count and (left := deadline - time.monotonic()) > 0:
        time.sleep(min(left, 0.2))
    return nodes
