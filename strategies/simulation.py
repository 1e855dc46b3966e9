"""A benchmark dataset dealt out to the simulated nodes, some of which may attack.

It gives the selection that `flwr-fsm simulate` gives for the same settings.
"""

import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from flwr_fsm.data.datasets import Dataset
from flwr_fsm.experiment.engines import nodes_in_order
from flwr_fsm.experiment.runs.cell import Cell, pick
from flwr_fsm.experiment.runs.measure import make_strategy
from flwr_fsm.experiment.runs.problem import build_problem, load_dataset, settle
from flwr_fsm.experiment.runs.quality import utilities
from strategies.settings import own_options, run_options, strategy_name

app = ServerApp()


def load(config: dict[str, Any], num_nodes: int) -> tuple[Cell, Dataset]:
    """Return the experiment that the run config describes, and its dataset."""
    name = strategy_name(config)
    cell = Cell(
        pick("dataset", config["dataset"]),
        pick("strategy", name, own_options(config, name)),
        pick("attack", config["attack"]),
        malicious=config["malicious"],
        fraction=config["fraction-train"],
        alpha=config["alpha"],
        clients=num_nodes,
        rank=config["rank"],
        seed=config["seed"],
        tolerate=config["tolerate"] or None,
        epsilon=config["epsilon"] or math.inf,
    )
    folder = Path(config["data-dir"]).expanduser() if config["data-dir"] else None
    choice, dataset = load_dataset(cell.dataset, folder)
    return settle(cell, choice, dataset), dataset


@app.main()
def main(grid: Grid, context: Context) -> None:
    nodes = nodes_in_order(grid)
    cell, dataset = load(context.run_config, len(nodes))
    problem = build_problem(dataset, [cell])
    strategy = make_strategy(cell, problem.among_items, problem.sizes)
    strategy.options = replace(strategy.options, **run_options(context))
    result = strategy.start(grid, order=nodes)

    utility = utilities(problem.similarities[: cell.honest], [result.selection]).mean()
    logging.getLogger("flwr.fsm").info(
        "Quality %.2f with %s honest nodes and %s attackers (0 is random, 1 is pooled greedy)",
        *(problem.scales[cell.honest](utility), cell.honest, cell.attackers),
    )
