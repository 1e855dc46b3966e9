"""A selection run in which some sites attack, valued on records that the server holds back."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from flwr_fsm.checks import as_count
from flwr_fsm.clients import HonestClient
from flwr_fsm.clients.attacks import ATTACKS, Coalition
from flwr_fsm.data.datasets import DATASETS
from flwr_fsm.errors import InputError, check_word
from flwr_fsm.experiment.choices import Choice, choose
from flwr_fsm.experiment.engines import simulate
from flwr_fsm.experiment.settings import between, one_of
from flwr_fsm.experiment.valuation.trial import ORDINARY, Setup, Trial
from flwr_fsm.objectives import FacilityLocation
from flwr_fsm.strategies import STRATEGIES, applicable
from flwr_fsm.valuation import BallotRecorder

VALIDATION_RECORDS = 360


def _recount(budget: int | None = None) -> dict[str, Any]:
    return {"budget": None if budget is None else as_count(budget, "budget")}


@dataclass(frozen=True)
class SelectionSetup(Setup):
    """A selection run. The last `attackers` of the `clients` attack."""

    dataset: Annotated[str, one_of("dataset", DATASETS)] = "digits"
    clients: Annotated[int, between(2, 200)] = 9
    attackers: Annotated[int, between(0, 10_000)] = 3
    attack: str = "include-fixed"
    strategy: Annotated[str, one_of("strategy", STRATEGIES)] = "proportional"
    rank: Annotated[int, between(1, 100)] = 10
    rounds: Annotated[int, between(1, 1_000)] = 20
    """For the strategies that take a number of rounds."""
    alpha: Annotated[float, between(0, 10_000)] = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_word("attack", self.attack, ["none", *ATTACKS])
        if self.attack != "none" and 2 * self.attackers >= self.clients:
            raise InputError(f"attackers must be fewer than half of the {self.clients} clients")

    def estimator(self, name: str, options: Mapping[str, object]) -> Choice:
        return choose("estimator", name, {"recount": _recount}, options)

    def run(self, estimators: list[Choice], seed: int, data_dir: Path | None) -> Trial:
        dataset = DATASETS[self.dataset](data_dir)
        split = dataset.split(self.clients, self.alpha, seed=seed)
        rows = np.random.default_rng(seed).permutation(len(dataset.labels))
        held = rows[: min(VALIDATION_RECORDS, len(rows) // 4)]
        validation = FacilityLocation(dataset.similarity(held, split.catalogue) / len(held))
        objectives = [
            FacilityLocation(dataset.similarity(np.setdiff1d(own, held), split.catalogue))
            for own in split.records
        ]
        options = applicable(
            STRATEGIES[self.strategy],
            rounds=self.rounds,
            tolerate=min(self.attackers / self.clients, 0.49),
            similarity=dataset.similarity(split.catalogue, split.catalogue),
        )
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
