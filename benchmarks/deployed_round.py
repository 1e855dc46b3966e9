"""Whole runs on a SuperLink with three SuperNodes, beside a no-op round on the same deployment.

Each site holds 50,000 records of 64 features, and has run `flwr-fsm check`. The catalogue has 1,000
items. A run is timed from reading the catalogue to its result, with the wait for stragglers and the
roll call. The no-op ClientApp imports nothing but Flower, and its ServerApp calls
`send_and_receive`, which polls more slowly than our strategies do. Its figure is a mean of five.
"""

import json
import shlex
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import costs
from benchmarks.mixture import draw
from tests.deployment import Flower, as_config

SITES, RECORDS, ITEMS, RANK, ROUNDS = 3, 50_000, 1_000, 200, 5
RUNS = {"FederatedGreedy": (0.0, 8), "Census": (0.34, 4)}
"""Each strategy's `tolerate`, and the most no-op rounds that it should take."""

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


def serve(grid, context):
    """Time each run, with no-op rounds before, between and after them."""
    from flwr.app import Message, RecordDict

    from flwr_fsm import make_strategy

    def no_op():
        start = time.perf_counter()
        replies = grid.send_and_receive([Message(RecordDict(), n, "query") for n in nodes])
        assert sum(not reply.has_error() for reply in replies) == SITES
        return time.perf_counter() - start

    while len(nodes := list(grid.get_node_ids())) < SITES:
        time.sleep(0.2)
    no_op()  # The SuperNodes fetch the app.
    times = {"no-op": [no_op()]}
    for name, (tolerate, _) in RUNS.items():
        start = time.perf_counter()
        result = (strategy := make_strategy("catalogue.npy", RANK, tolerate=tolerate)).start(grid)
        times[name] = time.perf_counter() - start, result.rounds
        assert (type(strategy).__name__, len(result.sites), result.missing) == (name, SITES, [])
        assert len(set(result.selection)) == RANK
        times["no-op"] += [no_op() for _ in range(ROUNDS // len(RUNS))]
    Path("times.json").write_text(json.dumps(times))


def run():
    with tempfile.TemporaryDirectory() as name, Flower(folder := Path(name)) as flower:
        (app := folder / "app").mkdir()
        for file, text in {
            "pyproject.toml": PROJECT,
            "server.py": SERVER,
            "client.py": CLIENT,
        }.items():
            (app / file).write_text(text)
        np.save(folder / "catalogue.npy", draw(ITEMS, 0))
        flower.env["PYTHONPATH"] = str(Path(__file__).parents[1])
        flower.start_superlink()
        for site in range(SITES):
            np.save(data := folder / f"{site}.npy", draw(RECORDS, site + 1, alpha=0.5))
            config = {"fsm-data": data, "fsm-allow": "counts,sums"}
            check = f"flwr-fsm check catalogue.npy --node-config {shlex.quote(as_config(config))}"
            flower.shell(check, name=f"site-{site}")
            flower.start_supernode(f"site-{site}", config)
        status, log = flower.run(app, timeout=900)
        assert status == "finished:completed", log
        times = json.loads((folder / "times.json").read_text())
    for name, (_, limit) in RUNS.items():
        seconds, rounds = times[name]
        what = f"{name}, rank {RANK}: a roll call and {rounds} round{'s' * (rounds > 1)}"
        yield costs(what, seconds, "a no-op round", np.mean(times["no-op"]), limit=limit)
