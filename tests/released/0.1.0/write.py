"""Wrote this folder, when run in it at commit 1287e8d."""

import json
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

from flwr_fsm import FacilityLocation, HonestClient, select, simulate, wire
from flwr_fsm.constraints import FeasibleSets
from flwr_fsm.experiment.sweep import sweep
from flwr_fsm.protocols.requests import GradientRequest, RankRequest, VoteRequest
from flwr_fsm.strategies import STRATEGIES

rng = np.random.default_rng(0)
np.save("inputs/similarities.npy", similarities := rng.integers(0, 17, (5, 12, 16)) ** 2 / 256)
clients = [HonestClient(FacilityLocation(s), name=f"site-{n}") for n, s in enumerate(similarities)]


def stop_half_way(server_round, arrays):
    if server_round == 3:
        raise KeyboardInterrupt


for name, options in {"fedcg": {"rounds": 6}, "robustfsm": {"rounds": 6}, "proportional": {}}.items():
    options |= {"num_items": 16, "rank": 4, "seed": 1}
    with suppress(KeyboardInterrupt):
        strategy = STRATEGIES[name](checkpoint=f"{name}-half.npz", **options)
        simulate(strategy, clients, evaluate_fn=stop_half_way)
    strategy = STRATEGIES[name](checkpoint=f"{name}-done.npz", output=f"{name}.json", **options)
    simulate(strategy, clients)

items, messages = np.arange(16), {}
for kind, request in {
    "roll call": wire.RollCall(),
    "rank": RankRequest(0, items[:2], items > 1, 5, 4),
    "vote": VoteRequest(0, (items[:3], items[5:8])),
    "gradient": GradientRequest(0, np.float32([items < 2]), FeasibleSets(16, 4), exact=True),
}.items():
    sent, config = wire.encode_question(wire.Question(1, request), 16), wire.SiteConfig(7, "").encode()
    reply = [array.tolist() for array in clients[0].respond(sent, config)]
    messages[kind] = {"request": [data.hex() for data in sent], "config": config, "reply": reply}
Path("messages.json").write_text(json.dumps(messages))

for name, count in {"catalogue": 12, "north": 20, "south": 15}.items():
    rows = [f"{name}-{n},{x},{y}" for n, (x, y) in enumerate(rng.uniform(0, 9, (count, 2)).round(1))]
    Path(f"inputs/{name}.csv").write_text("\n".join(["id,x,y", *rows, ""]))
sites = ["inputs/north.csv", "inputs/south.csv"]
select("inputs/catalogue.csv", sites, 3, strategy="pooled", out="select")

sweep("inputs/study.toml", "sweep", workers=1)
Path("sweep/report.html").unlink()

command = [sys.executable, "-c", "from flwr_fsm.cli.main import main; main()"]
small = ["simulate", "--strategy", "fedcg", "--clients", "5", "--num-items", "40", "--rank", "3"]
subprocess.run([*command, *small, "--out", "scratch"], check=True)
subprocess.run([*command, "value", "--clients", "4", "--rounds", "3", "--out", "scratch"], check=True)
for name in ("simulate.json", "value-training.json"):
    shutil.move(Path("scratch", name), name)
shutil.rmtree("scratch")
