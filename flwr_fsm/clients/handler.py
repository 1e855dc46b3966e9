"""A `NumPyClient` behind the Message API, with or without secure aggregation."""

from collections.abc import Callable
from typing import cast

from flwr.app import Context, Message
from flwr.client import NumPyClient
from flwr.client.mod import secaggplus_mod

from flwr_fsm import wire
from flwr_fsm.clients.base import SelectionClient
from flwr_fsm.flower_internals import is_secagg_stage

LoadClient = Callable[[Context], NumPyClient]


def serve(message: Message, context: Context, load: LoadClient) -> Message:
    """Return the reply to a selection request, as a `client_fn` app would send it.

    `load` is called only if the message needs a ballot: most stages of SecAgg+ do not.
    """
    if is_secagg_stage(message):
        return secaggplus_mod(message, context, lambda inner, _: _fit(load(context), inner))
    return _fit(load(context), message)


def _fit(client: NumPyClient, message: Message) -> Message:
    tensors, config = wire.read_request(message)
    if getattr(client.fit, "__func__", None) is SelectionClient.fit:
        respond = cast(SelectionClient, client).respond  # `fit` would only pack the request again.
        return wire.reply_message(message, map(wire.pack, respond(tensors, config)))
    arrays, examples, metrics = client.fit([wire.unpack(t).copy() for t in tensors], config)
    return wire.reply_message(message, map(wire.pack, arrays), examples, metrics)
