"""`flwr-fsm check` and `flwr-fsm disclosures`, which a site's operator runs."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

import typer

from flwr_fsm.errors import InputError

_HELP = "The very string that flower-supernode gets."


def check(catalogue: Path, node_config: Annotated[str, typer.Option(help=_HELP)]) -> None:
    """At a site: read the records against CATALOGUE, fill the cache, and state the policy.

    Nothing is sent, and no budget is spent. Run it as the user who runs the SuperNode.
    """
    from flwr_fsm.clients.checkup import check_site
    from flwr_fsm.wire import printable

    for line in check_site(catalogue, _parsed(node_config)):
        typer.echo(printable(line))


def disclosures(
    node_config: Annotated[str, typer.Option(help=f"{_HELP} Needed if it sets fsm-ledger.")] = "",
    as_json: Annotated[bool, typer.Option("--json", help="Print every reply, as JSON.")] = False,
) -> None:
    """At a site: print what it has disclosed, when, to which run, and at what epsilon."""
    from flwr_fsm.clients.checkup import budget_line
    from flwr_fsm.privacy.ledger import DisclosureLedger
    from flwr_fsm.wire import printable

    config = _parsed(node_config)
    ledger = DisclosureLedger(config)
    log = ledger.disclosures()
    if as_json:
        return typer.echo(json.dumps([entry._asdict() for entry in log], indent=1))
    if not log:
        return typer.echo(f"No disclosure is logged in {ledger.path}")
    groups = defaultdict(list)
    for entry in log:
        spent = f"{entry.epsilon:g}" if entry.epsilon else "no noise"
        spent += " (sent again, free)" * entry.repeated
        masked = "yes" if entry.masked else "no"
        groups[printable(entry.site) or "-", entry.run, entry.kind, masked, spent].append(entry)
    rows = [("from (UTC)", "site", "run", "kind", "replies", "numbers", "SecAgg+", "epsilon")]
    for (site, run, kind, masked, spent), entries in groups.items():
        amounts = len(entries), sum(entry.numbers for entry in entries)
        start = entries[0].time[:19].replace("T", " ")
        rows.append((start, site, run, kind, f"{amounts[0]:,}", f"{amounts[1]:,}", masked, spent))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        typer.echo("  ".join(map(str.ljust, row, widths)).rstrip())
    typer.echo(f"\nLedger: {ledger.path}")
    if "fsm-epsilon" in config:
        typer.echo(budget_line(config))


def _parsed(node_config: str) -> dict[str, Any]:
    from flwr_fsm.flower_internals import parse_config_args

    try:
        return parse_config_args([node_config])
    except OSError:
        raise
    except Exception as error:  # Its kind depends on Flower's version.
        raise InputError(
            f"--node-config takes pairs such as \"fsm-data='records.csv' fsm-epsilon=1\": {error}"
        ) from error
