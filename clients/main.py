"""The ClientApp that `flwr run .` starts. It hands over to the one that `client` names."""

from dataclasses import replace
from importlib import import_module

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from clients import demo
from flwr_fsm.errors import check_word

APPS = ("simulation", "honest", "legacy", "attacker", "custom_objective", "training")
PARTNERS = {"simulation": "simulation", "legacy": "legacy", "select_then_train": "training"}
"""The app that goes with each `server`, where that is not the honest site."""

app = ClientApp()


@app.train()
@app.query()
def hand_over(message: Message, context: Context) -> Message:
    config = context.run_config
    name = context.node_config.get("client") or config["client"]
    name = check_word("client", name or PARTNERS.get(str(config["server"]), "honest"), APPS)
    if name != "simulation" and not config["catalogue"]:
        context = replace(context, node_config=demo.with_records(context.node_config))
    reply: Message = import_module(f"clients.{name}").app(message, context)
    return reply
