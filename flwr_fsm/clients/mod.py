"""Selection in a deployed ClientApp, on either Flower API."""

from functools import partial
from typing import Any

from flwr.app import Context, Message
from flwr.clientapp.typing import ClientAppCallable

from flwr_fsm import wire
from flwr_fsm.clients.gate import Gate
from flwr_fsm.clients.handler import Fitted, LoadClient, handle
from flwr_fsm.clients.site import SiteClient, discreet
from flwr_fsm.flower_internals import is_secagg_stage
from flwr_fsm.privacy import masking
from flwr_fsm.privacy.ledger import LEDGER_KEY
from flwr_fsm.privacy.policy import POLICY_KEYS


def answer(message: Message, context: Context, load: LoadClient = SiteClient) -> Message:
    """Return a site's reply to a selection request: the body of an ``@app.train()`` function.

    The policy in the node config holds whatever `load` returns, and every reply is logged.

    Parameters
    ----------
    message, context
        As Flower passes them.
    load : callable
        From the context to the `NumPyClient` that answers. What it raises stays in the site's log.
    """
    with discreet(context.node_config):
        exposure: str | None = masking.UNMASKED
        if is_secagg_stage(message):
            masking.check_unmasking(message, context)
            exposure = masking.exposure(message, context)
        return handle(message, context, partial(_respond, context, load, exposure))


def _respond(
    context: Context,
    load: LoadClient,
    exposure: str | None,
    tensors: wire.Tensors,
    config: dict[str, Any],
) -> Fitted:
    node_config = dict(context.node_config)
    client = load(context)
    if isinstance(client, SiteClient):
        # `load` may have given it a config of its own making. The operator's policy prevails.
        own = {key: node_config[key] for key in (*POLICY_KEYS, LEDGER_KEY) if key in node_config}
        node_config = client.node_config = client.node_config | own
        client._exposure = exposure
        if type(client).fit is SiteClient.fit:
            return client._respond(tensors, config)
    return Gate(node_config, context.run_id, tensors, config, exposure).reply(client)


class SelectionMod:
    """A client mod that answers selection requests, and passes every other message on.

    Put it first in `mods`, so that mods meant for model updates never see a ballot.

    Parameters
    ----------
    load : callable
        As for `answer`.
    """

    def __init__(self, load: LoadClient = SiteClient) -> None:
        self.load = load

    def __call__(self, message: Message, context: Context, call_next: ClientAppCallable) -> Message:
        if wire.is_selection_request(message):
            return answer(message, context, self.load)
        return call_next(message, context)
