"""A deployed site: its data comes from its node config, and its errors stay in its own log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flwr.app import Context
from flwr.client import NumPyClient
from flwr.common import NDArrays, Scalar

from flwr_fsm import wire
from flwr_fsm.clients.base import SelectionClient
from flwr_fsm.clients.gate import Gate
from flwr_fsm.clients.handler import Fitted
from flwr_fsm.clients.honest import HonestClient
from flwr_fsm.clients.node_config import LAYOUT, READING, NodeConfig, keywords
from flwr_fsm.errors import FsmError
from flwr_fsm.objectives import Objective
from flwr_fsm.protocols.bounded import Bounds

if TYPE_CHECKING:
    from flwr_fsm.data.site_cache import OpenSite


class SiteError(FsmError):
    """A site's failure, in words that may leave the site."""


@contextmanager
def discreet(node_config: NodeConfig) -> Iterator[None]:
    """Keep errors in the site's log: Flower sends their text to the server, and it may quote data.

    A complaint about the request itself passes. A site with a budget keeps even the kind back.
    """
    try:
        yield
    except (wire.WireError, SiteError):
        raise
    except Exception as error:
        logging.getLogger("flwr.fsm").error(
            "This site cannot answer the selection request: %s",
            error,
            exc_info=not isinstance(error, FsmError),
        )
        kind = "" if "fsm-epsilon" in node_config else f" with {type(error).__name__}"
        raise SiteError(f"the site failed{kind}; the cause is in its own log") from None


def open_records(
    node_config: NodeConfig, catalogue: str | Path, refresh: bool = False
) -> "OpenSite":
    """Return the records that a node config names, lined up with this catalogue."""
    # A simulation imports this package too, and needs no file readers.
    from flwr_fsm.data.layout import Layout
    from flwr_fsm.data.site_cache import open_site

    return open_site(
        node_config["fsm-data"],
        catalogue,
        layout=Layout(**keywords(node_config, LAYOUT)),
        private="fsm-epsilon" in node_config,
        refresh=refresh,
        **keywords(node_config, READING),
    )


class SiteClient(NumPyClient):
    """The site whose node config names its records under ``fsm-data``, and sets its policy.

    It selects from the file under ``fsm-catalogue``, or else from the catalogue that the server
    sends. Its similarities are cached on disk. Override `voter` to change how it votes.
    """

    _exposure: str | None = "its app has no SelectionMod to mask the reply"

    def __init__(self, context: Context) -> None:
        self.run_config = context.run_config
        self.node_config = context.node_config
        self._run_id = context.run_id

    def voter(self, objective: Objective) -> SelectionClient:
        """Return the client that votes, given the objective of this site's records."""
        return HonestClient(objective)

    def fit(self, parameters: NDArrays, config: dict[str, Scalar]) -> Fitted:
        with discreet(self.node_config):
            return self._respond(tuple(map(wire.pack, parameters)), config)

    def _respond(self, tensors: wire.Tensors, config: dict[str, Any]) -> Fitted:
        gate = Gate(self.node_config, self._run_id, tensors, config, self._exposure)
        if "fsm-data" not in self.node_config:
            raise SiteError("the site's node config does not name its records under fsm-data")
        roll_call, name = wire.decode_roll_call(tensors), str(self.node_config.get("fsm-name", ""))
        if (site := self._open(roll_call, gate.fingerprint)) is None:
            if roll_call is None:
                raise SiteError(wire.NO_CATALOGUE)
            return wire.encode_introduction(wire.Introduction(name, "", 0)), 1, {}
        client = self.voter(site.objective)
        client.name, client.fingerprint = name or client.name, site.fingerprint
        if isinstance(client, HonestClient):
            if client.size == client.objective.size:
                client.size = site.size
            if client.bounds.units is None:
                own = client.objective is site.objective
                client.bounds = site.bounds if own else Bounds(site.bounds.units)
        return gate.reply(client, site.columns)

    def _open(self, roll_call: wire.RollCall | None, fingerprint: str) -> "OpenSite | None":
        """Return None if the site has no catalogue yet."""
        from flwr_fsm.data.site_cache import LostCatalogueError, keep_catalogue, kept_catalogue

        catalogue: str | Path | None
        if "fsm-catalogue" in self.node_config:
            catalogue = str(self.node_config["fsm-catalogue"])
        elif roll_call and roll_call.catalogue:
            catalogue = keep_catalogue(roll_call.catalogue)
        else:
            catalogue = kept_catalogue(fingerprint)
        try:
            return None if catalogue is None else open_records(self.node_config, catalogue)
        except LostCatalogueError:
            return None
