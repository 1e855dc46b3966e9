"""A Flower `Grid` whose nodes are calls in this process."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from flwr.app import Context, Error, Message, RecordDict, UserConfig
from flwr.serverapp import Grid

from flwr_fsm.flower_internals import CLIENT_RAISED, FlowerRun, allow_messages, set_message_id
from flwr_fsm.wire import copy_content, is_selection_request

App: TypeAlias = Callable[[Message, Context], Message]
"""A `ClientApp`, or a function that acts as one."""

_RUN_ID = 1
_FIRST_NODE_ID = 1000


class LocalGrid(Grid):
    """Hands each message straight to a ClientApp. It serves any strategy, on either Flower API.

    Nothing is started, no socket is opened, and timeouts do not apply. A ClientApp that raises
    sends an error reply, as it would from a SuperNode.

    Parameters
    ----------
    client_app : ClientApp
    num_nodes : int
        Each node gets ``partition-id`` and ``num-partitions`` in its node config.
    run_config : dict, optional

    Attributes
    ----------
    contexts : dict
        Each node's `Context` by node id, in partition order. A node that is removed has left.
    last_error : Exception or None
        The last exception that the ClientApp raised.
    all_connected : bool
        True, so that a strategy waits for no stragglers. Clear it to have nodes connect late.
    """

    all_connected = True

    def __init__(
        self, client_app: App, num_nodes: int, run_config: UserConfig | None = None
    ) -> None:
        self.client_app = client_app
        self.contexts = {
            node: Context(
                _RUN_ID,
                node,
                {"partition-id": partition, "num-partitions": num_nodes},
                RecordDict(),
                dict(run_config or {}),
            )
            for partition, node in enumerate(range(_FIRST_NODE_ID, _FIRST_NODE_ID + num_nodes))
        }
        self.last_error: Exception | None = None
        self._run = FlowerRun.create_empty(_RUN_ID)
        self._message_ids = map(str, itertools.count())
        self._replies: dict[str, Message] = {}
        allow_messages(_RUN_ID)

    def set_run(self, run: Any) -> None:
        self._run = run

    @property
    def run(self) -> Any:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> list[int]:
        return list(self.contexts)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        message_ids = []
        for message in messages:
            set_message_id(message, message_id := next(self._message_ids))
            message_ids.append(message_id)
            if context := self.contexts.get(message.metadata.dst_node_id):
                self._replies[message_id] = self._deliver(message, context)
        return message_ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        return [self._replies.pop(key) for key in message_ids if key in self._replies]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        return self.pull_messages(self.push_messages(messages))

    def _deliver(self, message: Message, context: Context) -> Message:
        # Other strategies send one content to many nodes, and apps and mods edit what they get.
        if not is_selection_request(message):
            message.content = copy_content(message.content)
        try:
            return self.client_app(message, context)
        except Exception as error:
            self.last_error = error
            return error_reply(message, error)


def error_reply(message: Message, error: Exception) -> Message:
    """Return the reply of a simulated node that raised `error`."""
    reason = f"{type(error).__name__}: {error}"
    return Message(Error(CLIENT_RAISED, reason), reply_to=message)
