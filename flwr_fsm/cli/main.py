"""The `flwr-fsm` program."""

import gc
import sys

import typer

from flwr_fsm.cli import new, select, simulate, site, sweep, value
from flwr_fsm.errors import FsmError

app = typer.Typer(
    help="Federated submodular maximization on Flower.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("simulate")(simulate.command)
app.command("select")(select.command)
app.command("new")(new.command)
app.command("check")(site.check)
app.command("disclosures")(site.disclosures)
app.command("sweep")(sweep.command)
app.command("value")(value.command)


def main() -> None:
    """Run a command, and turn an expected failure into one message and exit status 1."""
    gc.set_threshold(100_000)  # Collecting while Flower is imported would cost 0.3 s.
    try:
        app()
    except (FsmError, OSError) as error:
        sys.exit(f"error: {error}")
