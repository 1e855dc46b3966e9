"""A strategy and a list of clients in, a result out."""

import warnings
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial
from typing import TypeVar

from flwr.app import Context, Message
from flwr.client import NumPyClient
from flwr.serverapp import Grid

from flwr_fsm.clients import SelectionClient
from flwr_fsm.clients.handler import serve
from flwr_fsm.errors import InputError, QuorumError, check_word
from flwr_fsm.experiment.engines.local import App, LocalGrid
from flwr_fsm.experiment.engines.logs import quiet
from flwr_fsm.experiment.engines.on_ray import run_on_ray
from flwr_fsm.strategies import SelectionResult, SelectionStrategy
from flwr_fsm.strategies.result import problems
from flwr_fsm.strategies.run import EvaluateFn

ENGINES = ("local", "ray")
_T = TypeVar("_T")


def simulate(
    strategy: SelectionStrategy,
    clients: Iterable[NumPyClient],
    engine: str = "local",
    evaluate_fn: EvaluateFn | None = None,
    *,
    verbose: bool = False,
) -> SelectionResult:
    """Run `strategy` with `clients` on this machine.

    Parameters
    ----------
    strategy : SelectionStrategy
    clients : iterable of NumPyClient
        The strategy's `weights`, and the result's nodes, go by position in it.
    engine : {"local", "ray"}
        Both pass the same Flower messages and give the same selection. On Ray each actor works on
        its own copy of the clients.
    evaluate_fn : callable, optional
        Called before the first round and after each one, with the round's number and an
        `ArrayRecord` that holds the ``"selection"`` so far.
    verbose : bool
        Whether to log every round.

    Raises
    ------
    QuorumError
        If too few clients cast valid ballots. It quotes their errors.

    Warns
    -----
    RuntimeWarning
        If the run finished without a client that failed whenever it was asked.
    """
    clients = list(clients)
    _check(strategy, clients)
    result = run_app(
        lambda grid, order: strategy.start(grid, evaluate_fn=evaluate_fn, order=order),
        partial(_serve, clients),
        len(clients),
        engine,
        verbose=verbose,
    )
    unheard = [site for site in result.refused if site.name or site.invalid + site.missing]
    unheard += [
        s for s in result.sites if not s.valid and 2 * (s.invalid + s.missing) > result.rounds
    ]
    if unheard:
        message = f"{len(unheard)} of {len(clients)} clients were never counted:{problems(unheard)}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return result


def run_app(
    main: Callable[[Grid, list[int]], _T],
    client_app: App,
    num_nodes: int,
    engine: str = "local",
    *,
    verbose: bool = False,
) -> _T:
    """Return ``main(grid, node_ids)``, run against `num_nodes` nodes of any ClientApp.

    The nodes are all connected, and their ids are in the order of their ``partition-id``.
    """
    check_word("engine", engine, ENGINES)
    with nullcontext() if verbose else quiet():
        if engine == "ray":
            return run_on_ray(main, client_app, num_nodes)
        grid = LocalGrid(client_app, num_nodes)
        try:
            return main(grid, grid.get_node_ids())
        except QuorumError as error:
            raise error from grid.last_error


def _serve(clients: list[NumPyClient], message: Message, context: Context) -> Message:
    return serve(message, context, lambda _: clients[int(context.node_config["partition-id"])])


def _check(strategy: SelectionStrategy, clients: list[NumPyClient]) -> None:
    if not isinstance(strategy, SelectionStrategy):
        raise InputError(f"simulate takes a selection strategy first, not {strategy!r:.80}")
    if not clients:
        raise InputError("simulate needs at least one client")
    num_items = strategy.protocol.feasible.num_items
    for position, client in enumerate(clients):
        if not isinstance(client, NumPyClient):
            raise InputError(
                f"client {position} is a {type(client).__name__}, not a NumPyClient such as "
                "HonestClient(FacilityLocation(similarity))"
            )
        if isinstance(client, SelectionClient) and client.num_items != num_items:
            raise InputError(
                f"client {position} has {client.num_items} items, but the strategy's num_items is "
                f"{num_items}; a similarity matrix is records × items"
            )
