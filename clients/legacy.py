"""The same site as honest.py, on Flower's legacy API."""

from flwr.app import Context
from flwr.client import Client
from flwr.clientapp import ClientApp

from flwr_fsm.clients import SiteClient


def client_fn(context: Context) -> Client:
    return SiteClient(context).to_client()


app = ClientApp(client_fn=client_fn)
