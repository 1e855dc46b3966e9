"""A `NumPyClient` behind the Message API, with or without secure aggregation."""

from collections.abc import Callable
from typing import Any, TypeAlias, cast

from flwr.app import Context, Message
from flwr.client import NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.common import NDArrays, Scalar

from flwr_fsm import wire
from flwr_fsm.clients.base import SelectionClient
from flwr_fsm.flower_internals import is_secagg_stage

LoadClient = Callable[[Context], NumPyClient]
Fitted: TypeAlias = tuple[NDArrays, int, dict[str, Scalar]]
"""What `fit` returns."""


def serve(message: Message, context: Context, load: LoadClient) -> Message:
    """Return a simulated site's reply, under no policy. A deployed site calls `answer`."""
    return handle(message, context, lambda tensors, config: fit(load(context), tensors, config))


def handle(
    message: Message, context: Context, respond: Callable[[wire.Tensors, dict[str, Any]], Fitted]
) -> Message:
    """Return the reply to a selection request, as a `client_fn` app would send it.

    `respond` is called only if the message needs a ballot: most stages of SecAgg+ do not.
    """

    def reply(request: Message, _: Context) -> Message:
        arrays, examples, metrics = respond(*wire.read_request(request))
        return wire.reply_message(request, map(wire.pack, arrays), examples, metrics)

    if is_secagg_stage(message):
        return secaggplus_mod(message, context, reply)
    return reply(message, context)


def fit(client: NumPyClient, tensors: wire.Tensors, config: dict[str, Any]) -> Fitted:
    """Call the client's `fit` on a packed request."""
    if getattr(client.fit, "__func__", None) is SelectionClient.fit:
        # `fit` would only pack the request again.
        return cast(SelectionClient, client).respond(tensors, config), 1, {}
    return client.fit([wire.unpack(t).copy() for t in tensors], config)
