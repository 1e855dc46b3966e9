"""A protocol's explanation, as the operator gets it."""

from collections.abc import Sequence
from typing import Any

from flwr_fsm.strategies.result import Site

_TELLING = ("voters", "support")
"""Who backed what; and their share of the weight, which among unequal weights says the same."""


def named(evidence: Any, sites: Sequence[Site], key: str = "") -> Any:
    """Replace the voter numbers with nodes and names."""
    if isinstance(evidence, dict):
        return {name: named(value, sites, name) for name, value in evidence.items()}
    if isinstance(evidence, list):
        return [named(value, sites, key) for value in evidence]
    if key == "voters":
        return {"node": sites[evidence].node, "name": sites[evidence].name}
    return evidence


def anonymous(evidence: Any) -> Any:
    """Leave out all that ties a site to an item."""
    if isinstance(evidence, dict):
        return {key: anonymous(value) for key, value in evidence.items() if key not in _TELLING}
    return list(map(anonymous, evidence)) if isinstance(evidence, list) else evidence
