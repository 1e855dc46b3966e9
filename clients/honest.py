"""An honest site, on the Message API. Its node config names its records under `fsm-data`."""

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from flwr_fsm.clients import answer

app = ClientApp()


@app.train()
def vote(message: Message, context: Context) -> Message:
    return answer(message, context)
