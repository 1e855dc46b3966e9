"""Everything that determines one simulated run."""

import math
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cache
from importlib.metadata import version
from numbers import Real
from pathlib import Path
from typing import Any

from flwr_fsm.clients.attacks import ATTACKS, Plan
from flwr_fsm.constraints.checks import as_count
from flwr_fsm.data.datasets import DATASETS
from flwr_fsm.data.feature_cache import digest
from flwr_fsm.errors import InputError
from flwr_fsm.experiment.choices import Choice, choose
from flwr_fsm.strategies import STRATEGIES, Options

BUILT_IN: dict[str, Mapping[str, Any]] = {
    "dataset": DATASETS,
    "strategy": STRATEGIES,
    "attack": ChainMap(ATTACKS, {"none": lambda: []}),
}


def pick(
    kind: str, name: str, options: Mapping[str, Any] | None = None, folder: Path | None = None
) -> Choice:
    """Return the dataset, strategy or attack called `name`."""
    passed_on = [field.name for field in fields(Options if kind == "strategy" else Plan)]
    return choose(kind, name, BUILT_IN[kind], options, folder, passed_on)


NO_ATTACK = pick("attack", "none")
FEDCG = pick("strategy", "fedcg")
_version = cache(version)

_RANGES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "malicious": (lambda value: 0 <= value < 0.5, "a share from 0 to below 0.5"),
    "fraction": (lambda value: 0 < value <= 1, "a share above 0 and at most 1"),
    "dropout": (lambda value: 0 <= value < 1, "a share from 0 to below 1"),
    "alpha": (lambda value: 0 < value < math.inf, "a positive number"),
}


@dataclass(frozen=True)
class Cell:
    """One point of a grid. Its fields are a sweep file's keys, and its tables' columns."""

    dataset: Choice
    strategy: Choice
    attack: Choice = NO_ATTACK
    malicious: float = 0.33
    """The share of the clients that attack."""
    fraction: float = 1.0
    """The share of the clients that the server asks each round."""
    dropout: float = 0.0
    """The chance that a client fails to answer in a round."""
    attackers_drop: bool = True
    """False if attackers always answer, whatever `dropout` is."""
    alpha: float = 0.5
    clients: int = 60
    rank: int | None = None
    """By default, the dataset's own."""
    num_items: int = 500
    seed: int = 0

    def __post_init__(self) -> None:
        for name, (allowed, wanted) in _RANGES.items():
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, Real) or not allowed(value):
                raise InputError(f"{name} must be {wanted}, not {value!r}")
            object.__setattr__(self, name, float(value))
        as_count(self.clients, "clients")
        as_count(self.num_items, "num_items")
        if self.rank is not None:
            as_count(self.rank, "rank")
        if type(self.seed) is not int or self.seed < 0:
            raise InputError(f"a seed must be a whole number of 0 or more, not {self.seed!r}")
        if not isinstance(self.attackers_drop, bool):
            raise InputError(f"attackers_drop must be true or false, not {self.attackers_drop!r}")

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
    def problem(self) -> tuple[Choice, int, float, int, int | None, int]:
        """What fixes the clients' data. Cells that agree here share one `Problem`."""
        return self.dataset, self.seed, self.alpha, self.clients, self.rank, self.num_items

    @property
    def key(self) -> str:
        """A hash of every setting, and of the package's version."""
        cell = self.canonical()
        values = [getattr(cell, name) for name in AXES]
        parts = [(v.label, v.fingerprint) if isinstance(v, Choice) else v for v in values]
        return digest([_version("flwr-fsm"), *parts])[:20]

    def canonical(self) -> "Cell":
        """Reset the settings that have no effect, so that equal runs are equal cells."""
        cell = self if self.attackers else replace(self, attack=NO_ATTACK, malicious=0.0)
        return cell if cell.attackers and cell.dropout else replace(cell, attackers_drop=True)

    def paper_reference(self) -> "Cell":
        """Return the run that is 1 on the paper's scale: FedCG, with every client honest."""
        return replace(self, strategy=FEDCG, attack=NO_ATTACK, fraction=1, dropout=0).canonical()

    def settings(self) -> dict[str, Any]:
        """Return the fields as plain values."""
        values = {name: getattr(self, name) for name in AXES}
        return {name: v.label if isinstance(v, Choice) else v for name, v in values.items()}


AXES = tuple(field.name for field in fields(Cell))
