"""The site's side of a run: `NumPyClient` subclasses, and ways to put one in a ClientApp."""

from flwr_fsm.clients.base import SelectionClient
from flwr_fsm.clients.handler import answer
from flwr_fsm.clients.honest import HonestClient

__all__ = ["HonestClient", "SelectionClient", "answer"]
