"""Runs one cell, and measures it."""

import itertools
import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version

import numpy as np
from flwr.client import NumPyClient
from flwr.common import NDArrays, Scalar

from flwr_fsm import wire
from flwr_fsm.clients.attacks import Attack, Coalition
from flwr_fsm.clients.rehearsal import RehearsingClient
from flwr_fsm.errors import InputError
from flwr_fsm.experiment.choices import Choice
from flwr_fsm.experiment.engines import simulate
from flwr_fsm.experiment.runs.cell import Cell
from flwr_fsm.experiment.runs.problem import Problem
from flwr_fsm.experiment.runs.quality import Scale, utilities
from flwr_fsm.objectives import FacilityLocation
from flwr_fsm.protocols.requests import GradientRequest, VoteRequest
from flwr_fsm.protocols.robustfsm import CoresetGreedy
from flwr_fsm.strategies import SelectionStrategy, Site
from flwr_fsm.strategies.result import problems

RELEASE = version("flwr-fsm")


@dataclass(frozen=True)
class Measured:
    """What one cell gave, as JSON values."""

    selection: list[int]
    rows: list[int]
    """Where the selected items are in the dataset."""
    utilities: list[float]
    """What the selection is worth to each client's true data, the honest ones first."""
    honest: int
    curve: list[float]
    """The honest clients' mean utility after each round. Of two candidates, that of the one
    that most of them prefer."""
    random_utility: float
    greedy_utility: float
    tallies: dict[str, int]
    cpu_seconds: float
    release: str = "0.1.0"
    """Of the flwr-fsm that made it. The first did not say."""

    @property
    def scale(self) -> Scale:
        return Scale(self.random_utility, self.greedy_utility)

    def paper_scale(self, reference: "Measured | None") -> Scale:
        """Return the scale on which `reference`, a run of FedCG with no attack, is 1."""
        best = float(np.mean(reference.utilities[: self.honest])) if reference else math.nan
        return Scale(self.random_utility, best)

    def measures(self, reference: "Measured | None") -> dict[str, float]:
        utility = float(np.mean(self.utilities[: self.honest]))
        return {
            "quality": self.scale(utility),
            "paper_quality": self.paper_scale(reference)(utility),
            "rounds": len(self.curve),
            "megabytes": (self.tallies["bytes_down"] + self.tallies["bytes_up"]) / 1e6,
            "utility": utility,
            "random_utility": self.random_utility,
            "greedy_utility": self.greedy_utility,
            **self.tallies,
            "cpu_seconds": round(self.cpu_seconds, 3),
        }


def make_strategy(cell: Cell, among_items: object, sizes: Sequence[int]) -> SelectionStrategy:
    """Build the strategy of a settled cell, given the problem's `among_items` and `sizes`."""
    epsilon = cell.epsilon if cell.epsilon < math.inf else None
    options = cell.taken(similarity=among_items, tolerate=cell.tolerate, epsilon=epsilon)
    try:
        strategy = cell.strategy(
            num_items=cell.num_items,
            rank=cell.rank,
            fraction_train=cell.fraction,
            seed=cell.seed,
            **options,
        )
    except (TypeError, InputError) as error:
        raise InputError(f"strategy {cell.strategy.label}: {error}") from error
    if not isinstance(strategy, SelectionStrategy):
        raise InputError(
            f"{cell.strategy.name} must return a SelectionStrategy, not {type(strategy).__name__}"
        )
    if cell.weights == "sizes" and not strategy.protocol.weighs_records:
        strategy.options = replace(strategy.options, weights=list(sizes))
    return strategy


def run_cell(
    cell: Cell,
    problem: Problem,
    engine: str = "local",
    on_round: Callable[[int, int], None] = lambda done, most: None,
) -> Measured:
    """Simulate a settled cell. `on_round` is told the rounds done, and the most there can be."""
    started = time.process_time()
    strategy = make_strategy(cell, problem.among_items, problem.sizes)
    objectives = [FacilityLocation(matrix) for matrix in problem.similarities]
    clients = make_clients(cell, objectives, strategy)
    rivals: dict[int, list[list[int]]] = {}
    crashed: dict[int, Site] = {}

    def watch(done: int, _: object) -> None:
        rivals[done] = _undecided(strategy)
        crashed.update(_crashed(strategy))
        on_round(done, strategy.max_rounds)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* clients were never counted")
        result = simulate(strategy, clients, engine, watch)
    if broken := [*result.refused, *crashed.values()]:
        raise InputError(f"{len(broken)} of the clients failed:{problems(broken)}")

    history, scale = result.history, problem.scales[cell.honest]
    candidates = [rivals[done] or [entry.selection] for done, entry in enumerate(history, start=1)]
    worth = utilities(problem.similarities, [*itertools.chain(*candidates), result.selection])
    *by_round, _ = np.split(
        worth[:, : cell.honest], np.cumsum(list(map(len, candidates)), dtype=int)
    )
    return Measured(
        selection=result.selection,
        rows=problem.catalogue[result.selection].tolist(),
        utilities=worth[-1].tolist(),
        honest=cell.honest,
        curve=[float(rows[np.bincount(rows.argmax(axis=0)).argmax()].mean()) for rows in by_round],
        random_utility=scale.random,
        greedy_utility=scale.reference,
        tallies={
            "bytes_down": sum(entry.bytes_sent for entry in history),
            "bytes_up": sum(entry.bytes_received for entry in history),
            "valid": sum(entry.valid for entry in history),
            "invalid": sum(entry.invalid for entry in history),
            "missing": sum(entry.missing for entry in history),
        },
        cpu_seconds=time.process_time() - started,
        release=RELEASE,
    )


def _undecided(strategy: SelectionStrategy) -> list[list[int]]:
    """Return RobustFSM's two candidates, between which it chooses only at the end."""
    protocol = strategy.run.protocol if strategy.run else None
    if not isinstance(protocol, CoresetGreedy) or protocol.done or len(protocol.tracks) == 1:
        return []
    request = protocol.request()
    assert isinstance(request, VoteRequest | GradientRequest)
    options = request.options if isinstance(request, VoteRequest) else request.leaders
    return [option.tolist() for option in options]


def make_clients(
    cell: Cell, objectives: list[FacilityLocation], strategy: SelectionStrategy
) -> list[NumPyClient]:
    """Return a client for each objective: the honest ones, and then the attackers."""
    clients: list[NumPyClient] = [RehearsingClient(each) for each in objectives[: cell.honest]]
    if cell.attackers:
        coalition = Coalition(
            objectives[cell.honest :],
            num_clients=cell.clients,
            protocol=strategy.protocol,
            seed=cell.seed,
            honest=objectives[: cell.honest],
            weights=weights if isinstance(weights := strategy.options.weights, list) else None,
        )
        try:
            attackers = list(_members(cell.attack)(coalition, **cell.attack.options))
        except (TypeError, InputError) as error:
            raise InputError(f"attack {cell.attack.label}: {error}") from error
        if len(attackers) != cell.attackers:
            raise InputError(
                f"the attack {cell.attack.name} must return a client for each of its "
                f"{cell.attackers} members, not {len(attackers)}"
            )
        clients += attackers
    if cell.dropout:
        for position in range(cell.clients if cell.attackers_drop else cell.honest):
            clients[position] = _Unreliable(clients[position], cell, position)
    return clients


def _members(attack: Choice) -> Attack:
    """Return what makes the coalition's clients: an `Attacker` class stands for its `members`."""
    found: Attack = getattr(attack.factory, "members", attack.factory)
    return found


class _Unreliable(NumPyClient):
    """A client that answers the roll call, and then misses each exchange by chance."""

    def __init__(self, client: NumPyClient, cell: Cell, position: int) -> None:
        self.client, self.cell, self.position = client, cell, position

    def fit(
        self, parameters: NDArrays, config: dict[str, Scalar]
    ) -> tuple[NDArrays, int, dict[str, Scalar]]:
        tensors = tuple(map(wire.pack, parameters))
        server_round, request, *_ = wire.decode_question(tensors, self.cell.num_items)
        rng = np.random.default_rng([self.cell.seed, server_round, self.position, *b"dropout"])
        if rng.random() < self.cell.dropout and not isinstance(request, wire.RollCall):
            raise ConnectionError("dropped out")
        return self.client.fit(parameters, config)


def _crashed(strategy: SelectionStrategy) -> dict[int, Site]:
    """Return the clients whose last failure was a crash, which must not pass for a dropout.

    An attacker with a bug would count as an attack withstood. A site keeps only its last failure,
    so this is asked after every exchange.
    """
    voters = strategy.run.attendance.voters if strategy.run else []
    return {
        site.node: site.public()
        for site in voters
        if site.raised and "ConnectionError" not in site.problem
    }
