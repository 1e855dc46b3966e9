"""`flwr-fsm value`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from flwr_fsm.cli.simulate import DEFAULT_OUT
from flwr_fsm.errors import InputError

_TITLES = {
    "training": "Each client's share in the fall of the validation loss",
    "vertical": "Each owner's share in the fall of the training loss",
    "selection": "Each site's share in the selection's gain over a random one",
}


def command(
    file: Annotated[
        Path | None, typer.Argument(help="A study, like simulations/valuation-twins.toml.")
    ] = None,
    kind: Annotated[
        str | None, typer.Option(help="training, vertical or selection.", show_default="training")
    ] = None,
    dataset: Annotated[
        str | None,
        typer.Option(
            help="digits, mnist or adult. For selection: as for simulate.",
            show_default="digits",
        ),
    ] = None,
    data_dir: Annotated[Path | None, typer.Option(help="Where the dataset is.")] = None,
    clients: Annotated[int | None, typer.Option(help="How many clients.")] = None,
    rounds: Annotated[int | None, typer.Option(help="How many rounds.")] = None,
    per_round: Annotated[int | None, typer.Option(help="Training: clients in a round.")] = None,
    alpha: Annotated[
        float | None, typer.Option(help="Deal by Dirichlet(alpha): the lower, the more skewed.")
    ] = None,
    game: Annotated[str | None, typer.Option(help="Training: additive or average.")] = None,
    estimator: Annotated[
        list[str] | None,
        typer.Option(
            help="Training: predicted, fedsv or comfedsv. Vertical: low-rank or last. Repeatable."
        ),
    ] = None,
    strategy: Annotated[str | None, typer.Option(help="Selection: as for simulate.")] = None,
    attack: Annotated[str | None, typer.Option(help="Selection: as for simulate.")] = None,
    attackers: Annotated[int | None, typer.Option(help="Selection: how many attack.")] = None,
    seed: Annotated[int | None, typer.Option(help="The first seed.")] = None,
    seeds: Annotated[int | None, typer.Option(help="How many runs to average.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="The folder for the figure and results.", show_default=str(DEFAULT_OUT)),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON. Saves files only with --out.")
    ] = False,
) -> None:
    """Estimate what each client was worth, in a simulated run.

    By default, ten clients train on the bundled digits, three in a round. Two are twins and one
    sends zero updates. Options given with a FILE replace its settings, in every case.
    """
    from rich.console import Console
    from rich.progress import Progress

    from flwr_fsm.experiment.valuation import report
    from flwr_fsm.experiment.valuation.study import make_study, read_study

    given = {
        "dataset": dataset,
        "clients": clients,
        "rounds": rounds,
        "per_round": per_round,
        "alpha": alpha,
        "game": game,
        "estimators": estimator,
        "strategy": strategy,
        "attack": attack,
        "attackers": attackers,
        "first_seed": seed,
        "seeds": seeds,
    }
    settings: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    if file is None:
        kind = kind or ("selection" if strategy or attack or attackers else "training")
        demo = {"twins": True, "free_riders": 1} if kind == "training" else {}
        study = make_study({"kind": kind, "title": _TITLES.get(kind), **demo}, settings)
    elif kind is None:
        study = read_study(file, settings)
    else:
        raise InputError("--kind cannot be used with a FILE, which has a kind of its own")
    out = out or (None if as_json else DEFAULT_OUT)
    if out:
        out.mkdir(parents=True, exist_ok=True)

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Valuing", total=sum(len(case.seeds) for case in study.cases))
        outcomes = study.run(data_dir, lambda: progress.advance(task))
    typer.echo(report.as_json(study, outcomes) if as_json else report.as_text(study, outcomes))
    if out:
        for path in report.save(study, outcomes, out, file.stem if file else f"value-{kind}"):
            typer.echo(f"Saved {path}", err=True)
