"""What each release stored opens, whole, in this one. Never edit the folders beside this file."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from flwr_fsm import FacilityLocation, HonestClient, select, simulate
from flwr_fsm.cli.main import app
from flwr_fsm.experiment.sweep import sweep
from flwr_fsm.strategies import STRATEGIES, applicable

NAMES = ["fedcg", "robustfsm", "proportional"]


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("0.1.0"), tmp_path / "copy"))
    monkeypatch.setattr(sys, "path", list(sys.path))


def read(name):
    return json.loads(Path(name).read_text())


def clients():
    matrices = np.load("inputs/similarities.npy")
    return [HonestClient(FacilityLocation(m), name=f"site-{n}") for n, m in enumerate(matrices)]


def resume(name, stage, **options):
    options |= applicable(STRATEGIES[name], rounds=6)
    strategy = STRATEGIES[name](16, 4, seed=1, checkpoint=f"{name}-{stage}.npz", **options)
    return simulate(strategy, clients())


def assert_keeps_every_key(old, new):
    if isinstance(old, dict):
        for key in old:
            assert_keeps_every_key(old[key], new[key])
    elif isinstance(old, list) and old and new:
        assert_keeps_every_key(old[0], new[0])


@pytest.mark.parametrize("name", NAMES)
def test_a_finished_checkpoint_gives_the_stored_result(name):
    resume(name, "done", output="again.json")
    old, new = read(f"{name}.json"), read("again.json")
    assert {key: new[key] for key in old} == old


@pytest.mark.parametrize("name", NAMES)
def test_a_half_way_checkpoint_keeps_its_rounds_and_finishes(name):
    result, old = resume(name, "half"), read(f"{name}.json")
    assert [vars(entry) for entry in result.history[:3]] == old["history"][:3]
    if name == "proportional":  # Its rule has changed since, so it may end elsewhere.
        assert result.history[3].selection[:1] == old["history"][2]["selection"]
        assert len(set(result.selection)) == 4
    else:
        assert result.selection == old["selection"]


def resume_election(stage):
    shutil.copytree(Path(__file__).with_name("0.1.0-election"), "election")
    matrices = np.load("election/similarities.npy")
    sites = [HonestClient(FacilityLocation(m), name=f"site-{n:02}") for n, m in enumerate(matrices)]
    options = {"checkpoint": f"election/{stage}.npz", "output": "again.json"}
    strategy = STRATEGIES["proportional"](24, 6, name_backers=True, **options)
    first = simulate(strategy, sites)
    strategy.recall().save("again.json")  # This reads what the run saved.
    assert strategy.recall().explanation == first.explanation
    return read("election/done.json"), read("again.json")


def test_a_finished_election_keeps_the_blocs_that_it_found():
    old, new = resume_election("done")
    assert {bloc["reason"] for bloc in old["explanation"]["blocs"]} == {
        "vote alike",
        "smaller camp",
    }
    assert {key: new[key] for key in old} == old


def test_an_election_stopped_in_a_reopened_contest_keeps_its_rounds_and_finishes():
    old, new = resume_election("late")
    assert new["history"][:17] == old["history"][:17]
    assert len(set(new["selection"])) == 6
    assert [seat["item"] for seat in new["explanation"]["seats"]] == new["selection"]


def test_a_site_answers_the_old_requests_as_it_did():
    for message in read("messages.json").values():
        request = tuple(map(bytes.fromhex, message["request"]))
        reply = clients()[0].respond(request, message["config"])
        assert [array.tolist() for array in reply] == message["reply"]


def test_a_sweep_folder_needs_no_run_again(capsys):
    old = {name: pd.read_csv(f"sweep/{name}.csv") for name in ("runs", "curves", "summary")}
    sweep("inputs/study.toml", "sweep", workers=1)
    assert "4 runs, of which 4 are already done" in capsys.readouterr().err
    for name, table in old.items():
        pd.testing.assert_frame_equal(pd.read_csv(f"sweep/{name}.csv")[table.columns], table)


def test_a_selection_keeps_its_form_and_serves_as_the_last_batch():
    files, old = (
        ("inputs/catalogue.csv", ["inputs/north.csv", "inputs/south.csv"]),
        read("select/selection.json"),
    )
    new = json.loads(select(*files, 3, strategy="pooled").to_json())
    assert_keeps_every_key(old, new)
    assert (new["selection"], new["coverage"]) == (old["selection"], pytest.approx(old["coverage"]))
    assert new["settings"]["fingerprint"] == old["settings"]["fingerprint"]
    rest = select(*files, 9, strategy="pooled", labelled=Path("select/selection.csv"))
    assert len({*rest.selection, *old["selection"]}) == 12


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("simulate.json", "simulate --strategy fedcg --clients 5 --num-items 40 --rank 3"),
        ("value-training.json", "value --clients 4 --rounds 3"),
    ],
)
def test_the_commands_results_keep_their_form(name, line):
    assert CliRunner().invoke(app, [*line.split(), "--out", "new"]).exit_code == 0
    assert_keeps_every_key(read(name), read(f"new/{name}"))
