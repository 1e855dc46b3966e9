"""A round on a SuperLink with three SuperNodes, beside a no-op app's on the same deployment.

Each site holds 50,000 records of 64 features, and the catalogue has 500 items. The no-op ClientApp
imports nothing but Flower, and its ServerApp calls `send_and_receive`, which polls more slowly than
our strategies do. Each figure is the mean of the rounds after the first.
"""

import json
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, costs, duration
from tests.deployment import Flower

SITES, RECORDS, FEATURES, ITEMS, ROUNDS = 3, 50_000, 64, 500, 5

PROJECT = """
[project]
name = "rounds"
version = "1.0"
[tool.flwr.app]
publisher = "flwr-fsm"
components = { serverapp = "server:app", clientapp = "client:app" }
"""

SERVER = """
from flwr.serverapp import ServerApp
from benchmarks.deployed_round import serve
app = ServerApp()
app.main()(serve)
"""

CLIENT = """
from flwr.app import Message, RecordDict
from flwr.clientapp import ClientApp
app = ClientApp()
app.query()(lambda message, context: Message(RecordDict(), reply_to=message))

@app.train()
def vote(message, context):
    from flwr_fsm.clients import answer
    return answer(message, context)
"""


class Enough(Exception):
    """The rounds that are timed have passed."""


def serve(grid, context):
    """Note when each round of the default strategy ends, and then each no-op round."""
    from flwr.app import Message, RecordDict

    from flwr_fsm import ProportionalGreedy, load_catalogue

    marks = {"start": time.perf_counter(), "ours": [], "no-op": []}

    def mark(server_round, arrays):
        marks["ours"] += [time.perf_counter()] * (server_round > 0)
        if server_round == ROUNDS:
            raise Enough

    catalogue = load_catalogue("catalogue.npy")
    strategy = ProportionalGreedy(ITEMS, 10, catalogue=catalogue, min_available_nodes=SITES)
    try:
        strategy.start(grid, evaluate_fn=mark)
    except Enough:
        assert all(entry.valid == SITES for entry in strategy.run.history)
    for _ in range(ROUNDS):
        grid.send_and_receive([Message(RecordDict(), n, "query") for n in grid.get_node_ids()])
        marks["no-op"].append(time.perf_counter())
    Path("marks.json").write_text(json.dumps(marks))


def run():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name, Flower(folder := Path(name)) as flower:
        (app := folder / "app").mkdir()
        for file, text in {
            "pyproject.toml": PROJECT,
            "server.py": SERVER,
            "client.py": CLIENT,
        }.items():
            (app / file).write_text(text)
        np.save(folder / "catalogue.npy", rng.random((ITEMS, FEATURES), np.float32))
        flower.env["PYTHONPATH"] = str(Path(__file__).parents[1])
        flower.start_superlink()
        for site in range(SITES):
            np.save(data := folder / f"{site}.npy", rng.random((RECORDS, FEATURES), np.float32))
            flower.start_supernode(f"site-{site}", {"fsm-data": data})
        status, log = flower.run(app)
        assert status == "finished:completed", log
        marks = json.loads((folder / "marks.json").read_text())
    ours, no_op = (np.diff(marks[kind]).mean() for kind in ("ours", "no-op"))
    yield costs("A ProportionalGreedy round", ours, "no-op app", no_op, limit=1.3)
    opening = duration(marks["ours"][0] - marks["start"])
    yield Row("Roll call, sending the catalogue, filling the caches, first round", opening)
