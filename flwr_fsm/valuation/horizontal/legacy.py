"""Adds valuation to any strategy of Flower's legacy API."""

from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any, TypeAlias

from flwr.common import FitIns, FitRes, Parameters, Scalar, parameters_to_ndarrays
from flwr.server import ClientManager
from flwr.server.client_proxy import ClientProxy
from flwr.server.strategy import Strategy

from flwr_fsm.errors import InputError
from flwr_fsm.flower_internals import fit_clients, node_of
from flwr_fsm.valuation.evaluators import Evaluator
from flwr_fsm.valuation.horizontal.evaluate_fn import LegacyEvaluateFn, as_evaluator
from flwr_fsm.valuation.horizontal.recorder import TIMEOUT, Recorder, Upload, is_private
from flwr_fsm.valuation.horizontal.wrapper import Wrapper

_Result: TypeAlias = tuple[ClientProxy, FitRes]


class LegacyValued(Wrapper, Strategy):
    """`Valued` for a strategy from `flwr.server.strategy`. Call `value` once the server has run.

    Parameters
    ----------
    evaluate_fn
        As the legacy FedAvg takes it: from the round, a list of arrays and a config to the loss
        and a dict of metrics. Or an `Evaluator`, to which the arrays are named "0", "1" and so on.
    timeout
        The seconds to wait for a surveyed client. The other options are those of `Valued`.
    """

    def __init__(
        self,
        strategy: Strategy,
        evaluate_fn: LegacyEvaluateFn | Evaluator,
        *,
        minimize: str | None = None,
        maximize: str | None = None,
        survey: bool = True,
        timeout: float = TIMEOUT,
        drop_malformed: bool = True,
        waive_privacy: bool = False,
        max_memory: int = 2**29,
        directory: str | Path | None = None,
    ) -> None:
        if not isinstance(strategy, Strategy):
            raise InputError("LegacyValued wraps a strategy from flwr.server.strategy: use Valued")
        if hasattr(strategy, "max_rounds") and hasattr(type(strategy), "selection"):
            raise InputError("a selection run has no model: value it with BallotRecorder")
        self.strategy, self.timeout, self.waive_privacy = strategy, timeout, waive_privacy
        self.evaluator = as_evaluator(evaluate_fn, minimize, maximize, legacy=True)
        private = is_private(strategy, waive_privacy)
        self._recorder = Recorder(_open, survey, drop_malformed, private, max_memory, directory)
        self._ask: Callable[[list[int]], list[_Result]] | None = None

    def initialize_parameters(self, client_manager: ClientManager) -> Parameters | None:
        self._recorder.forget()
        return self.strategy.initialize_parameters(client_manager)

    def configure_fit(
        self, server_round: int, parameters: Parameters, client_manager: ClientManager
    ) -> list[tuple[ClientProxy, FitIns]]:
        self._recorder.private = is_private(self.strategy, self.waive_privacy)
        tasks = self.strategy.configure_fit(server_round, parameters, client_manager)
        proxies = {node_of(proxy): proxy for proxy in list(client_manager.all().values())}
        model = {str(i): array for i, array in enumerate(parameters_to_ndarrays(parameters))}
        self._recorder.begin_round(model, [node_of(proxy) for proxy, _ in tasks], proxies)
        task = deepcopy(tasks[0][1]) if tasks else FitIns(parameters, {})

        def ask(nodes: list[int]) -> list[_Result]:
            more = [(proxies[node], task) for node in nodes]
            return fit_clients(more, len(more), self.timeout, server_round)[0]

        # A task made for one node is not for others to see.
        self._ask = ask if all(each == task for _, each in tasks) else None
        if not tasks:  # The server skips such a round, and later ones must keep their numbers.
            self._recorder.end_round([], lambda _: (None, {}), None)
        return tasks

    def aggregate_fit(
        self, server_round: int, results: list[_Result], failures: list[_Result | BaseException]
    ) -> tuple[Parameters | None, dict[str, Scalar]]:
        if len(results) > 1 and len({id(result.parameters) for _, result in results}) == 1:
            raise InputError("secure aggregation hides single updates, so they cannot be valued")
        return self._recorder.end_round(
            results,
            lambda passed: self.strategy.aggregate_fit(server_round, passed, failures),
            self._ask,
        )

    def configure_evaluate(self, *args: Any, **kwargs: Any) -> Any:
        return self.strategy.configure_evaluate(*args, **kwargs)

    def aggregate_evaluate(self, *args: Any, **kwargs: Any) -> Any:
        return self.strategy.aggregate_evaluate(*args, **kwargs)

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        return self.strategy.evaluate(*args, **kwargs)


def _open(result: _Result) -> Upload:
    proxy, reply = result
    tensors = {str(place): data for place, data in enumerate(reply.parameters.tensors)}
    return Upload(node_of(proxy), tensors, reply.num_examples)
