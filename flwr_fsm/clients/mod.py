"""Selection in a deployed ClientApp, on either Flower API."""

from flwr.app import Context, Message
from flwr.clientapp.typing import ClientAppCallable

from flwr_fsm import wire
from flwr_fsm.clients.handler import LoadClient, serve
from flwr_fsm.clients.site import SiteClient, discreet


def answer(message: Message, context: Context, load: LoadClient = SiteClient) -> Message:
    """Return a site's reply to a selection request: the body of an ``@app.train()`` function.

    Parameters
    ----------
    message, context
        As Flower passes them.
    load : callable
        From the context to the `NumPyClient` that answers. What it raises stays in the site's log.
    """
    with discreet():
        return serve(message, context, load)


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
