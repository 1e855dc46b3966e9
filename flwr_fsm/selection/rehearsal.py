"""Runs a strategy on a goal, in this process."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from flwr_fsm.errors import check_word
from flwr_fsm.objectives import Solution, greedy, local_search
from flwr_fsm.protocols.answers import rehearsed_sums, run_directly
from flwr_fsm.protocols.catalogue_only import Unasked
from flwr_fsm.protocols.census import Enumeration
from flwr_fsm.protocols.federated_greedy import SwapSearch
from flwr_fsm.protocols.requests import Request, SumRequest, Sums
from flwr_fsm.protocols.summing import SummingProtocol
from flwr_fsm.selection.choice import summing_options
from flwr_fsm.selection.goal import Goal

CENTRALIZED: dict[str, Callable[..., Solution]] = {"pooled": greedy, "pooled-search": local_search}
SUMMING: dict[str, type[SummingProtocol]] = {
    "federated-greedy": SwapSearch,
    "census": Enumeration,
    "catalogue-only": Unasked,
}
"""These run without messages, which spares the second that Flower takes to import."""


class Choices(NamedTuple):
    """What a run selected, in how many rounds, and on what evidence."""

    selection: list[int]
    rounds: int
    explanation: dict[str, Any]


def check_strategy(name: str | None) -> None:
    """Refuse an unknown name."""
    if name not in (None, *CENTRALIZED, *SUMMING):
        from flwr_fsm.strategies import STRATEGIES

        check_word("strategy", name, {**STRATEGIES, **SUMMING, **CENTRALIZED})


def maximize(
    goal: Goal,
    strategy: str,
    seed: int,
    tolerate: float = 0.0,
    epsilon: float | None = None,
    verbose: bool = False,
) -> Choices:
    """Return what `strategy` selects."""
    limits = goal.task.feasible.limits
    del limits["labelled"]  # The goal's terms allow for those.
    if strategy in CENTRALIZED:
        return Choices(
            CENTRALIZED[strategy](goal.pooled, seed=seed, **limits).selection.tolist(), 0, {}
        )
    if strategy in SUMMING:
        return _by_sums(goal, strategy, seed, tolerate, epsilon)

    from rich.console import Console
    from rich.progress import Progress

    from flwr_fsm.clients import HonestClient
    from flwr_fsm.experiment.engines import simulate
    from flwr_fsm.strategies import STRATEGIES

    weights = goal.weights if tolerate else goal.say * len(goal.say)
    size = goal.task.feasible.num_items
    federated = STRATEGIES[strategy](size, seed=seed, weights=weights, timeout=1e9, **limits)
    clients = [
        HonestClient(term, name=name[:200])
        for name, term in zip(goal.names, goal.terms, strict=True)
    ]
    console = Console(stderr=True)
    hidden = not (verbose and console.is_terminal)
    with Progress(console=console, transient=True, disable=hidden) as progress:
        task = progress.add_task("Selecting", total=federated.max_rounds)
        result = simulate(
            federated, clients, evaluate_fn=lambda done, _: progress.update(task, completed=done)
        )
    return Choices(result.selection, result.rounds, {})


def _by_sums(goal: Goal, name: str, seed: int, tolerate: float, epsilon: float | None) -> Choices:
    options = summing_options(name, goal.task, tolerate, epsilon, has_census=goal.has_census)
    options |= {"equal_sites": goal.equal_sites, "baseline": goal.baseline}
    protocol = SUMMING[name](goal.task.feasible, seed=seed, **options)
    order = np.argsort(goal.names)  # As at a roll call, so that the sums add up alike.
    rng = np.random.default_rng([seed, *b"noise"])

    def answer(voter: int, request: Request | SumRequest) -> Sums:
        assert isinstance(request, SumRequest)
        site = order[voter]
        objective, size, bounds = goal.plain[site], goal.sizes[site], goal.bounds[site]
        return Sums.of(rehearsed_sums(objective, request, size, rng, bounds))

    run_directly(protocol, answer, goal.weights[order])
    return Choices(protocol.selection.tolist(), protocol.round, protocol.explain())
