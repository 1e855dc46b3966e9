"""A selection run in which some sites attack, valued on records that the server holds back."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from flwr_fsm.clients import HonestClient
from flwr_fsm.clients.attacks import ATTACKS, Coalition
from flwr_fsm.constraints.checks import as_count
from flwr_fsm.data.datasets import DATASETS
from flwr_fsm.errors import InputError, check_word
from flwr_fsm.experiment.choices import Choice, choose
from flwr_fsm.experiment.engines import simulate
from flwr_fsm.experiment.valuation.trial import ORDINARY, Setup, Trial
from flwr_fsm.objectives import FacilityLocation
from flwr_fsm.strategies import STRATEGIES
from flwr_fsm.valuation import BallotRecorder

VALIDATION_RECORDS = 360


def _recount(budget: int | None = None) -> dict[str, Any]:
    return {"budget": None if budget is None else as_count(budget, "budget")}


@dataclass(frozen=True)
class Selection(Setup):
    """A selection run. The last `attackers` of the `clients` attack."""

    dataset: str = "digits"
    clients: int = 9
    attackers: int = 3
    attack: str = "include-fixed"
    strategy: str = "proportional"
    rank: int = 10
    rounds: int = 20
    """For FedCG and RobustFSM. ProportionalGreedy sets its own."""
    alpha: float = 0.5

    LIMITS: ClassVar = {"clients": (2, 200), "rank": (1, 100), "rounds": (1, 1000)}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_word("dataset", self.dataset, DATASETS)
        check_word("strategy", self.strategy, STRATEGIES)
        check_word("attack", self.attack, ["none", *ATTACKS])
        if self.attack != "none" and 2 * self.attackers >= self.clients:
            raise InputError(f"attackers must be fewer than half of the {self.clients} clients")

    def estimator(self, name: str, options: Mapping[str, object]) -> Choice:
        return choose("estimator", name, {"recount": _recount}, options)

    def run(self, estimators: list[Choice], seed: int, data_dir: Path | None) -> Trial:
        dataset = DATASETS[self.dataset](data_dir)
        split = dataset.split(self.clients, self.alpha, seed=seed)
        held = np.random.default_rng(seed).permutation(len(dataset.labels))[:VALIDATION_RECORDS]
        validation = FacilityLocation(dataset.similarity(held, split.catalogue) / len(held))
        objectives = [
            FacilityLocation(dataset.similarity(np.setdiff1d(rows, held), split.catalogue))
            for rows in split.records
        ]
        options = {} if self.strategy == "proportional" else {"rounds": self.rounds}
        strategy = STRATEGIES[self.strategy](
            num_items=len(split.catalogue), rank=self.rank, seed=seed, **options
        )
        honest = self.clients - (self.attackers if self.attack != "none" else 0)
        clients: list[Any] = [HonestClient(objective) for objective in objectives[:honest]]
        if honest < self.clients:
            clients += ATTACKS[self.attack](
                Coalition(
                    objectives[honest:],
                    num_clients=self.clients,
                    protocol=strategy.protocol,
                    seed=seed,
                )
            )
        recorder = BallotRecorder(strategy)
        simulate(strategy, clients)
        return Trial(
            [ORDINARY] * honest + ["attacker"] * (self.clients - honest),
            {each.label: recorder.value(validation, **each(), seed=seed) for each in estimators},
        )
