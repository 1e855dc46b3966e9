"""The Flower `Strategy` that runs any selection protocol."""

import dataclasses
import math
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from flwr_fsm import wire
from flwr_fsm.errors import InputError, QuorumError
from flwr_fsm.flower_internals import base_loop_timeout, under_dp_wrapper
from flwr_fsm.protocols.base import Protocol
from flwr_fsm.strategies.legacy import LegacyStrategy
from flwr_fsm.strategies.links import GridLink, Link
from flwr_fsm.strategies.member import logger
from flwr_fsm.strategies.options import Options
from flwr_fsm.strategies.result import SelectionResult, problems
from flwr_fsm.strategies.run import EvaluateFn, Listener, Run
from flwr_fsm.strategies.secure import secure_mean


class SelectionStrategy(Strategy):
    """A Message API strategy around a protocol. It can be started any number of times.

    Parameters
    ----------
    protocol : Protocol
        The algorithm. Each run works on a copy, so this one stays unstarted.
    **options
        See `Options`.

    Attributes
    ----------
    listeners : list of callable
        Each is called with the ballots and the weights, by voter number, of every counted round.
    run : Run or None
        The run in progress, or the last one.
    """

    def __init__(self, protocol: Protocol, **options: Any) -> None:
        self.protocol = protocol
        self.options = Options(**options)
        self.listeners: list[Listener] = []
        self.run: Run | None = None
        self._link: GridLink | None = None
        if self.options.secure_aggregation:
            self.check_secure_aggregation()
        num_items, catalogue = protocol.feasible.num_items, self.options.catalogue
        if catalogue is not None and catalogue.num_items != num_items:
            raise InputError(
                f"num_items is {num_items}, but the catalogue has {catalogue.num_items}"
            )
        if not protocol.done:  # Refuse now what could not be sent later.
            wire.encode_question(wire.Question(0, protocol.request()), num_items)

    @property
    def max_rounds(self) -> int:
        """The most rounds that a run counts. A round that is asked again counts once."""
        return self.protocol.max_rounds

    @property
    def result(self) -> SelectionResult:
        """The result of the last run. Reading it earlier is an error."""
        if self.run is None:
            raise QuorumError("the strategy has not run, and has no selection yet")
        return self.run.result()

    @property
    def selection(self) -> list[int]:
        """The selection of the last run. Reading it earlier is an error."""
        return self.result.selection

    def start(
        self,
        grid: Grid,
        initial_arrays: ArrayRecord | None = None,
        num_rounds: int | None = None,
        timeout: float | None = None,
        train_config: ConfigRecord | None = None,
        evaluate_config: ConfigRecord | None = None,
        evaluate_fn: EvaluateFn | None = None,
        *,
        order: Sequence[int] = (),
    ) -> SelectionResult:
        """Run until the selection is final.

        Parameters
        ----------
        grid : Grid
        initial_arrays, evaluate_config
            Accepted as by any Flower strategy, and unused.
        num_rounds : int, optional
            Fail if the selection is not final after this many counted rounds. It does not set the
            algorithm's rounds.
        timeout : float, optional
            Replaces the strategy's own.
        train_config : ConfigRecord, optional
            Extra entries for the config that clients get with each request.
        evaluate_fn : callable, optional
            Called before the first round and after each one.
        order : sequence of int, optional
            A simulation's node ids, by client position. The run then waits for all of them, and
            `weights` and the result go by position.

        Raises
        ------
        QuorumError
            If too few sites, or too few valid ballots, remain to give a result.
        """
        run = self.begin(timeout=timeout, order=order)
        self.summary()
        arrays, config = run.arrays(), train_config or ConfigRecord()
        self._link = link = GridLink(grid, run.options.timeout, order)
        try:
            while True:
                if evaluate_fn:
                    run.evaluate(evaluate_fn)
                if run.done or (num_rounds is not None and run.protocol.round >= num_rounds):
                    return self.finish(link)
                if run.options.secure_aggregation:
                    call = run.ask(link)
                    run.hear_mean(*secure_mean(link, call, run.needed, again=run.attempts > 0))
                else:
                    server_round = len(run.history) + 1
                    messages = self.configure_train(server_round, arrays, config, grid)
                    arrays = self.aggregate_train(server_round, link.send(messages))[0] or arrays
        finally:
            self._link = None

    def recall(self) -> SelectionResult:
        """Return the result that `checkpoint` holds of a finished run. No site is asked."""
        if (
            self.options.checkpoint is None
            or not Path(self.options.checkpoint).expanduser().exists()
        ):
            raise InputError(f"there is no checkpoint to recall at {self.options.checkpoint}")
        return Run(self.protocol, self.options, recall=True).result()

    def to_legacy(self, evaluate_fn: EvaluateFn | None = None) -> LegacyStrategy:
        """Return this strategy as a `flwr.server.strategy.Strategy`, with the same selection."""
        if self.options.secure_aggregation:
            raise InputError("secure aggregation needs the grid: call start(grid) in @app.main()")
        return LegacyStrategy(self, evaluate_fn)

    def check_secure_aggregation(self) -> None:
        """Refuse secure aggregation, unless the protocol can run on the mean ballot."""
        if self.protocol.needs_single_ballots:
            raise InputError(
                f"{type(self).__name__} cannot run under secure aggregation with these settings: "
                "it compares single ballots to resist liars, and would see only their mean. "
                "FederatedGreedy can, as can Census with tolerate=0 and FedCG with the mean"
            )

    def begin(self, *, timeout: float | None = None, order: Sequence[int] = ()) -> Run:
        """Set up a new run, from the checkpoint if there is one. `start` calls this."""
        if under_dp_wrapper():
            raise InputError(
                "Flower's DP wrappers add noise to model weights, and give a selection no privacy. "
                "Remove the wrapper, and pass `epsilon` to Census or make_strategy"
            )
        options = self.options
        if timeout is not None:
            options = dataclasses.replace(options, timeout=timeout)
        if order:
            options = options.for_simulation(len(order))
        if options.output is not None:
            _check_writable(Path(options.output).expanduser())
        self.run = Run(self.protocol, options, self.listeners)
        return self.run

    def finish(self, link: Link | None) -> SelectionResult:
        """Log the result of the run, write it to `output`, and return it. `start` calls this."""
        if link and self.run and self.run.asked:
            self.run.attendance.look_again(link)
        result = self.result
        logger.info("Selected after %s rounds: %s", result.rounds, result.ids)
        if result.missing:
            logger.warning(
                "These sites had no say, or not in every round:%s", problems(result.missing)
            )
        if self.options.output is not None:
            result.save(path := Path(self.options.output).expanduser().absolute())
            logger.info("The result is in %s", path)
        assert self.run is not None
        self.run.close_checkpoint()
        return result

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Return this round's requests.

        Any loop but `start` has a number of rounds of its own, and would stop half way. So there
        the whole run takes place inside the first round, and no requests are left to return.
        """
        run = self.run
        if self._link is None or run is None:
            if server_round <= 1 or run is None or not run.done:
                timeout = min(self.options.timeout, base_loop_timeout() or math.inf)
                SelectionStrategy.start(self, grid, timeout=timeout, train_config=config)
            return []
        messages = self._link.messages(run.ask(self._link))
        for message in messages if config else ():
            sent = message.content.config_records[wire.CONFIG]
            sent.update({key: value for key, value in config.items() if key not in sent})
        return messages

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        """Count the valid ballots. Return the selection as it stands, and the round's tallies."""
        if self.run is None or self._link is None:
            return (self.run.arrays() if self.run and self.run.done else None), None
        entry = self.run.hear(self._link.answers(replies))
        return self.run.arrays(), MetricRecord(entry.tallies())

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Return no messages: what a selection is worth to a site stays there."""
        return []

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        return None

    def summary(self) -> None:
        feasible = self.protocol.feasible
        logger.info(
            "%s: %s of %s items, in at most %s rounds",
            *(type(self).__name__, feasible.rank, feasible.num_items, self.max_rounds),
        )


def _check_writable(path: Path) -> None:
    """Fail now, and not after the last round."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"the result cannot be written to {path}: {error.strerror}") from error
