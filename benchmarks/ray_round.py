"""A round on Ray, taking turns with a no-op round on the same nodes.

There are 60 nodes × 1,000 records, and 500 items. Each figure is the mean of 27 rounds. The no-op
round calls `send_and_receive`, which polls more slowly than our strategies do. A simulated site
keeps no disclosure log, and a deployed one writes each reply to disk first.
"""

import time

import numpy as np
from flwr.app import Message, RecordDict
from flwr.clientapp import ClientApp

from benchmarks.harness import costs
from flwr_fsm import FacilityLocation, HonestClient, RobustFSM
from flwr_fsm.clients import answer
from flwr_fsm.clients.handler import serve
from flwr_fsm.experiment.engines import run_app

CLIENTS, RECORDS, ITEMS, RANK, ROUNDS, WARM_UP = 60, 1000, 500, 10, 30, 3


def make_app(respond):
    rng, app = np.random.default_rng(0), ClientApp()
    matrices = [rng.random((RECORDS, ITEMS), dtype=np.float32) for _ in range(CLIENTS)]
    clients = [HonestClient(FacilityLocation(matrix)) for matrix in matrices]

    @app.train()
    def vote(message, context):
        return respond(message, context, lambda _: clients[context.node_config["partition-id"]])

    @app.query()
    def do_nothing(message, context):
        return Message(RecordDict(), reply_to=message)

    return app


def take_turns(grid, nodes):
    """Return the times at which each no-op round began and ended."""
    marks = []

    def no_op_round(server_round, arrays):
        marks.append(time.perf_counter())
        grid.send_and_receive([Message(RecordDict(), node, "query") for node in nodes])
        marks.append(time.perf_counter())

    result = RobustFSM(ITEMS, RANK, rounds=ROUNDS).start(grid, evaluate_fn=no_op_round, order=nodes)
    assert all(entry.valid == CLIENTS for entry in result.history)
    return marks


def run():
    for sites, respond in {"simulated": serve, "deployed": answer}.items():
        spans = np.diff(run_app(take_turns, make_app(respond), CLIENTS, "ray"))[2 * WARM_UP :]
        what = f"A RobustFSM round, with {sites} sites"
        yield costs(what, spans[1::2].mean(), "no-op app", spans[::2].mean(), limit=1.5)
