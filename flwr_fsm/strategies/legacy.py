"""Any selection strategy on Flower's legacy API, for `ServerApp(server_fn=...)`."""

import time
from collections.abc import Collection
from functools import partial
from typing import Any, Protocol

from flwr.common import FitIns, FitRes, Parameters, Scalar, ndarrays_to_parameters
from flwr.server import (
    ClientManager,
    Server,
    ServerAppComponents,
    ServerConfig,
    SimpleClientManager,
)
from flwr.server.client_proxy import ClientProxy
from flwr.server.strategy import Strategy

from flwr_fsm import wire
from flwr_fsm.errors import InputError
from flwr_fsm.flower_internals import REMOTE_GRIDS, fit_clients, grid_behind, grid_kind, node_of
from flwr_fsm.strategies.links import MAX_THREADS, NO_REPLY, SILENCE, Call, Link, is_complete
from flwr_fsm.strategies.polling import within
from flwr_fsm.strategies.result import SelectionResult
from flwr_fsm.strategies.run import EvaluateFn, Run


class _Modern(Protocol):
    """What is needed of the Message API strategy."""

    @property
    def max_rounds(self) -> int: ...

    @property
    def result(self) -> SelectionResult: ...

    def begin(self) -> Run: ...

    def finish(self, link: Link | None) -> SelectionResult: ...

    def check_secure_aggregation(self) -> None: ...


class LegacyStrategy(Strategy):
    """What `to_legacy` returns. Give the legacy loop `max_rounds` rounds: it idles once done.

    Roll calls, and rounds that are asked again, happen inside the loop's own rounds.
    """

    def __init__(self, strategy: _Modern, evaluate_fn: EvaluateFn | None) -> None:
        self.strategy = strategy
        self.evaluate_fn = evaluate_fn
        self._evaluated = -1

    @property
    def max_rounds(self) -> int:
        return self.strategy.max_rounds

    @property
    def result(self) -> SelectionResult:
        """The result. Reading it before the run has finished is an error."""
        return self.strategy.result

    @property
    def selection(self) -> list[int]:
        """The selection. Reading it before the run has finished is an error."""
        return self.result.selection

    def components(self) -> ServerAppComponents:
        """Return what a `server_fn` returns, with enough rounds and a thread for every site."""
        server = Server(client_manager=SimpleClientManager(), strategy=self)
        server.set_max_workers(MAX_THREADS)
        return ServerAppComponents(server=server, config=ServerConfig(self.max_rounds))

    def initialize_parameters(self, client_manager: ClientManager) -> Parameters:
        self._evaluated = -1
        self._run = self.strategy.begin()
        return self._parameters()

    def configure_fit(
        self, server_round: int, parameters: Parameters, client_manager: ClientManager
    ) -> list[tuple[ClientProxy, FitIns]]:
        if self._run.done:
            return []
        self._link = _ProxyLink(client_manager, self._run.options.timeout)
        return self._link.instructions(self._run.ask(self._link))

    def aggregate_fit(
        self,
        server_round: int,
        results: list[tuple[ClientProxy, FitRes]],
        failures: list[tuple[ClientProxy, FitRes] | BaseException],
    ) -> tuple[Parameters, dict[str, Scalar]]:
        if len(results) > 1 and len({id(result.parameters) for _, result in results}) == 1:
            self.strategy.check_secure_aggregation()
            raise InputError("for SecAgg+, pass secure_aggregation=True and call start(grid)")
        entry = self._run.hear(self._link.answers([*results, *failures]))
        while not entry.counted:
            entry = self._run.hear(self._link.exchange(self._run.ask(self._link)))
        return self._parameters(), dict(entry.tallies())

    def evaluate(
        self, server_round: int, parameters: Parameters
    ) -> tuple[float, dict[str, Scalar]] | None:
        """Call `evaluate_fn`. The legacy API wants a loss: it is the metric "loss", or else 0."""
        if self._evaluated == (rounds := len(self._run.history)):
            return None
        self._evaluated = rounds
        metrics: Any = self.evaluate_fn and self._run.evaluate(self.evaluate_fn)
        if self._run.done:
            self.strategy.finish(self._link if self._run.asked else None)
        return None if metrics is None else (metrics.get("loss", 0.0), dict(metrics))

    def configure_evaluate(self, *args: Any, **kwargs: Any) -> list[Any]:
        return []

    def aggregate_evaluate(self, *args: Any, **kwargs: Any) -> tuple[None, dict[str, Scalar]]:
        return None, {}

    def _parameters(self) -> Parameters:
        return ndarrays_to_parameters(self._run.arrays().to_numpy_ndarrays())


class _ProxyLink(Link):
    """The nodes of a legacy `ClientManager`."""

    def __init__(self, manager: ClientManager, timeout: float) -> None:
        self._manager = manager
        self._timeout = timeout

    def nodes(self) -> Collection[int]:
        self._proxies = {node_of(proxy): proxy for proxy in list(self._manager.all().values())}
        self.complete = is_complete(grid_behind(next(iter(self._proxies.values()), None)))
        return self._proxies.keys()

    def exchange(self, call: Call) -> dict[int, wire.Answer]:
        instructions = self.instructions(call)
        results, failures = fit_clients(instructions, MAX_THREADS, None, call.server_round)
        return self.answers([*results, *failures])

    def instructions(self, call: Call) -> list[tuple[ClientProxy, FitIns]]:
        self._asked: dict[int, Any] = {
            node: _TimedProxy(self._proxies[node], self._timeout) for node in call.configs
        }
        return [
            (proxy, FitIns(Parameters(list(call.tensors), wire.TENSOR_TYPE), dict(call.configs[n])))
            for n, proxy in self._asked.items()
        ]

    def answers(
        self, outcomes: list[tuple[ClientProxy, FitRes] | BaseException]
    ) -> dict[int, wire.Answer]:
        answers: dict[int, wire.Answer] = {n: proxy.failure for n, proxy in self._asked.items()}
        for outcome in outcomes:
            if not isinstance(outcome, BaseException):
                answers[node_of(outcome[0])] = wire.fit_result(outcome[1])
        return answers


class _TimedProxy:
    """A site's proxy that always has a deadline, and keeps its failure: the loop forgets whose."""

    def __init__(self, proxy: ClientProxy, timeout: float) -> None:
        self._proxy = proxy
        self._timeout = timeout
        self.failure = NO_REPLY

    def __getattr__(self, name: str) -> Any:
        return getattr(self._proxy, name)

    def fit(self, ins: FitIns, timeout: float | None, group_id: int | None) -> FitRes:
        timeout = min(timeout or self._timeout, self._timeout)
        deadline = time.monotonic() + timeout
        fit = partial(self._proxy.fit, ins, timeout, group_id)
        try:
            if grid_kind(grid_behind(self._proxy)) not in REMOTE_GRIDS:
                return fit()
            (result,) = within(timeout, fit)  # Flower's own deadline yields to a broken upload.
            return result
        except (KeyError, TypeError):
            self.failure = wire.Failure("invalid", "the reply has missing or mistyped keys")
            raise
        except Exception as error:
            late = time.monotonic() >= deadline
            self.failure = SILENCE if late else wire.Failure("error", wire.printable(str(error)))
            raise
