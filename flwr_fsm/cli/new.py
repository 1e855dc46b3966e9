"""`flwr-fsm new`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from flwr_fsm.cli.goal_options import Rank, Tolerate, as_keywords, with_goal_options


@with_goal_options
def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    catalogue: Annotated[Path, typer.Option(help="The items' file, or folder of images.")],
    rank: Rank,
    tolerate: Tolerate,
    address: Annotated[
        str, typer.Option(help="The HOST or HOST:PORT at which sites reach the SuperLink.")
    ] = "127.0.0.1:9092",
    **options: Any,
) -> None:
    """Write a Flower App that selects as `select` does, and print the commands that deploy it.

    DIR is a new folder. It also gets a TLS key and certificate for the SuperLink.
    """
    from flwr_fsm.scaffold.app import write_app

    keywords = as_keywords(options)
    typer.echo(write_app(folder, catalogue, address, rank=rank, tolerate=tolerate, **keywords))
