"""FedBCD (Liu et al., 2022): vertical federated learning, as a Flower strategy."""

import math
import time
from collections.abc import Iterable
from logging import INFO, WARNING
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.common import log
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy
from numpy.typing import ArrayLike

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.checks import as_count
from flwr_fsm.errors import InputError, QuorumError
from flwr_fsm.valuation.evaluators import softmax_errors
from flwr_fsm.valuation.replies import read_arrays
from flwr_fsm.valuation.result import Valuation
from flwr_fsm.valuation.vertical.verfedsv import Completion, EmbeddingHistory, value_embeddings
from flwr_fsm.wire import WireError

MAX_LOGIT = 1e4


class FedBCD(Strategy):
    """Logistic regression on features that are split among owners, who run `owner_app`.

    The server holds the labels. Each round it sends the gradient on the last batch and the rows
    of the next, and each owner takes one step and returns its embeddings of those rows. An owner
    that does not answer is stood in for by its latest embeddings.

    Parameters
    ----------
    labels
        The class of each record, numbered from 0.
    num_owners
        How many nodes to wait for before round 1, for at most `connect_timeout` seconds.
    batch_size
        The most records in a round. Each pass over the records is shuffled anew.
    """

    def __init__(
        self,
        labels: ArrayLike,
        num_owners: int,
        *,
        batch_size: int = 2048,
        learning_rate: float = 0.5,
        seed: int = 0,
        connect_timeout: float = 300.0,
    ) -> None:
        if not 0 < learning_rate < math.inf:
            raise InputError(f"learning_rate must be positive, not {learning_rate}")
        self.history = EmbeddingHistory(labels)
        self.num_owners = as_count(num_owners, "num_owners")
        self.batch_size = as_count(batch_size, "batch_size")
        self.learning_rate = learning_rate
        self.seed = seed
        self.connect_timeout = connect_timeout
        self._forget()

    def _forget(self) -> None:
        self.history = EmbeddingHistory(self.history.labels)
        self._owners: list[int] = []
        self._latest: dict[int, Floats] = {}
        self._batch: Items = np.zeros(0, np.int64)
        self._steps: Floats = np.zeros((0, self.history.width))

    def start(
        self,
        grid: Grid,
        initial_arrays: ArrayRecord | None = None,
        num_rounds: int = 100,
        *args: Any,
        **kwargs: Any,
    ) -> Result:
        """Train afresh. The result holds the intercept; the weights stay with the owners."""
        self._forget()
        deadline = time.monotonic() + self.connect_timeout
        while (found := len(list(grid.get_node_ids()))) < self.num_owners:
            if time.monotonic() > deadline:
                raise QuorumError(f"only {found} of {self.num_owners} owners connected")
            time.sleep(0.2)
        return super().start(grid, self._arrays(), num_rounds, *args, **kwargs)

    def value(self, completion: Completion = "low-rank", **options: Any) -> Valuation:
        """Return each owner's VerFedSV. See `value_embeddings` for the options."""
        return value_embeddings(self.history, completion, **options)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        num_records = len(self.history.labels)
        self._owners = sorted({*self._owners, *grid.get_node_ids()})
        last, self._batch = self._batch, self._batch_of(server_round)
        sent = {"last-batch": Array(last), "steps": Array(self._steps), "batch": Array(self._batch)}
        config = ConfigRecord({**config, "server-round": server_round, "num-records": num_records})
        content = RecordDict({"arrays": ArrayRecord(sent), "config": config})
        return [Message(content, node, "train") for node in grid.get_node_ids()]

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        history, batch = self.history, self._batch
        embeddings: dict[int, Floats | None] = dict.fromkeys(self._owners)
        reason = "no reply came"
        for reply in replies:
            if (owner := reply.metadata.src_node_id) not in embeddings:
                continue
            try:
                embeddings[owner] = self._read(reply)
            except WireError as error:
                reason = str(error)
                log(
                    WARNING,
                    "Round %d: no embeddings from %d: %s",
                    server_round,
                    owner,
                    reason,
                )
                continue
            if owner not in self._latest:
                self._latest[owner] = np.zeros((len(history.labels), history.width), np.float32)
            self._latest[owner][batch] = embeddings[owner]
        if not self._latest:
            raise QuorumError(f"no owner sent embeddings in round 1: {reason}")
        history.add(batch, embeddings)

        summed = sum(
            (self._latest[owner][batch] for owner in sorted(self._latest)), history.intercept
        )
        logits, labels = np.pad(summed, ((0, 0), (1, 0))), history.labels[batch]
        self._steps = softmax_errors(logits, labels)[:, 1:] * (self.learning_rate / len(batch))
        losses = np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(batch)), labels]
        accuracy = np.mean(logits.argmax(axis=1) == labels)
        metrics = MetricRecord({"loss": float(losses.mean()), "accuracy": float(accuracy)})
        return self._arrays(), metrics

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return []

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> None:
        return None

    def summary(self) -> None:
        log(INFO, "\t└──> %d records, in batches of %d", len(self.history.labels), self.batch_size)

    def _read(self, reply: Message) -> Floats:
        shape = (len(self._batch), self.history.width)
        embeddings = read_arrays(reply, {"embeddings": shape})["embeddings"].astype(float)
        if np.abs(embeddings).max() > MAX_LOGIT:
            raise WireError(
                f"an embedding is beyond ±{MAX_LOGIT:g}: are the features standardised?"
            )
        return embeddings.astype(np.float32)

    def _arrays(self) -> ArrayRecord:
        return ArrayRecord({"intercept": Array(self.history.intercept)})

    def _batch_of(self, server_round: int) -> Items:
        num_records = len(self.history.labels)
        per_pass = math.ceil(num_records / self.batch_size)
        passes, place = divmod(server_round - 1, per_pass)
        order = np.random.default_rng([self.seed, passes]).permutation(num_records)
        return np.sort(order[place::per_pass])
