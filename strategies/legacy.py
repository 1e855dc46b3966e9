"""The same run as deployed.py, on Flower's legacy API."""

from flwr.app import Context
from flwr.server import ServerAppComponents
from flwr.serverapp import ServerApp

from strategies.settings import make_strategy


def server_fn(context: Context) -> ServerAppComponents:
    return make_strategy(context).to_legacy().components()


app = ServerApp(server_fn=server_fn)
