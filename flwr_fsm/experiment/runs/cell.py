"""Everything that determines one simulated run."""

import math
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from pydantic import AfterValidator, Field, InstanceOf

from flwr_fsm.clients.attacks import ATTACKS, Plan
from flwr_fsm.data.datasets import DATASETS, SETUPS
from flwr_fsm.data.feature_cache import digest
from flwr_fsm.errors import InputError
from flwr_fsm.experiment.choices import Choice, choose
from flwr_fsm.experiment.settings import Checked, Count, Seed, one_of
from flwr_fsm.strategies import BASELINES, STRATEGIES, applicable

BUILT_IN: dict[str, Mapping[str, Any]] = {
    "dataset": DATASETS,
    "strategy": ChainMap(STRATEGIES, BASELINES),
    "attack": ChainMap(ATTACKS, {"none": lambda: []}),
    "partitioner": {},
}


def pick(
    kind: str, name: str, options: Mapping[str, Any] | None = None, folder: Path | None = None
) -> Choice:
    """Return the dataset, strategy, attack or partitioner called `name`."""
    passed_on = [field.name for field in fields(Plan)] if kind == "attack" else []
    return choose(kind, name, BUILT_IN[kind], options, folder, passed_on)


NO_ATTACK = pick("attack", "none")
FEDCG = pick("strategy", "fedcg")

_KEY_FORMAT = "0.1.0"
"""Stays as it is in every release, so that each finds the runs that an earlier one stored."""
_LATER = {"setup": "paper", "records": 0, "weights": "equal", "tolerate": 0.0, "epsilon": math.inf}
"""Settings that count in a key only where they differ from these values, for the same reason."""

MAX_CLIENTS, MAX_ITEMS = 100_000, 100_000

Share: TypeAlias = Annotated[float, Field(ge=0, lt=0.5, description="a share from 0 to below 0.5")]


def _partition(alpha: float | Choice) -> float | Choice:
    if not (isinstance(alpha, Choice) or 0 < alpha < math.inf):
        raise InputError(f"alpha must be a positive number, not {alpha}")
    return alpha


@dataclass(frozen=True)
class Cell(Checked):
    """One point of a grid. Its fields are a sweep file's keys, and its tables' columns."""

    dataset: InstanceOf[Choice]
    strategy: InstanceOf[Choice]
    attack: InstanceOf[Choice] = NO_ATTACK
    malicious: Share = 0.33
    """The share of the clients that attack."""
    fraction: Annotated[float, Field(gt=0, le=1, description="a share above 0 and at most 1")] = 1.0
    """The share of the clients that the server asks each round."""
    dropout: Annotated[float, Field(ge=0, lt=1, description="a share from 0 to below 1")] = 0.0
    """The chance that a client fails to answer in a round."""
    attackers_drop: bool = True
    """False if attackers always answer, whatever `dropout` is."""
    alpha: Annotated[float | InstanceOf[Choice], AfterValidator(_partition)] = 0.5
    """The α of the Dirichlet partition, or the partitioner that takes its place."""
    clients: Annotated[
        Count, Field(le=MAX_CLIENTS, description=f"a whole number from 1 to {MAX_CLIENTS:,}")
    ] = 60
    rank: Count | None = None
    """By default, the dataset's own."""
    num_items: Annotated[
        Count, Field(le=MAX_ITEMS, description=f"a whole number from 1 to {MAX_ITEMS:,}")
    ] = 500
    seed: Seed = 0
    setup: Annotated[str, one_of("setup", SETUPS)] = "paper"
    records: Annotated[int, Field(ge=0)] = 0
    """The most records that the clients hold, on average. 0 is no limit."""
    weights: Annotated[str, one_of("weights", ("equal", "sizes"))] = "equal"
    """What the operator gives a strategy that cannot take a site's word for its size."""
    tolerate: Share | None = None
    """For a strategy that takes it. By default, `malicious`."""
    epsilon: Annotated[float, Field(gt=0, description="a positive number")] = math.inf
    """Each record's privacy budget, for a strategy that takes one."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tolerate is None:
            object.__setattr__(self, "tolerate", self.malicious)

    @property
    def attackers(self) -> int:
        """How many clients attack: the nearest whole number that is fewer than half."""
        if self.attack == NO_ATTACK:
            return 0
        return min(math.floor(self.malicious * self.clients + 0.5), (self.clients - 1) // 2)

    @property
    def honest(self) -> int:
        return self.clients - self.attackers

    @property
    def problem(self) -> tuple[object, ...]:
        """What fixes the clients' data. Cells that agree here share one `Problem`."""
        dealt = self.setup, self.records, self.alpha, self.clients
        return self.dataset, self.seed, *dealt, self.rank, self.num_items

    @property
    def key(self) -> str:
        """A hash of every setting."""
        cell = self.canonical()
        values = [getattr(cell, name) for name in AXES if name not in _LATER]
        values += [(n, v) for n, usual in _LATER.items() if (v := getattr(cell, n)) != usual]
        parts = [(v.label, v.fingerprint) if isinstance(v, Choice) else v for v in values]
        return digest([_KEY_FORMAT, *parts])[:20]

    def canonical(self) -> "Cell":
        """Reset the settings that have no effect, so that equal runs are equal cells."""
        cell = self if self.attackers else replace(self, attack=NO_ATTACK, malicious=0.0)
        idle = {"tolerate": _LATER["tolerate"], "epsilon": _LATER["epsilon"]}
        idle = {name: idle[name] for name in idle.keys() - self.taken(**idle).keys()}
        if not (cell.attackers and cell.dropout):
            idle["attackers_drop"] = True
        return replace(cell, **idle)  # type: ignore[arg-type]

    def taken(self, **options: Any) -> dict[str, Any]:
        """Return those of `options` that the strategy takes, and has not been given."""
        found = applicable(self.strategy.factory, **options)
        return {name: found[name] for name in found.keys() - self.strategy.options.keys()}

    def paper_reference(self) -> "Cell":
        """Return the run that is 1 on the paper's scale: FedCG, with every client honest."""
        plain = replace(self, attack=NO_ATTACK, fraction=1, dropout=0, weights="equal")
        return replace(plain, strategy=FEDCG).canonical()

    def settings(self) -> dict[str, Any]:
        """Return the fields as plain values."""
        values = {name: getattr(self, name) for name in AXES}
        return {name: v.label if isinstance(v, Choice) else v for name, v in values.items()}


AXES = tuple(field.name for field in fields(Cell))
