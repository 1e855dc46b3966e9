"""`flwr-fsm simulate`."""

import itertools
import json
import math
from pathlib import Path
from typing import Annotated, Any

import typer

from flwr_fsm.errors import InputError, check_word

DEFAULT_STRATEGY = "proportional"
COMPARED_STRATEGIES = ("fedcg", "robustfsm", "census")
COMPARED_ATTACK = "include-fixed"
DEFAULT_OUT = Path("flwr-fsm-out")


def command(
    dataset: Annotated[
        str,
        typer.Option(help="digits, cifar10, another from docs/experiments.md, or module:object."),
    ] = "digits",
    data_dir: Annotated[
        Path | None, typer.Option(help="Where the dataset is, or is downloaded to.")
    ] = None,
    strategy: Annotated[
        str | None,
        typer.Option(
            help="Run only this one: federated-greedy, census, proportional, fedcg, fedcg-median, "
            "fedcg-multi-krum, fedcg-nnm, robustfsm, robustfsm-sim, robustfsm-div, "
            "catalogue-only, or module:object."
        ),
    ] = None,
    attack: Annotated[
        str | None,
        typer.Option(
            help="none, random, reverse, include, include-fixed, exclude, another from "
            "docs/attacks.md, or module:object."
        ),
    ] = None,
    malicious: Annotated[float, typer.Option(help="The share of clients that attack.")] = 0.33,
    tolerate: Annotated[
        float | None,
        typer.Option(help="The share of liars that census allows for.", show_default="--malicious"),
    ] = None,
    epsilon: Annotated[
        float | None, typer.Option(help="Each record's privacy budget, for census.")
    ] = None,
    clients: Annotated[int, typer.Option(help="How many clients share the dataset.")] = 60,
    rank: Annotated[
        int | None, typer.Option(help="Items to select.", show_default="10, or 9 on pathmnist")
    ] = None,
    num_items: Annotated[int, typer.Option(help="Items in the catalogue.")] = 500,
    alpha: Annotated[
        float, typer.Option(help="The Dirichlet partition's alpha: 0.1 is skewed, 100 nearly iid.")
    ] = 0.5,
    setup: Annotated[
        str | None,
        typer.Option(
            help="paper, matched, or shifted: the clients hold three classes only.",
            show_default="shifted, or paper for one run",
        ),
    ] = None,
    fraction: Annotated[float, typer.Option(help="The share of clients asked each round.")] = 1.0,
    dropout: Annotated[float, typer.Option(help="The chance that a client misses a round.")] = 0.0,
    seed: Annotated[int, typer.Option(help="Fixes the catalogue, partition and run.")] = 0,
    engine: Annotated[str, typer.Option(help="local (in this process) or ray.")] = "local",
    out: Annotated[
        Path | None,
        typer.Option(help="The folder for the picture and results.", show_default=str(DEFAULT_OUT)),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one run as JSON. Saves files only with --out.")
    ] = False,
) -> None:
    """Simulate a federation that picks the images that best represent a dataset.

    By default it compares FedCG, RobustFSM and Census, with and without an attack, beside the
    catalogue alone. With --strategy or --json it makes one run: of proportional, in the paper's
    set-up and with no attack, unless you say.
    """
    from flwr_fsm.experiment.comparison import compare
    from flwr_fsm.experiment.engines import ENGINES
    from flwr_fsm.experiment.runs.cell import Cell, pick
    from flwr_fsm.experiment.sweep.store import FORMAT, write_json

    check_word("engine", engine, ENGINES)
    single = strategy is not None or as_json
    if single:
        runs = [(strategy or DEFAULT_STRATEGY, attack or "none")]
    else:
        attacks = "none", attack or COMPARED_ATTACK
        runs = [("catalogue-only", "none"), *itertools.product(COMPARED_STRATEGIES, attacks)]
    cells = [
        Cell(
            pick("dataset", dataset),
            pick("strategy", strategy_name),
            pick("attack", attack_name),
            malicious=malicious,
            fraction=fraction,
            dropout=dropout,
            alpha=alpha,
            clients=clients,
            rank=rank,
            num_items=num_items,
            seed=seed,
            setup=setup or ("paper" if single else "shifted"),
            tolerate=tolerate,
            epsilon=math.inf if epsilon is None else epsilon,
        )
        for strategy_name, attack_name in runs
    ]
    for name, value in {"tolerate": tolerate, "epsilon": epsilon}.items():
        if value is not None and not any(cell.taken(**{name: value}) for cell in cells):
            raise InputError(f"{runs[0][0]} takes no --{name}: use --strategy census")
    out = out or (None if as_json else DEFAULT_OUT)
    if out:
        out.mkdir(parents=True, exist_ok=True)
    comparison = compare(cells, data_dir, engine)
    records = comparison.records()
    typer.echo(json.dumps({"version": FORMAT, **records[0]}) if as_json else _table(records))
    if out:
        write_json(path := out / "simulate.json", {"runs": records})
        typer.echo(f"Results: {path}", err=True)
        if comparison.dataset.images is not None:
            comparison.save_picture(path := out / "simulate.png")
            typer.echo(f"Picture: {path}", err=True)


def _table(records: list[dict[str, Any]]) -> str:
    first = records[0]
    rows = [["strategy", "attack", "quality", "paper quality", "rounds", "MB"]]
    for run in records:
        attack = f"{run['attack']} by {run['attackers']}" if run["attackers"] else "none"
        scores = (run["quality"], run["paper_quality"])
        cost = str(run["rounds"]), f"{run['megabytes']:.2f}"
        rows.append(
            [run["strategy"], attack, *("–" if s is None else f"{s:z.2f}" for s in scores), *cost]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligns = "<<>>>>"
    return "\n".join(
        [
            f"\n{first['dataset']}: {first['clients']} clients pick {first['rank']} of "
            f"{first['num_items']} items "
            f"({first['setup']} set-up, alpha {first['alpha']:g}, seed {first['seed']})\n",
            *("   ".join(map("{:{}{}}".format, row, aligns, widths)) for row in rows),
            *([f"\nselection: {first['selection']}"] if len(records) == 1 else []),
            "\nquality: 0 is a random pick, and 1 is greedy on the honest clients' pooled data.",
            "paper quality: 1 is FedCG with no attack (– if that is no better than random).\n",
        ]
    )
