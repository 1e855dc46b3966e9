"""A deployed site: its data comes from its node config, and its errors stay in its own log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from flwr.app import Context
from flwr.client import NumPyClient
from flwr.common import NDArrays, Scalar

from flwr_fsm import wire
from flwr_fsm.clients.base import SelectionClient
from flwr_fsm.clients.honest import HonestClient
from flwr_fsm.errors import FsmError, check_word
from flwr_fsm.objectives import Objective

PREFIX = "fsm-"
_READING = ("metric", "scale", "radius", "objective", "weight-column", "model")
_LAYOUT = (
    "id-column",
    "feature-columns",
    "ignore-columns",
    "header",
    "decimal",
    "encoding",
    "text-column",
    "record-column",
    "item-column",
    "value-column",
)
KEYS = tuple(PREFIX + key for key in ("data", "catalogue", "name", *_READING, *_LAYOUT))
"""What a node config may say to a site."""


class SiteError(FsmError):
    """A site's failure, in words that may leave the site."""


@contextmanager
def discreet() -> Iterator[None]:
    """Keep errors in the site's log: Flower sends their text to the server, and it may quote data.

    A complaint about the request itself passes.
    """
    try:
        yield
    except (wire.WireError, SiteError):
        raise
    except Exception as error:
        logging.getLogger("flwr.fsm").exception("This site cannot answer the selection request")
        kind = type(error).__name__
        raise SiteError(f"the site failed with {kind}; the cause is in its own log") from None


class SiteClient(NumPyClient):
    """The site whose node config names its records under ``fsm-data``.

    It selects from the file under ``fsm-catalogue``, or else from the catalogue that the server
    sends. Its similarities are cached on disk. Override `voter` to change how it votes.
    """

    def __init__(self, context: Context) -> None:
        self.run_config = context.run_config
        self.node_config = context.node_config

    def voter(self, objective: Objective) -> SelectionClient:
        """Return the client that votes, given the objective of this site's records."""
        return HonestClient(objective)

    def fit(
        self, parameters: NDArrays, config: dict[str, Scalar]
    ) -> tuple[NDArrays, int, dict[str, Scalar]]:
        with discreet():
            return self._respond(tuple(map(wire.pack, parameters)), config), 1, {}

    def _respond(self, tensors: wire.Tensors, config: dict[str, Scalar]) -> NDArrays:
        # A simulation imports this package too, and needs no file readers.
        from flwr_fsm.data.layout import Layout
        from flwr_fsm.data.site_cache import keep_catalogue, kept_catalogue, open_site

        fingerprint = wire.SiteConfig.decode(config).fingerprint
        roll_call, settings = wire.decode_roll_call(tensors), self._settings()
        name = str(settings.get("name", ""))
        if "catalogue" in settings:
            catalogue = settings["catalogue"]
        elif roll_call and roll_call.catalogue:
            catalogue = keep_catalogue(roll_call.catalogue)
        else:
            catalogue = kept_catalogue(fingerprint or "")
        if catalogue is None:
            if roll_call is None:
                raise SiteError(wire.NO_CATALOGUE)
            return wire.encode_introduction(wire.Introduction(name, "", 0))
        layout = Layout(**_keywords(settings, _LAYOUT))
        site = open_site(
            settings["data"], catalogue, layout=layout, **_keywords(settings, _READING)
        )
        client = self.voter(site.objective)
        client.name, client.fingerprint = name or client.name, site.fingerprint
        return client.respond(tensors, config)

    def _settings(self) -> dict[str, Any]:
        settings = {
            check_word("node config key", key, KEYS).removeprefix(PREFIX): value
            for key, value in self.node_config.items()
            if key.startswith(PREFIX)
        }
        if "data" not in settings:
            raise SiteError(f"the site's node config does not name its records under {PREFIX}data")
        return settings


def _keywords(settings: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    """Return these settings as keyword arguments. A node config has no lists, so commas do."""
    return {
        key.replace("-", "_"): str(value).split(",") if key.endswith("columns") else value
        for key, value in settings.items()
        if key in keys
    }
