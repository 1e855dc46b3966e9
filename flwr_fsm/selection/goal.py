"""What `select` maximizes: the sites' objectives, and how much say each site has."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from flwr_fsm.arrays import Floats
from flwr_fsm.constraints import FeasibleSets
from flwr_fsm.data.readers.table import Table
from flwr_fsm.data.records import Records
from flwr_fsm.errors import InputError, check_word
from flwr_fsm.objectives import (
    FacilityLocation,
    ItemScores,
    Objective,
    Solution,
    WeightedSum,
    greedy,
    local_search,
)

CENTRALIZED: dict[str, Callable[..., Solution]] = {"pooled": greedy, "pooled-search": local_search}
HELD_ENTRIES = 1 << 28
"""The similarities (1 GiB) that all sites together hold. The largest sites work by blocks."""


class Goal:
    """The mean of the sites' objectives, per record.

    Parameters
    ----------
    objective, labelled, labelled_data
        See `Records.objective`.
    scores
        Added to each site's objective, per record.
    """

    def __init__(
        self,
        sites: Mapping[str, Records | Objective],
        objective: str,
        labelled: list[int],
        labelled_data: Records | None,
        scores: ItemScores | None,
        *,
        equal_sites: bool,
    ) -> None:
        records = {name: site for name, site in sites.items() if isinstance(site, Records)}
        has_custom = len(records) < len(sites)
        if has_custom and (labelled or labelled_data):
            raise InputError("a site that is an Objective must itself allow for what is labelled")
        self.sizes: Floats = np.array(
            [records[n].total_weight if n in records else 1 for n in sites]
        )
        if not self.sizes.all():
            name = list(sites)[self.sizes.argmin()]
            raise InputError(f"{records[name].source}: every record of site {name!r} has weight 0")
        say = np.ones(len(sites)) if equal_sites or has_custom else self.sizes
        self.say: Floats = say / say.sum()

        held = _held(records)
        self.objectives = [
            site.objective(objective, labelled, labelled_data, hold=name in held)
            if isinstance(site, Records)
            else site
            for name, site in sites.items()
        ]
        self.terms = [
            each if scores is None else WeightedSum([each, scores], [1, size])
            for each, size in zip(self.objectives, self.sizes, strict=True)
        ]
        self.pooled = WeightedSum(self.terms, self.say / self.sizes)

    def maximize(
        self, strategy: str, feasible: FeasibleSets, seed: int, verbose: bool
    ) -> tuple[list[int], int]:
        """Return the selection, and the exchanges of messages that it took."""
        limits: dict[str, Any] = {
            name: getattr(feasible, name) for name in ("rank", "constraint", "include", "exclude")
        }
        if strategy in CENTRALIZED:
            return CENTRALIZED[strategy](self.pooled, seed=seed, **limits).selection.tolist(), 0

        from rich.console import Console
        from rich.progress import Progress

        from flwr_fsm.clients import HonestClient
        from flwr_fsm.experiment.engines import simulate
        from flwr_fsm.strategies import STRATEGIES

        federated = STRATEGIES[strategy](
            feasible.num_items, seed=seed, weights=self.say * len(self.say), timeout=1e9, **limits
        )
        console = Console(stderr=True)
        hidden = not (verbose and console.is_terminal)
        with Progress(console=console, transient=True, disable=hidden) as progress:
            task = progress.add_task("Selecting", total=federated.max_rounds)
            result = simulate(
                federated,
                map(HonestClient, self.terms),
                evaluate_fn=lambda server_round, _: progress.update(task, completed=server_round),
            )
        return result.selection, result.rounds

    def gains(self, chosen: list[int]) -> list[float]:
        """Return what each item adds to those before it."""
        return list(greedy(self.pooled, len(chosen), include=chosen).gains.tolist())

    def coverage(self, chosen: list[int]) -> Floats:
        """Return each site's value per record, that of the labelled items included."""

        def value(objective: Objective) -> float:
            if isinstance(objective, FacilityLocation):
                return objective.value(chosen) + float(objective.weights @ objective.baseline)
            return objective.value(chosen)

        return np.asarray(np.divide(list(map(value, self.objectives)), self.sizes))


def check_strategy(name: str) -> None:
    """Refuse an unknown name. A centralized one spares the second that Flower takes to import."""
    if name not in CENTRALIZED:
        from flwr_fsm.strategies import STRATEGIES

        check_word("strategy", name, [*STRATEGIES, *CENTRALIZED])


def item_scores(table: Table, column: str, weight: float) -> ItemScores:
    """Return a column's scores, scaled so that the highest is worth `weight`."""
    if not 0 <= weight < math.inf:
        raise InputError("the score weight must be a finite number, 0 or more")
    scores = table.amounts(column)
    return ItemScores(weight * scores / (scores.max() or 1))


def _held(sites: dict[str, Records]) -> set[str]:
    names = sorted(sites, key=lambda name: len(sites[name]))
    entries = np.cumsum([len(sites[name]) * sites[name].catalogue.num_items for name in names])
    return set(names[: np.searchsorted(entries, HELD_ENTRIES, side="right")])
