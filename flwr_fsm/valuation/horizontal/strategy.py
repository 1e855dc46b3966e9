"""Adds valuation to any strategy of Flower's Message API."""

from collections.abc import Callable, Iterable
from inspect import signature
from logging import INFO
from pathlib import Path
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.common import log
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from flwr_fsm.errors import InputError
from flwr_fsm.valuation.evaluators import Evaluator
from flwr_fsm.valuation.horizontal.evaluate_fn import EvaluateFn, as_evaluator
from flwr_fsm.valuation.horizontal.recorder import TIMEOUT, Recorder, Upload, is_private, layers
from flwr_fsm.valuation.horizontal.wrapper import Wrapper
from flwr_fsm.wire import copy_content


class Valued(Wrapper, Strategy):
    """Runs `strategy` and records its clients' updates. Call `value` once it has run.

    Nothing is evaluated during the run, and its result is the one that `strategy` gives alone.

    Parameters
    ----------
    strategy
        Any strategy whose clients reply with one `ArrayRecord`: the model's arrays, or some.
    evaluate_fn
        The server's evaluation function, as `Strategy.start` takes it; it is always called with
        round 0. Or an `Evaluator`, which is faster.
    minimize, maximize
        The metric of `evaluate_fn` that counts. The default is to minimize ``"loss"``.
    survey
        Whether the clients that `strategy` did not ask train too, for valuation alone: when they
        first connect, and in rounds 2, 4, 8 and so on.
    full_first_round
        Whether `strategy` aggregates every connected client in round 1. This changes the run.
    drop_malformed
        Whether to withhold from `strategy` the replies that hold NaN, which it would spread to
        every later round, and those that are unlike the others, if it stops on them.
    waive_privacy
        Allows differential privacy, inside this wrapper or around it. Its guarantee does not
        cover the values.
    max_memory, directory
        Beyond this many bytes, updates are kept in an unnamed file in this folder.
    """

    def __init__(
        self,
        strategy: Strategy,
        evaluate_fn: EvaluateFn | Evaluator,
        *,
        minimize: str | None = None,
        maximize: str | None = None,
        survey: bool = True,
        full_first_round: bool = False,
        drop_malformed: bool = True,
        waive_privacy: bool = False,
        max_memory: int = 2**29,
        directory: str | Path | None = None,
    ) -> None:
        if not isinstance(strategy, Strategy):
            raise InputError(
                "Valued wraps a strategy from flwr.serverapp.strategy, not "
                f"{type(strategy).__module__}.{type(strategy).__name__}. For one from "
                "flwr.server.strategy, use LegacyValued"
            )
        if hasattr(strategy, "protocol"):
            raise InputError("a selection run has no model: value it with BallotRecorder")
        self.strategy = strategy
        self.evaluator = as_evaluator(evaluate_fn, minimize, maximize)
        self.full_first_round, self.waive_privacy = full_first_round, waive_privacy
        private = is_private(strategy, waive_privacy)
        self._recorder = Recorder(
            self._open, survey, drop_malformed, private, max_memory, directory
        )
        self._configure, self._aggregate = strategy.configure_train, strategy.aggregate_train
        self._timeout: float | None = None
        self._started = False
        self._ask: Callable[[list[int]], list[Message]] | None = None

    def start(self, *args: Any, **kwargs: Any) -> Result:
        """Run the strategy's own `start`, which may be a loop of its own, and record afresh."""
        self._recorder.forget()
        given = signature(self.strategy.start).bind(*args, **kwargs).arguments
        self._timeout = given.get("timeout", kwargs.get("timeout", TIMEOUT))
        own = vars(self.strategy)
        hooks = {"configure_train": self.configure_train, "aggregate_train": self.aggregate_train}
        shadowed = {name: own[name] for name in hooks if name in own}
        own.update(hooks)
        self._started = True
        try:
            return self.strategy.start(*args, **kwargs)
        finally:
            self._started = False
            for name in hooks:
                del own[name]
            own.update(shadowed)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self._recorder.private = is_private(self.strategy, self.waive_privacy)
        messages = list(self._configure(server_round, arrays, config, grid))
        connected, self._ask = set(grid.get_node_ids()), None
        if messages:
            first, kind = messages[0].content, messages[0].metadata.message_type
            content = copy_content(first)

            def tasks(nodes: Iterable[int]) -> list[Message]:
                return [Message(content, node, kind) for node in nodes]

            if self.full_first_round and self.history is None:
                messages += tasks(sorted(connected - {m.metadata.dst_node_id for m in messages}))
            # A task made for one node is not for others to see. And a wrapper around this one
            # may depend on who trains, as differential privacy does.
            if self._started and all(m.content is first or m.content == first for m in messages):
                self._ask = lambda nodes: list(
                    grid.send_and_receive(tasks(nodes), timeout=self._timeout)
                )
        asked = {message.metadata.dst_node_id for message in messages}
        self._recorder.begin_round({k: a.numpy() for k, a in arrays.items()}, asked, connected)
        return messages

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        return self._recorder.end_round(
            list(replies), lambda passed: self._aggregate(server_round, passed), self._ask
        )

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

    def _open(self, reply: Message) -> Upload | None:
        if reply.has_error():
            return None
        arrays, metrics = reply.content.array_records, reply.content.metric_records
        tensors = [{key: array.data for key, array in each.items()} for each in arrays.values()]
        keys = (getattr(layer, "weighted_by_key", None) for layer in layers(self.strategy))
        count: object = 1
        if key := next(filter(None, keys), None):
            count = next((record[key] for record in metrics.values() if key in record), None)
        form = (*arrays, *((name, frozenset(record)) for name, record in metrics.items()))
        node = reply.metadata.src_node_id
        return Upload(node, tensors[0] if len(tensors) == 1 else None, count, form)
