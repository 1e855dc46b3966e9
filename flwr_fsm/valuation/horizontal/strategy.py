"""Adds valuation to any strategy of Flower's Message API."""

from collections.abc import Iterable, Mapping
from logging import INFO, WARNING
from pathlib import Path
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.common import log
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from flwr_fsm.errors import InputError
from flwr_fsm.valuation.evaluators import Evaluator
from flwr_fsm.valuation.horizontal.estimators import Estimator
from flwr_fsm.valuation.horizontal.evaluate_fn import EvaluateFn, as_evaluator
from flwr_fsm.valuation.horizontal.games import GameName
from flwr_fsm.valuation.horizontal.history import History, Model
from flwr_fsm.valuation.horizontal.value import value_history
from flwr_fsm.valuation.replies import read_arrays
from flwr_fsm.valuation.result import Valuation
from flwr_fsm.wire import WireError


class Valued(Strategy):
    """Runs `strategy` and records its clients' updates. Call `value` once it has run.

    Nothing is evaluated during the run, and its result is the one that `strategy` gives alone.

    Parameters
    ----------
    strategy
        Any strategy whose clients reply with one `ArrayRecord`, shaped like the global model.
    evaluate_fn
        The server's evaluation function, as `Strategy.start` takes it; it is always called with
        round 0. Or an `Evaluator`, which is faster.
    minimize, maximize
        The metric of `evaluate_fn` that counts. The default is to minimize ``"loss"``.
    full_first_round
        Whether every connected client trains in round 1. This changes the run, but no client is
        left unvalued, and ComFedSV needs it.
    drop_malformed
        Whether to withhold from `strategy` the replies that cannot be decoded, have the wrong
        arrays, or hold NaN. FedAvg would stop on those, or spread the NaN to every later round.
    max_memory, directory
        Beyond this many bytes, updates are kept in an unnamed file in this folder.

    Examples
    --------
    >>> strategy = Valued(FedAvg(fraction_train=0.3), evaluate_fn)  # doctest: +SKIP
    >>> result = strategy.start(grid, arrays, num_rounds=20)  # doctest: +SKIP
    >>> print(strategy.value())  # doctest: +SKIP
    """

    def __init__(
        self,
        strategy: Strategy,
        evaluate_fn: EvaluateFn | Evaluator,
        *,
        minimize: str | None = None,
        maximize: str | None = None,
        full_first_round: bool = False,
        drop_malformed: bool = True,
        max_memory: int = 2**29,
        directory: str | Path | None = None,
    ) -> None:
        if not isinstance(strategy, Strategy):
            raise InputError(
                "Valued wraps a strategy from flwr.serverapp.strategy, "
                f"not {type(strategy).__module__}.{type(strategy).__name__}"
            )
        if hasattr(strategy, "protocol"):
            raise InputError("a selection run has no model: value it with BallotRecorder")
        self.strategy = strategy
        self.evaluator = as_evaluator(evaluate_fn, minimize, maximize)
        self.full_first_round = full_first_round
        self.drop_malformed = drop_malformed
        self.history: History | None = None
        self._storage: dict[str, Any] = {"max_memory": max_memory, "directory": directory}
        self._configure, self._aggregate = strategy.configure_train, strategy.aggregate_train
        self._sent = ArrayRecord()
        self._asked: set[int] = set()
        self._connected: set[int] = set()

    def value(
        self,
        estimator: str | Estimator = "predicted",
        *,
        game: GameName = "additive",
        weights: Mapping[int, float] | None = None,
        budget: int | None = None,
        seed: int = 0,
    ) -> Valuation:
        """Return each node's value in the rounds so far. See `value_history` for the options."""
        if self.history is None:
            raise InputError("there is nothing to value yet: call start() first")
        return value_history(
            self.history,
            self.evaluator,
            estimator,
            game=game,
            weights=weights,
            budget=budget,
            seed=seed,
        )

    def start(self, *args: Any, **kwargs: Any) -> Result:
        """Run the strategy's own `start`, which may be a loop of its own, and record afresh."""
        self.history = None
        own = vars(self.strategy)
        hooks = {"configure_train": self.configure_train, "aggregate_train": self.aggregate_train}
        shadowed = {name: own[name] for name in hooks if name in own}
        own.update(hooks)
        try:
            return self.strategy.start(*args, **kwargs)
        finally:
            for name in hooks:
                del own[name]
            own.update(shadowed)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        if self.history is None:
            self.history = History(_as_model(arrays), **self._storage)
        messages = list(self._configure(server_round, arrays, config, grid))
        self._sent, self._connected = ArrayRecord(dict(arrays)), set(grid.get_node_ids())
        if self.full_first_round and messages and not self.history.rounds:
            like = messages[0]
            messages += [
                Message(like.content, node, like.metadata.message_type)
                for node in sorted(self._connected - {m.metadata.dst_node_id for m in messages})
            ]
        self._asked = {message.metadata.dst_node_id for message in messages}
        return messages

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        if self.history is None:
            raise InputError("aggregate_train was called before configure_train")
        passed, trained = [], {}
        for reply in replies:
            node = reply.metadata.src_node_id
            if not reply.has_error() and node in self._asked:
                try:
                    self._check_weight(reply)
                    trained[node] = read_arrays(reply, self.history.layout.shapes)
                except WireError as error:
                    log(
                        WARNING,
                        "Round %d: malformed update of %d: %s",
                        server_round,
                        node,
                        error,
                    )
                    if self.drop_malformed:
                        continue
            passed.append(reply)
        absent, failed = self._connected - self._asked, self._asked - set(trained)
        self.history.add(_as_model(self._sent), trained, absent, failed)
        return self._aggregate(server_round, passed)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return self.strategy.configure_evaluate(server_round, arrays, config, grid)

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        return self.strategy.aggregate_evaluate(server_round, replies)

    def summary(self) -> None:
        log(INFO, "\t├──> Recording updates for valuation")
        self.strategy.summary()

    def _check_weight(self, reply: Message) -> None:
        """Check the example count by which FedAvg and its subclasses weight a reply."""
        if (key := getattr(self.strategy, "weighted_by_key", None)) is None:
            return
        counts = [record.get(key) for record in reply.content.metric_records.values()]
        if not any(isinstance(count, int | float) and 0 <= count < np.inf for count in counts):
            raise WireError(f"the reply has no usable {key!r}")


def _as_model(arrays: ArrayRecord) -> Model:
    return {key: array.numpy() for key, array in arrays.items()}
