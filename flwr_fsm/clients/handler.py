"""A `NumPyClient` behind the Message API."""

from flwr.app import Message
from flwr.client import NumPyClient

from flwr_fsm import wire
from flwr_fsm.clients.base import SelectionClient


def answer(client: NumPyClient, message: Message) -> Message:
    """Return the reply of `client` to a selection request, as a `client_fn` app would send it."""
    tensors, config = wire.read_request(message)
    if isinstance(client, SelectionClient) and _keeps_fit(client):
        arrays, examples, metrics = client.respond(tensors, config), 1, {}  # type: ignore[var-annotated]
    else:
        arrays, examples, metrics = client.fit([wire.unpack(t).copy() for t in tensors], config)
    return Message(wire.reply_content(map(wire.pack, arrays), examples, metrics), reply_to=message)


def _keeps_fit(client: SelectionClient) -> bool:
    """Tell whether `fit` would only pack the request again."""
    return getattr(client.fit, "__func__", None) is SelectionClient.fit
