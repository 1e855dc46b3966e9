"""FedBCD among owners of different columns, with a duplicate owner and one of pure noise."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from flwr.app import Context

from flwr_fsm.arrays import Floats
from flwr_fsm.errors import InputError
from flwr_fsm.experiment.choices import Choice, choose
from flwr_fsm.experiment.engines import run_app
from flwr_fsm.experiment.settings import between, one_of
from flwr_fsm.experiment.valuation.data import TABLES
from flwr_fsm.experiment.valuation.trial import ORDINARY, TRUTH, Setup, Trial
from flwr_fsm.valuation import FedBCD, owner_app
from flwr_fsm.valuation.completion import check_settings
from flwr_fsm.valuation.vertical.verfedsv import EmbeddingHistory, value_embeddings

NOISE_FEATURES = 20


def _low_rank(rank: int = 3, penalty: float = 0.1) -> dict[str, Any]:
    check_settings(rank, penalty)
    return {"completion": "low-rank", "rank": rank, "penalty": penalty}


COMPLETIONS: dict[str, Any] = {"low-rank": _low_rank, "last": lambda: {"completion": "last"}}


@dataclass(frozen=True)
class Vertical(Setup):
    """Vertical training. Of the `clients`, the first two are twins and the last holds noise."""

    dataset: Annotated[str, one_of("dataset", TABLES)] = "digits"
    clients: Annotated[int, between(3, 30)] = 5
    rounds: Annotated[int, between(2, 1_000)] = 100
    batches: Annotated[int, between(1, 1_000)] = 16
    learning_rate: Annotated[float, between(1e-06, 100)] = 0.5
    truth: bool = True

    def estimator(self, name: str, options: Mapping[str, object]) -> Choice:
        return choose("estimator", name, COMPLETIONS, options)

    def run(self, estimators: list[Choice], seed: int, data_dir: Path | None) -> Trial:
        features, labels, columns = TABLES[self.dataset](data_dir)
        if self.clients > len(columns) + 2:
            raise InputError(f"{self.dataset} has columns for at most {len(columns) + 2} clients")
        rng, features = np.random.default_rng(seed), features - features.mean(axis=0)
        dealt = np.array_split(rng.permutation(len(columns)), self.clients - 2)
        owned = [features[:, np.concatenate([columns[c] for c in hand])] for hand in dealt]
        owned = [owned[0], *owned, rng.normal(size=(len(labels), NOISE_FEATURES))]
        weights: dict[int, list[Floats]] = {}

        def keep(context: Context, current: Floats) -> None:
            weights.setdefault(context.node_id, []).append(current.astype(np.float32))

        strategy = FedBCD(
            labels,
            self.clients,
            batch_size=-(-len(labels) // self.batches),
            learning_rate=self.learning_rate,
            seed=seed,
        )
        app = owner_app(lambda context: owned[int(context.node_config["partition-id"])], keep)
        run_app(lambda grid, _: strategy.start(grid, num_rounds=self.rounds), app, self.clients)
        valuations = {each.label: strategy.value(**each(), seed=seed) for each in estimators}
        if self.truth:
            full, everyone = EmbeddingHistory(labels), np.arange(len(labels))
            for time in range(self.rounds):
                pairs = zip(sorted(weights), owned, strict=True)
                full.add(everyone, {node: own @ weights[node][time] for node, own in pairs})
            valuations[TRUTH] = value_embeddings(full, "last", seed=seed + 1)
        return Trial(["twin", "twin", *[ORDINARY] * (self.clients - 3), "noise"], valuations)
