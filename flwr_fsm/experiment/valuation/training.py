"""Logistic regression under Flower's own FedAvg, with clients of known quality."""

import random
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from flwr.app import Array, ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.errors import InputError
from flwr_fsm.experiment.choices import Choice, choose
from flwr_fsm.experiment.engines import LocalGrid, quiet
from flwr_fsm.experiment.settings import between, one_of
from flwr_fsm.experiment.valuation.data import TABLES, Labelled
from flwr_fsm.experiment.valuation.trial import ORDINARY, TRUTH, Setup, Trial
from flwr_fsm.valuation import History, SoftmaxLoss, Valued, value_history
from flwr_fsm.valuation.evaluators import softmax_errors
from flwr_fsm.valuation.horizontal.games import Game, GameName
from flwr_fsm.valuation.horizontal.history import Model
from flwr_fsm.valuation.horizontal.value import ESTIMATORS
from flwr_fsm.valuation.shapley.values import all_coalitions

VALIDATION_RECORDS = 360
NOISE_PER_CLIENT = 0.05
FLIPPED_SHARE = 0.3


@dataclass(frozen=True)
class Training(Setup):
    """Horizontal training. docs/valuation.md describes each setting."""

    dataset: Annotated[str, one_of("dataset", TABLES)] = "digits"
    clients: Annotated[int, between(2, 500)] = 10
    per_round: Annotated[int, between(1, 500)] = 3
    rounds: Annotated[int, between(1, 1_000)] = 10
    full_first_round: bool = True
    partition: Annotated[str, one_of("partition", ("two-classes", "iid"))] = "two-classes"
    twins: bool = False
    free_riders: Annotated[int, between(0, 10_000)] = 0
    flipped: Annotated[int, between(0, 10_000)] = 0
    graded_noise: bool = False
    local_steps: Annotated[int, between(1, 1_000)] = 5
    learning_rate: Annotated[float, between(1e-06, 100)] = 0.1
    game: GameName = "additive"
    truth: bool = True
    spectrum: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.per_round > self.clients:
            raise InputError(f"per_round is {self.per_round}, but there are {self.clients} clients")
        if 2 * self.twins + self.flipped + self.free_riders > self.clients:
            raise InputError("there are more twins, flipped clients and free riders than clients")
        if self.spectrum and (self.clients > 12 or not self.truth):
            raise InputError("spectrum takes at most 12 clients, and needs truth = true")
        if self.graded_noise and (self.twins or self.clients > 20):
            raise InputError("graded_noise takes at most 20 clients, and no twins")

    def estimator(self, name: str, options: Mapping[str, object]) -> Choice:
        return choose("estimator", name, ESTIMATORS, options)

    def run(self, estimators: list[Choice], seed: int, data_dir: Path | None) -> Trial:
        federation = Federation(self, TABLES[self.dataset](data_dir), seed)
        seen, loss = federation.train(), federation.loss
        valuations = {
            each.label: value_history(seen, loss, each(), game=self.game, seed=seed)
            for each in estimators
        }
        spectrum = None
        if self.truth:
            # The truth samples other permutations than the estimators, and more of them.
            full, budget = federation.everything(seen), max(1024, 150 * self.clients)
            valuations[TRUTH] = value_history(
                full, loss, "fedsv", game=self.game, budget=budget, seed=seed + 1
            )
            if self.spectrum:
                game, coalitions = Game(loss, full.layout, self.game), all_coalitions(self.clients)
                rows = [
                    game.utility(r.model, r.clients, r.updates)(coalitions) for r in full.rounds
                ]
                spectrum = np.linalg.svd(np.array(rows), compute_uv=False)
        return Trial(federation.roles, valuations, federation.noise, spectrum)


class Federation:
    """The server's validation records, and each client's own."""

    def __init__(self, setup: Training, table: Labelled, seed: int) -> None:
        self.setup, self.seed = setup, seed
        rng = np.random.default_rng(seed)
        held, rows = np.split(rng.permutation(len(table.labels)), [VALIDATION_RECORDS])
        self.loss = SoftmaxLoss(table.features[held], table.labels[held])
        self.num_classes = int(table.labels.max()) + 1

        if setup.partition == "two-classes":
            rows = rows[np.argsort(table.labels[rows], kind="stable")]
        shards = np.array_split(rows, 2 * (setup.clients - setup.twins))
        pairs = rng.permutation(len(shards)).reshape(-1, 2)
        parts = [np.concatenate([shards[first], shards[second]]) for first, second in pairs]
        parts = parts[: setup.twins] + parts
        self.records: list[tuple[Floats, Items]] = [
            (table.features[part], table.labels[part]) for part in parts
        ]
        odd = ["flipped"] * setup.flipped + ["free rider"] * setup.free_riders
        self.roles = ["twin"] * (2 * setup.twins)
        self.roles += [ORDINARY] * (setup.clients - len(self.roles) - len(odd)) + odd
        self.noise = NOISE_PER_CLIENT * np.arange(setup.clients) * setup.graded_noise
        for (features, labels), role, noise in zip(
            self.records, self.roles, self.noise, strict=True
        ):
            noisy = rng.permutation(len(labels))[: round(noise * len(labels))]
            features[noisy] += rng.normal(size=features[noisy].shape)
            if role == "flipped":
                wrong = rng.permutation(len(labels))[: round(FLIPPED_SHARE * len(labels))]
                labels[wrong] += rng.integers(1, self.num_classes, len(wrong))
                labels %= self.num_classes

    def local_model(self, client: int, server_round: int, model: Model) -> Model:
        """Return the model after one shuffled pass over the client's records."""
        if self.roles[client] == "free rider":
            return model
        features, labels = self.records[client]
        weight, bias = model["weight"].copy(), model["bias"].copy()
        order = np.random.default_rng([self.seed, server_round, client]).permutation(len(labels))
        for batch in np.array_split(order, min(self.setup.local_steps, len(order))):
            errors = softmax_errors(features[batch] @ weight.T + bias, labels[batch])
            errors *= self.setup.learning_rate / len(batch)
            weight -= errors.T @ features[batch]
            bias -= errors.sum(axis=0)
        return {"weight": weight, "bias": bias}

    def train(self) -> History:
        """Run FedAvg, and return what its server saw."""
        setup, shape = self.setup, (self.num_classes, self.loss.features.shape[1])
        zeros = {"weight": np.zeros(shape, np.float32), "bias": np.zeros(shape[0], np.float32)}
        state = random.getstate()
        random.seed(self.seed)  # FedAvg samples its nodes with the global generator.
        try:
            with quiet():
                fedavg = FedAvg(1e-9, fraction_evaluate=0, min_train_nodes=setup.per_round)
                strategy = Valued(fedavg, self.loss, full_first_round=setup.full_first_round)
                strategy.start(LocalGrid(self._answer, setup.clients), _record(zeros), setup.rounds)
        finally:
            random.setstate(state)
        assert strategy.history is not None
        return strategy.history

    def everything(self, seen: History) -> History:
        """Return the same run, with the update that every client would have sent every round."""
        full = History(seen.layout.unflatten(seen.rounds[0].model))
        nodes = list(enumerate(seen.clients))
        for server_round, round_ in enumerate(seen.rounds, start=1):
            model = seen.layout.unflatten(round_.model)
            full.add(model, {node: self.local_model(i, server_round, model) for i, node in nodes})
        return full

    def _answer(self, message: Message, context: Context) -> Message:
        arrays = message.content.array_records["arrays"]
        server_round = message.content.config_records["config"]["server-round"]
        assert isinstance(server_round, int)
        client = int(context.node_config["partition-id"])
        model = self.local_model(client, server_round, {k: a.numpy() for k, a in arrays.items()})
        metrics = MetricRecord({"num-examples": 1})
        return Message(RecordDict({"arrays": _record(model), "metrics": metrics}), reply_to=message)


def _record(model: Model) -> ArrayRecord:
    return ArrayRecord({key: Array(array) for key, array in model.items()})
