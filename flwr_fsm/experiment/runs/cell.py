"""Everything that determines one simulated run."""

import math
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, InstanceOf

from flwr_fsm.clients.attacks import ATTACKS, Plan
from flwr_fsm.data.datasets import DATASETS
from flwr_fsm.data.feature_cache import digest
from flwr_fsm.experiment.choices import Choice, choose
from flwr_fsm.experiment.settings import Checked, Count, Seed
from flwr_fsm.strategies import STRATEGIES

BUILT_IN: dict[str, Mapping[str, Any]] = {
    "dataset": DATASETS,
    "strategy": STRATEGIES,
    "attack": ChainMap(ATTACKS, {"none": lambda: []}),
}


def pick(
    kind: str, name: str, options: Mapping[str, Any] | None = None, folder: Path | None = None
) -> Choice:
    """Return the dataset, strategy or attack called `name`."""
    passed_on = [field.name for field in fields(Plan)] if kind == "attack" else []
    return choose(kind, name, BUILT_IN[kind], options, folder, passed_on)


NO_ATTACK = pick("attack", "none")
FEDCG = pick("strategy", "fedcg")

_KEY_FORMAT = "0.1.0"
"""Stays as it is in every release, so that each finds the runs that an earlier one stored."""


@dataclass(frozen=True)
class Cell(Checked):
    """One point of a grid. Its fields are a sweep file's keys, and its tables' columns."""

    dataset: InstanceOf[Choice]
    strategy: InstanceOf[Choice]
    attack: InstanceOf[Choice] = NO_ATTACK
    malicious: Annotated[float, Field(ge=0, lt=0.5, description="a share from 0 to below 0.5")] = (
        0.33
    )
    """The share of the clients that attack."""
    fraction: Annotated[float, Field(gt=0, le=1, description="a share above 0 and at most 1")] = 1.0
    """The share of the clients that the server asks each round."""
    dropout: Annotated[float, Field(ge=0, lt=1, description="a share from 0 to below 1")] = 0.0
    """The chance that a client fails to answer in a round."""
    attackers_drop: bool = True
    """False if attackers always answer, whatever `dropout` is."""
    alpha: Annotated[float, Field(gt=0, lt=math.inf, description="a positive number")] = 0.5
    clients: Count = 60
    rank: Count | None = None
    """By default, the dataset's own."""
    num_items: Count = 500
    seed: Seed = 0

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
        """A hash of every setting."""
        cell = self.canonical()
        values = [getattr(cell, name) for name in AXES]
        parts = [(v.label, v.fingerprint) if isinstance(v, Choice) else v for v in values]
        return digest([_KEY_FORMAT, *parts])[:20]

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
