"""The site's side of a run: `NumPyClient` subclasses, and ways to put one in a ClientApp."""

from flwr_fsm.clients.base import SelectionClient
from flwr_fsm.clients.honest import HonestClient
from flwr_fsm.clients.mod import SelectionMod, answer
from flwr_fsm.clients.site import SiteClient

__all__ = ["HonestClient", "SelectionClient", "SelectionMod", "SiteClient", "answer"]
