"""A site's dry run. It may say anything about the records, since nothing leaves the site."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from flwr_fsm.clients.gate import left
from flwr_fsm.clients.node_config import (
    LAYOUT,
    MEASURE,
    NodeConfig,
    account,
    data_path,
    keywords,
    read_policy,
)
from flwr_fsm.clients.site import open_records
from flwr_fsm.data.catalogue import load_catalogue
from flwr_fsm.data.degenerate import check_records
from flwr_fsm.data.folders import stamp
from flwr_fsm.data.layout import Layout
from flwr_fsm.data.records import Records
from flwr_fsm.data.site_cache import keep_catalogue
from flwr_fsm.errors import InputError
from flwr_fsm.objectives import Objective
from flwr_fsm.privacy import noise
from flwr_fsm.privacy.ledger import DisclosureLedger
from flwr_fsm.privacy.policy import Policy


def check_site(catalogue: Path, node_config: NodeConfig) -> Iterator[str]:
    """Open the site as its first message would, and yield a report line by line."""
    policy = read_policy(node_config)
    if "fsm-data" not in node_config:
        raise InputError("the node config does not name the site's records under fsm-data")
    if not policy.strategies:
        raise InputError("fsm-allow lets the site answer nothing: remove it, or add counts")
    if policy.epsilon:
        noise.require_opendp()
    layout = Layout(**keywords(node_config, LAYOUT))
    items = load_catalogue(catalogue, layout=layout, **keywords(node_config, MEASURE))
    yield from items.notes
    own = node_config.get("fsm-catalogue")
    site = open_records(node_config, own or keep_catalogue(items.to_arrays()), refresh=True)
    if site.fingerprint != items.fingerprint:
        raise InputError(f"{own}, under fsm-catalogue, differs from {catalogue} in items or order")
    records = site.records
    assert records is not None
    yield from records.notes
    if not len(records):
        raise InputError(f"{records.source}: no record can be used")
    check_records(records)
    _compile(site.objective, policy)
    units = "" if records.units is None else f" of {len(np.unique(records.units)):,} units"
    yield f"Records: {len(records):,}{units}, in {records.source}"
    yield f"Catalogue: {items.num_items:,} items, with the fingerprint {site.fingerprint[:16]}"
    yield f"Answers: {policy}"
    if policy.epsilon:
        yield from _capped(records, policy)
    yield budget_line(node_config)
    yield from _outdated(node_config)
    yield f"Ledger: {DisclosureLedger(node_config).path}"
    yield f"The site is ready for: {', '.join(policy.strategies)}"


def budget_line(node_config: NodeConfig) -> str:
    """Say how much of the budget is left."""
    if not (total := read_policy(node_config).epsilon):
        return "Budget: none is set, so questions are not limited"
    paid = DisclosureLedger(node_config).answers(account(node_config))
    rest = left(total, [each.epsilon for each in paid])
    spent = "" if rest else ", so the site can only repeat its stored answers"
    return f"Budget: epsilon = {rest:g} is left of {total:g}{spent}"


def _outdated(node_config: NodeConfig) -> Iterator[str]:
    whose, data = account(node_config), data_path(node_config)
    paid = DisclosureLedger(node_config).answers(whose)
    if data and {each.edition for each in paid if each.source == whose.source} - {stamp(data)}:
        yield (
            "The records have changed since an answer was stored, and its question still gets that "
            "answer. To spend budget on a new one, give the records a new path"
        )


def _capped(records: Records, policy: Policy) -> Iterator[str]:
    if records.weights is None:
        return
    totals = (
        records.weights if records.units is None else np.bincount(records.units, records.weights)
    )
    if over := np.count_nonzero(totals > (bound := policy.weight_bound(True))):
        yield (
            f"Weights: {over:,} {'records' if records.units is None else 'units'} weigh more than "
            f"fsm-max-weight={bound:g}, and count as that much"
        )


def _compile(objective: Objective, policy: Policy) -> None:
    """Run the kernels that a message would otherwise wait to have compiled."""
    first = np.zeros(1, np.int64)
    objective.nearest()
    if "sums" in policy.allow:
        objective.margins(first, first)
    if "ranks" in policy.allow:
        objective.gains([0])
        objective.gradient(np.eye(1, objective.num_items)[0])
