"""Flower's own commands and processes."""

import json
import re
import shutil
from pathlib import Path

import pytest

from flwr_fsm.experiment.runs.measure import run_cell
from flwr_fsm.experiment.runs.problem import build_problem
from strategies.simulation import load
from tests.apps.shops import OPTIONS, rehearsed, write_files
from tests.apps.test_apps import DEFAULTS
from tests.deployment import ROOT, Flower, printed_commands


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


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="the sites make their keys with it")
def test_the_printed_commands_give_selects_answer_over_tls_despite_a_hostile_site(tmp_path):
    write_files(tmp_path)
    shutil.copy(tmp_path / "east.csv", tmp_path / "hostile.csv")
    app, weights = tmp_path / "app", {"north": 1, "south": 2.5, "hostile": 1}
    factors = " ".join(f"--weight {name}={weight}" for name, weight in weights.items())

    with Flower(tmp_path) as flower:
        # Flower's default: the SuperLink installs the app's dependencies. There must be none.
        del flower.env["FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION"]
        flower.env["UV_OFFLINE"] = "1"
        script = flower.shell(
            f"flwr-fsm new app --catalogue catalogue.csv --tolerate 0 {OPTIONS} {factors} "
            f"--address 127.0.0.1:{flower.port}"
        )
        flower.start("superlink", *printed_commands(script, "flower-superlink"), app)
        shutil.copy(app / "superlink.crt", tmp_path)
        steps = ("ssh-keygen", "register", "CONFIG=", "flwr-fsm check", "flower-supernode")
        commands = zip(weights, *(printed_commands(script, step) for step in steps), strict=True)
        roster = (app / "roster.toml").read_text()
        for name, keygen, register, config, check, supernode in commands:
            if name == "south":  # It holds no catalogue, and is sent the app's.
                config, check = config.replace('fsm-catalogue="catalogue.csv"', ""), "true"
            flower.shell(f"{keygen} && {config} && {check} && cp {name}.key.pub app", name=name)
            flower.wait_for_superlink()
            (node,) = re.findall(r"\d{10,}", flower.shell(register, app))
            roster = roster.replace('# node = "ID"', f'node = "{node}"', 1)
            flower.start(name, f"{config}; {supernode}")

        def run(options=""):
            log = flower.shell(f"{printed_commands(script, 'flwr run')[0]} {options}", app)
            outputs = list(tmp_path.glob("flwr-fsm-out/*.json"))
            assert len(outputs) == 1, log + flower.log("superlink") + flower.log("north")
            result = json.loads(outputs[0].read_text())
            outputs[0].unlink()
            return result

        (app / "roster.toml").write_text(roster[: roster.index('[site."hostile"]')])
        census = run("-c tolerate=0.3")
        (app / "roster.toml").write_text(roster)
        shutil.copy(Path(__file__).with_name("hostile.py"), app)
        project = app / "pyproject.toml"
        project.write_text(project.read_text().replace("client_app:app", "hostile:app"))
        greedy = run()

    honest = f"north.csv south.csv --weight south=2.5 {OPTIONS}"
    assert greedy["ids"] == rehearsed(tmp_path, honest)
    assert census["ids"] == rehearsed(tmp_path, f"{honest} --tolerate 0.3") != greedy["ids"]
    assert (census["rounds"], census["missing"]) == (1, [])
    rounds = greedy["rounds"]
    tallies = {site["name"]: (site["valid"], site["invalid"]) for site in greedy["sites"]}
    assert tallies == {"north": (rounds, 0), "south": (rounds, 0), "hostile": (0, rounds)}
    assert rounds >= 2 and [site["name"] for site in greedy["missing"]] == ["hostile"]
