"""The nodes of strategies/simulation.py: the first partitions are honest, and the last attack."""

from functools import lru_cache

from flwr.app import Context, Message
from flwr.client import NumPyClient
from flwr.clientapp import ClientApp

from flwr_fsm import FacilityLocation
from flwr_fsm.clients.handler import serve
from flwr_fsm.experiment.engines import tell_partition
from flwr_fsm.experiment.runs.measure import make_clients, make_strategy
from flwr_fsm.experiment.runs.problem import build_problem
from strategies.simulation import load

app = ClientApp()
app.query()(tell_partition)


@app.train()
def vote(message: Message, context: Context) -> Message:
    node = context.node_config
    clients = all_clients(tuple(context.run_config.items()), int(node["num-partitions"]))
    return serve(message, context, lambda _: clients[int(node["partition-id"])])


@lru_cache(maxsize=1)
def all_clients(config: tuple[tuple[str, object], ...], num_nodes: int) -> list[NumPyClient]:
    """Build every node's client, once in each Ray actor: nodes move between actors."""
    cell, dataset = load(dict(config), num_nodes)
    problem = build_problem(dataset, [cell])
    strategy = make_strategy(cell, problem.among_items, problem.sizes)
    return make_clients(cell, list(map(FacilityLocation, problem.similarities)), strategy)
