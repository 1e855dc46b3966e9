"""Flower's own commands and processes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from flwr_fsm import HonestClient, RobustFSM, load_catalogue, simulate
from flwr_fsm.data.site import load_site
from flwr_fsm.experiment.runs.measure import run_cell
from flwr_fsm.experiment.runs.problem import build_problem
from strategies.simulation import load
from tests.apps.test_apps import DEFAULTS
from tests.deployment import ROOT, Flower, copy_apps


def test_flwr_run_with_no_options_simulates_on_two_nodes(tmp_path):
    with Flower(tmp_path) as flower:
        status, log = flower.run(ROOT)
    assert status == "finished:completed", log
    (output,) = (tmp_path / "flwr-fsm-out").iterdir()
    result = json.loads(output.read_text())
    cell, dataset = load(DEFAULTS, 2)
    local = run_cell(cell, build_problem(dataset, [cell]))
    assert result["selection"] == local.selection
    assert local.measures(None)["quality"] > 0.5
    assert str(output) in log and "with 2 honest nodes" in log


def test_a_superlink_and_three_supernodes_of_which_one_is_hostile(tmp_path):
    rng, app = np.random.default_rng(0), copy_apps(tmp_path / "app")
    shutil.copy(Path(__file__).with_name("hostile.py"), app / "clients" / "attacker.py")
    files = {name: tmp_path / f"{name}.csv" for name in ("catalogue", "a", "b", "hostile")}
    for path in files.values():
        pd.DataFrame(rng.normal(size=(30, 2)), columns=["x", "y"]).to_csv(path, index=False)

    with Flower(tmp_path) as flower:
        flower.start_superlink()
        for name, config in {
            "a": {"fsm-catalogue": files["catalogue"]},
            "b": {"client": "legacy"},
            "hostile": {"client": "attacker", "fsm-catalogue": files["catalogue"]},
        }.items():
            flower.start_supernode(name, {"fsm-data": files[name], "fsm-name": name, **config})
        config = {"server": "deployed", "strategy": "robustfsm", "rank": 3, "rounds": 2}
        config |= {"catalogue": files["catalogue"], "output": tmp_path / "result.json"}
        status, log = flower.run(app, config | {"min-available-nodes": 3, "timeout": 200})

    assert status == "finished:completed", log
    result = json.loads((tmp_path / "result.json").read_text())
    tallies = {site["name"]: (site["valid"], site["invalid"]) for site in result["sites"]}
    assert tallies == {"a": (3, 0), "b": (3, 0), "hostile": (0, 3)}, log
    catalogue = load_catalogue(files["catalogue"])
    honest = [HonestClient(load_site(files[name], catalogue), name=name) for name in "ab"]
    assert result["selection"] == simulate(RobustFSM(30, 3, rounds=2), honest).selection
