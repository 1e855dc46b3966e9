"""`flwr-fsm sweep`."""

from pathlib import Path
from typing import Annotated

import typer

MAX_PRINTED_ROWS = 40


def command(
    file: Annotated[Path, typer.Argument(help="A TOML file, like those in simulations/.")],
    out: Annotated[
        Path, typer.Option(help="The folder for the results. Use it again to resume or extend.")
    ],
    data_dir: Annotated[
        Path | None, typer.Option(help="Where the datasets are, or are downloaded to.")
    ] = None,
    grid: Annotated[
        list[str] | None, typer.Option(help="Run only this grid of the file. Repeatable.")
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(min=1, help="Runs at a time. 1 needs no Ray.", show_default="one per CPU"),
    ] = None,
    address: Annotated[
        str | None,
        typer.Option(envvar="RAY_ADDRESS", help="An existing Ray cluster, as HOST:PORT."),
    ] = None,
) -> None:
    """Run a grid of simulations, and write tables, figures and a report."""
    from flwr_fsm.experiment.report.tables import readable, worst_attacks
    from flwr_fsm.experiment.sweep import sweep

    results = sweep(
        file, out, data_dir=data_dir, grids=grid or (), workers=workers, address=address
    )
    for each in results.sweep.grids:
        summary, heading = results.summary(each), each.name
        if len(summary) > MAX_PRINTED_ROWS:
            summary, heading = worst_attacks(summary), f"{each.name}: the worst attacks"
        if len(summary) > MAX_PRINTED_ROWS:
            typer.echo(f"\n{each.name}: too long to print; see {out / 'summary.csv'}")
        elif len(summary):
            table = readable(summary, each).to_string(index=False)
            typer.echo(f"\n{heading}\n{table.replace('−', '-')}")  # Not every console has a minus.
    typer.echo(f"\nReport: {out / 'report.html'}")
    if results.errors:
        typer.echo(
            f"error: {len(results.errors)} of the runs failed (see {out / 'runs.csv'}). "
            "The same command tries them again.",
            err=True,
        )
        raise typer.Exit(1)
