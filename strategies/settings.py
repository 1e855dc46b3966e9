"""From the run config, whose keys and defaults are in pyproject.toml, to a strategy."""

from typing import Any

from flwr.app import Context

import flwr_fsm
from clients import demo
from flwr_fsm import load_catalogue
from flwr_fsm.errors import check_word
from flwr_fsm.selection.choice import pick_strategy
from flwr_fsm.strategies import STRATEGIES, SelectionStrategy, applicable


def catalogue_file(context: Context) -> str:
    """Return the path of the catalogue, on the server's machine."""
    return str(context.run_config["catalogue"] or demo.catalogue_file())


def strategy_name(config: dict[str, Any], has_census: bool = True) -> str:
    """Return the run config's strategy, which must do what `tolerate` and `epsilon` ask for."""
    named = config["strategy"] and check_word("strategy", config["strategy"], STRATEGIES)
    epsilon = config["epsilon"] or None
    return pick_strategy(config["tolerate"], epsilon, has_census=has_census, named=named)


def own_options(config: dict[str, Any], strategy: str) -> dict[str, Any]:
    """Return those of the run config's options that only some strategies take."""
    return applicable(STRATEGIES[strategy], rounds=config["rounds"])


def run_options(context: Context) -> dict[str, Any]:
    """Return the options that simulated and deployed runs share."""
    config = context.run_config
    return {
        "timeout": config["timeout"],
        "checkpoint": config["checkpoint"] or None,
        "output": str(config["output"]).replace("{run}", str(context.run_id)) or None,
    }


def make_strategy(context: Context, name: str = "", **options: Any) -> SelectionStrategy:
    """Return the strategy called `name`, by default the run config's, over the run's catalogue."""
    config: dict[str, Any] = context.run_config | ({"strategy": name} if name else {})
    catalogue = load_catalogue(catalogue_file(context), metric=config["metric"] or None)
    name = strategy_name(config, catalogue.locates)
    return flwr_fsm.make_strategy(
        catalogue,
        config["rank"],
        strategy=name,
        tolerate=config["tolerate"],
        epsilon=config["epsilon"] or None,
        seed=config["seed"],
        fraction_train=config["fraction-train"],
        min_available_nodes=config["min-available-nodes"],
        **own_options(config, name),
        **run_options(context),
        **options,
    )
