"""A simulated training run under Flower's own FedAvg, with clients of known quality."""

import random
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from flwr.app import Array, ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.data.datasets.partition import dirichlet_partition
from flwr_fsm.errors import InputError
from flwr_fsm.experiment.engines import LocalGrid, quiet
from flwr_fsm.experiment.settings import Checked, between, one_of
from flwr_fsm.experiment.valuation.data import Labelled
from flwr_fsm.experiment.valuation.learners import LEARNERS, OPTIMIZERS
from flwr_fsm.experiment.valuation.riders import RIDERS, Knowledge
from flwr_fsm.experiment.valuation.trial import FREE_RIDER, ORDINARY, TWIN
from flwr_fsm.valuation import History, Valued
from flwr_fsm.valuation.horizontal.layout import Model

VALIDATION_RECORDS = 360
NOISE_PER_CLIENT = 0.05
FLIPPED_SHARE = 0.3
PARTITIONS = ("two-classes", "iid", "dirichlet")


@dataclass(frozen=True)
class Population(Checked):
    """Who trains, on what, and how. docs/experiments.md describes each setting."""

    clients: Annotated[int, between(2, 500)] = 10
    per_round: Annotated[int, between(1, 500)] = 3
    rounds: Annotated[int, between(1, 1_000)] = 10
    survey: bool = True
    full_first_round: bool = False
    partition: Annotated[str, one_of("partition", PARTITIONS)] = "two-classes"
    alpha: Annotated[float, between(0.01, 10_000)] = 0.5
    twins: bool = False
    free_riders: Annotated[int, between(0, 10_000)] = 0
    rider: Annotated[str, one_of("rider", RIDERS)] = "zeros"
    honest_start: bool = False
    flipped: Annotated[int, between(0, 10_000)] = 0
    graded_noise: bool = False
    model: Annotated[str, one_of("model", LEARNERS)] = "logistic"
    optimizer: Annotated[str, one_of("optimizer", OPTIMIZERS)] = "sgd"
    local_steps: Annotated[int, between(1, 1_000)] = 5
    batch_size: Annotated[int, between(0, 100_000)] = 0
    learning_rate: Annotated[float, between(1e-06, 100)] = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.per_round > self.clients:
            raise InputError(f"per_round is {self.per_round}, but there are {self.clients} clients")
        if 2 * self.twins + self.flipped + self.free_riders > self.clients:
            raise InputError("there are more twins, flipped clients and free riders than clients")
        if self.graded_noise and (self.twins or self.clients > 20):
            raise InputError("graded_noise takes at most 20 clients, and no twins")


class Federation:
    """The server's validation records, and each client's own."""

    def __init__(self, setup: Population, table: Labelled, seed: int) -> None:
        self.setup, self.seed, self.learner = setup, seed, LEARNERS[setup.model]
        rng = np.random.default_rng(seed)
        held, rows = np.split(rng.permutation(len(table.labels)), [VALIDATION_RECORDS])
        self.loss = self.learner.loss(table.features[held], table.labels[held])
        num_classes = int(table.labels.max()) + 1

        parts = _deal(setup, rows, table.labels, rng)
        self.records: list[tuple[Floats, Items]] = [
            (table.features[part], table.labels[part]) for part in parts[: setup.twins] + parts
        ]
        self.sizes = np.array([len(labels) for _, labels in self.records])
        odd = ["flipped"] * setup.flipped + [FREE_RIDER] * setup.free_riders
        self.roles = [TWIN] * (2 * setup.twins)
        self.roles += [ORDINARY] * (setup.clients - len(self.roles) - len(odd)) + odd
        self.noise = NOISE_PER_CLIENT * np.arange(setup.clients) * setup.graded_noise
        self.initial = self.learner.initial(table.features.shape[1], num_classes, rng)
        for (features, labels), role, noise in zip(
            self.records, self.roles, self.noise, strict=True
        ):
            noisy = rng.permutation(len(labels))[: round(noise * len(labels))]
            features[noisy] += rng.normal(size=features[noisy].shape)
            if role == "flipped":
                wrong = rng.permutation(len(labels))[: round(FLIPPED_SHARE * len(labels))]
                labels[wrong] += rng.integers(1, num_classes, len(wrong))
                labels %= num_classes
        self._sent: list[dict[int, Model]] = [{} for _ in self.roles]

    def local_model(self, client: int, server_round: int, model: Model) -> Model:
        """Return the model after one shuffled pass over the client's records."""
        setup, rng = self.setup, np.random.default_rng([self.seed, server_round, client])

        def train(features: Floats, labels: Items) -> Model:
            steps = -(-len(labels) // setup.batch_size) if setup.batch_size else setup.local_steps
            order = np.array_split(rng.permutation(len(labels)), min(steps, len(labels)))
            batches = ((features[batch], labels[batch]) for batch in order)
            return self.learner.train(model, batches, setup.optimizer, setup.learning_rate)

        sent = {time: each for time, each in self._sent[client].items() if time < server_round}
        if self.roles[client] != FREE_RIDER or (setup.honest_start and not sent):
            return train(*self.records[client])
        update = RIDERS[setup.rider](Knowledge(sent | {server_round: model}, train, rng))
        return {key: (model[key] + update.get(key, 0)).astype(np.float32) for key in model}

    def train(self) -> History:
        """Run FedAvg, and return what its server saw."""
        setup, state = self.setup, random.getstate()
        random.seed(self.seed)  # FedAvg samples its nodes with the global generator.
        try:
            with quiet():
                fedavg = FedAvg(1e-9, fraction_evaluate=0, min_train_nodes=setup.per_round)
                strategy = Valued(
                    fedavg, self.loss, survey=setup.survey, full_first_round=setup.full_first_round
                )
                grid = LocalGrid(self._answer, setup.clients)
                strategy.start(grid, _record(self.initial), setup.rounds)
        finally:
            random.setstate(state)
        assert strategy.history is not None
        return strategy.history

    def everything(self, seen: History) -> History:
        """Return the same run, with the update that every client would have sent every round."""
        full = History(self.initial)
        nodes = list(enumerate(seen.clients))
        for server_round, round_ in enumerate(seen.rounds, start=1):
            model = seen.layout.unflatten(round_.model)
            full.add(model, {node: self.local_model(i, server_round, model) for i, node in nodes})
        return full

    def _answer(self, message: Message, context: Context) -> Message:
        sent = {key: a.numpy() for key, a in message.content.array_records["arrays"].items()}
        server_round = message.content.config_records["config"]["server-round"]
        assert isinstance(server_round, int)
        client = int(context.node_config["partition-id"])
        size = self.sizes[client]
        if self.roles[client] == FREE_RIDER:
            self._sent[client][server_round], size = sent, np.median(self.sizes)
        model = self.local_model(client, server_round, sent)
        metrics = MetricRecord({"num-examples": int(size)})
        return Message(RecordDict({"arrays": _record(model), "metrics": metrics}), reply_to=message)


def _deal(setup: Population, rows: Items, labels: Items, rng: np.random.Generator) -> list[Items]:
    """Return the rows of each client but the second twin."""
    count = setup.clients - setup.twins
    if setup.partition == "dirichlet":
        parts = dirichlet_partition(labels[rows], count, setup.alpha, rng)
        # Each keeps a tenth to all of its part, so that sizes differ at any alpha.
        return [rng.permutation(rows[p])[: 1 + int(len(p) * 10 ** -rng.random())] for p in parts]
    if setup.partition == "two-classes":
        rows = rows[np.argsort(labels[rows], kind="stable")]
    shards = np.array_split(rows, 2 * count)
    pairs = rng.permutation(len(shards)).reshape(-1, 2)
    return [np.concatenate([shards[first], shards[second]]) for first, second in pairs]


def _record(model: Model) -> ArrayRecord:
    return ArrayRecord({key: Array(array) for key, array in model.items()})
