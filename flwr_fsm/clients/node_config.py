"""What a node config says to a site."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flwr_fsm.errors import check_word
from flwr_fsm.privacy.ledger import LEDGER_KEY, Account
from flwr_fsm.privacy.policy import POLICY_KEYS, Policy

PREFIX = "fsm-"
MEASURE = ("metric", "scale", "radius", "model")
READING = (*MEASURE, "objective", "weight-column", "unit-column")
LAYOUT = (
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
KEYS = {PREFIX + key for key in ("data", "catalogue", "name", *READING, *LAYOUT)}
KEYS |= {*POLICY_KEYS, LEDGER_KEY}

NodeConfig = Mapping[str, Any]


def read_policy(node_config: NodeConfig) -> Policy:
    """Return the site's policy. A misspelt key is an error, since it may be meant to tighten it."""
    for key in node_config:
        if key.lower().startswith((PREFIX, "fsm_")):
            check_word("node config key", key, sorted(KEYS))
    return Policy.read(node_config)


def keywords(node_config: NodeConfig, keys: tuple[str, ...]) -> dict[str, Any]:
    """Return these settings as keyword arguments. A node config has no lists, so commas do."""
    given = {key: node_config[PREFIX + key] for key in keys if PREFIX + key in node_config}
    return {
        key.replace("-", "_"): str(value).split(",") if key.endswith("columns") else value
        for key, value in given.items()
    }


def data_path(node_config: NodeConfig) -> Path | None:
    """Return where the records are, unless the app finds them by keys of its own."""
    given = node_config.get("fsm-data")
    return None if given is None else Path(str(given)).expanduser().resolve()


def account(node_config: NodeConfig) -> Account:
    """Return whose budget the site spends. No server has a say in that."""
    own = sorted(pair for pair in node_config.items() if pair[0] not in KEYS)
    source = str(data_path(node_config) or own).encode(errors="backslashreplace").decode()
    return Account(str(node_config.get("fsm-name", "")), source)
