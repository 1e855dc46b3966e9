"""`flwr-fsm select`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from flwr_fsm.cli.goal_options import (
    Rank,
    Text,
    Tolerate,
    as_keywords,
    goal,
    reading,
    with_goal_options,
)
from flwr_fsm.errors import InputError


@with_goal_options
def command(
    catalogue: Path,
    sites: list[Path],
    rank: Rank,
    tolerate: Tolerate = 0.0,
    out: Annotated[
        Path | None, typer.Option(help="A folder for CSV, JSON and a contact sheet of images.")
    ] = None,
    assign: Annotated[
        bool, typer.Option("--assign", help="Also write each record's nearest item to --out.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
    site_column: Annotated[Text, reading("Splits one table into sites.")] = None,
    labelled_data: Annotated[
        Path | None, goal("Records already at hand, in the same form as a site's.")
    ] = None,
    **options: Any,
) -> None:
    """Select the items of a catalogue that best represent the sites' records.

    CATALOGUE and each of the SITES is a .csv, .tsv, .txt, .xlsx, .jsonl, .parquet, .npy, .npz or
    .safetensors file, or a folder of images. One table with a site column may stand for all sites.
    """
    from flwr_fsm.roster import load_roster
    from flwr_fsm.selection.result import SaveError, Selection
    from flwr_fsm.selection.select import select

    if assign and out is None:
        raise InputError("--assign writes a file, so it needs --out")
    keywords = as_keywords(options)
    if roster := keywords.pop("roster"):
        keywords["weights"] = load_roster(roster)
    keywords |= {"site_column": site_column, "labelled_data": labelled_data}

    def show(result: Selection) -> None:
        typer.echo(result.to_json() if as_json else f"\n{result}")

    try:
        show(select(catalogue, sites, rank, tolerate=tolerate, assign=assign, out=out, **keywords))
    except SaveError as error:
        show(error.result)
        raise
