"""Small federations for the tests of strategies, engines and sites."""

import random

import numpy as np
from flwr.app import Context, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

from flwr_fsm import FacilityLocation, HonestClient
from flwr_fsm.experiment.engines import LocalGrid
from flwr_fsm.strategies import STRATEGIES, applicable

NUM_ITEMS, RANK = 24, 4
FAMILIES = ["fedcg", "robustfsm", "proportional"]


def make_strategy(name, **options):
    """Return a strategy that takes few rounds."""
    size = options.get("num_items", NUM_ITEMS)
    short = applicable(STRATEGIES[name], rounds=8, tolerate=0.2, similarity=among_items(size))
    return STRATEGIES[name](**{"num_items": NUM_ITEMS, "rank": RANK, **short, **options})


def among_items(num_items=NUM_ITEMS):
    """Return similarities by which the items are all equally unlike."""
    return np.eye(num_items)


def make_objectives(count=5, num_items=NUM_ITEMS):
    rng = np.random.default_rng(7)
    return [FacilityLocation(rng.random((15, num_items)) ** 6) for _ in range(count)]


def make_clients(count=5, num_items=NUM_ITEMS, **options):
    objectives = make_objectives(count, num_items)
    return [HonestClient(f, name=f"site-{i}", **options) for i, f in enumerate(objectives)]


def server_round(message):
    """Return the round of a request: 0 for a roll call."""
    return int(message.metadata.group_id or 0)


class Federation(LocalGrid):
    """Plain `client_fn` apps, with random node ids and replies in random order.

    `tamper(position, request, reply)` returns the replies that the server gets in place of `reply`.
    """

    def __init__(self, clients, tamper=None, seed=0):
        def client_fn(context):
            return self.clients[context.node_config["partition-id"]].to_client()

        super().__init__(ClientApp(client_fn=client_fn), 0)
        self.clients, self.nodes, self.requests = [], [], []
        self.tamper = tamper or (lambda position, request, reply: [reply])
        self.random = random.Random(seed)
        for client in clients:
            self.connect(client)

    def connect(self, client):
        node = self.random.getrandbits(64)
        config = {"partition-id": len(self.clients)}
        self.contexts[node] = Context(1, node, config, RecordDict(), {})
        self.clients.append(client)
        self.nodes.append(node)
        return node

    def disconnect(self, position):
        del self.contexts[self.nodes[position]]

    def send_and_receive(self, messages, *, timeout=None):
        replies = []
        for request in messages:
            self.requests.append(request)
            position = self.nodes.index(request.metadata.dst_node_id)
            for reply in super().send_and_receive([request]):
                replies += self.tamper(position, request, reply)
        self.random.shuffle(replies)
        return replies


def run_legacy(components, grid):
    """Run Flower's own legacy loop."""
    ServerApp(server_fn=lambda context: components)(grid, Context(1, 0, {}, RecordDict(), {}))


def trail(result):
    """Return the selection after each round: it tells runs apart where the last one may not."""
    return [entry.selection for entry in result.history if entry.counted]
