import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from flwr_fsm.errors import InputError
from flwr_fsm.experiment.sweep import sweep

COMMON = """
dataset = "study_plugins:blobs"
strategy = "study_plugins:brief"
clients = 7
num_items = 20
"""
BARE = "paper_quality = false\nfigures = []\n"


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Return a function that writes a sweep file beside a fresh copy of a user's module."""
    shutil.copy(Path(__file__).with_name("study_plugins.py"), tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("STARTS", str(tmp_path / "starts"))

    def write(text):
        (file := tmp_path / "study.toml").write_text(COMMON + text)
        return file

    yield write
    sys.modules.pop("study_plugins", None)


def starts(folder):
    return list(map(int, (folder / "starts").read_text().split()))


def test_a_sweep_writes_tables_figures_and_a_self_contained_report(study, tmp_path):
    file = study(
        """
        title = "<b>$a_{$</b>"
        seeds = 3
        [grid.main]
        text = "<img src=x>"
        attack = ["none", "random", "study_plugins:FirstItems.members"]
        malicious = [0.2, 0.45]
        [grid.more]
        fraction = [0.5, 1.0]
        figures = [{kind = "images"}, {kind = "trend", x = "fraction", y = "megabytes"}]
        """
    )
    sweep(file, out := tmp_path / "out", workers=1)
    runs, curves, summary, worst = (
        pd.read_csv(out / f"{name}.csv") for name in ("runs", "curves", "summary", "worst")
    )
    assert len(runs) == runs["key"].nunique() == 3 * (1 + 5 + 1)
    assert runs["error"].isna().all()
    assert (runs.query("strategy == 'fedcg'")["paper_quality"].dropna() == 1).all()
    last = curves.groupby("key").last().loc[runs["key"]]
    np.testing.assert_allclose(last[["round", "quality"]], runs[["rounds", "quality"]], atol=1e-6)

    attacked = runs.query("malicious == 0.45").groupby("attack")["quality"]
    row = summary.query("malicious == 0.45 and attack == 'random'").iloc[0]
    interval = stats.ttest_1samp(attacked.get_group("random"), 0).confidence_interval()
    found = row["quality"] - row["quality_ci"], row["quality"] + row["quality_ci"]
    assert found == pytest.approx(tuple(interval), abs=1e-6)
    assert worst.query("malicious == 0.45")["attack"].tolist() == [attacked.mean().idxmin()]

    settings = json.loads((out / "sweep.json").read_text())
    assert (settings["file"], settings["packages"]["numpy"]) == (file.read_text(), np.__version__)
    page = (out / "report.html").read_text()
    assert re.findall(r'<img [^>]*src="([^,"]*)', page) == ["data:image/png;base64"] * 6
    assert page.count("<figcaption>") == 6 and "Rounds against participation" in page
    assert "<b>" not in page
    assert "<img src=x>" not in page
    assert len(list(out.glob("figures/*.pdf"))) == len(list(out.glob("figures/*.png"))) == 6


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_sweep_resumes_with_nothing_lost_or_done_twice(study, tmp_path):
    file, out = study(BARE + 'attack = "study_plugins:logged"'), tmp_path / "out"
    program = f"from flwr_fsm.experiment.sweep import sweep; sweep('{file}', '{out}', workers=1)"
    killed = subprocess.run([sys.executable, "-c", program], env=os.environ | {"KILL_AT": "3"})
    assert killed.returncode == -signal.SIGKILL

    resumed = sweep(file, out, workers=1).table()
    assert starts(tmp_path) == [0, 1, 2, 2, 3, 4]
    fresh = sweep(file, tmp_path / "fresh", workers=1).table()
    pd.testing.assert_frame_equal(*(t.drop(columns="cpu_seconds") for t in (resumed, fresh)))


@pytest.mark.parametrize("change", ["nothing", "code", "data", "file"])
def test_a_run_is_repeated_only_if_it_no_longer_holds(change, study, tmp_path, monkeypatch):
    file, out = study(BARE + 'seeds = 1\nattack = "study_plugins:logged"'), tmp_path / "out"
    sweep(file, out)
    if change == "code":
        with (tmp_path / "study_plugins.py").open("a") as module:
            module.write("EDITED = True\n")
    elif change == "data":
        monkeypatch.setenv("SHIFT", "1")
    elif change == "file":
        next(out.glob("runs/*.json")).write_text('{"version": 1, "ru')
    assert len(sweep(file, out).runs) == 1
    assert starts(tmp_path) == ([0] if change == "nothing" else [0, 0])


def test_a_crashing_attacker_fails_its_cells_and_no_others(study, tmp_path, capsys):
    file = study('seeds = 1\nattack = ["study_plugins:Buggy.members", "random"]\nfigures = [{}]')
    table = sweep(file, out := tmp_path / "out", workers=1).table().set_index("attack")
    assert "KeyError" in table.loc["study_plugins:Buggy.members", "error"]
    assert table["quality"].notna().tolist() == [True, False, True]
    assert "KeyError" in capsys.readouterr().err
    page = (out / "report.html").read_text()
    assert "1 of the runs failed" in page
    assert "<script>" not in page


def test_a_sweep_whose_every_cell_fails_still_reports(study, tmp_path):
    file = study('seeds = 1\npaper_quality = false\nattack = "study_plugins:Buggy.members"')
    assert not sweep(file, tmp_path / "out").runs
    assert "KeyError" in (tmp_path / "out/report.html").read_text()


def test_an_unexpected_failure_says_where_it_was_raised(study, tmp_path, monkeypatch):
    monkeypatch.delenv("STARTS")
    file = study(BARE + 'seeds = 1\nattack = "study_plugins:logged"')
    (error,) = sweep(file, tmp_path / "out").errors.values()
    assert re.fullmatch(r"KeyError: 'STARTS' \(.+, line \d+\)", error)


def test_the_other_readings_of_the_paper_run(study, tmp_path):
    shutil.copy(Path(__file__).parents[3] / "simulations/readings.py", tmp_path)
    file = study(
        BARE + '[grid.a]\nstrategy = {name = "readings:one_track", steps = 5}\n'
        'attack = "readings:trailing"\nseeds = 1'
    )
    (row,) = sweep(file, tmp_path / "out").table().itertuples()
    assert (row.rounds, row.valid, len(row.selection.split())) == (10, 70, 3)


def test_an_address_with_no_cluster_is_refused(study, tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"cannot reach a Ray cluster at 127\.0\.0\.1"):
            sweep(study(BARE), tmp_path / "out", address=f"127.0.0.1:{silent.getsockname()[1]}")


def test_a_two_node_cluster_gives_the_same_runs_and_survives_a_crash(study, tmp_path, monkeypatch):
    from ray.cluster_utils import Cluster

    (nodes := tmp_path / "nodes").mkdir()
    monkeypatch.setenv("NODES", str(nodes))
    node = {"num_cpus": 1, "object_store_memory": 100_000_000, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        cluster.add_node(**node)
        # The nodes are up before the user's folder is on any path: its module must travel.
        file = study(BARE + 'seeds = 8\nattack = "study_plugins:located"')
        there = sweep(file, tmp_path / "there", address=cluster.address).table()
    finally:
        cluster.shutdown()
    assert len(list(nodes.iterdir())) == 2
    assert "WorkerCrashedError" in there.loc[0, "error"]

    file = study(BARE + 'seeds = 8\nattack = "study_plugins:FirstItems.members"')
    here = sweep(file, tmp_path / "here", workers=1).table()
    assert there["selection"][1:].tolist() == here["selection"][1:].tolist()
    np.testing.assert_allclose(there["quality"][1:], here["quality"][1:])


def test_a_partitioner_stands_in_place_of_alpha_beside_the_catalogue_alone(tmp_path, study):
    file = tmp_path / "dealt.toml"
    file.write_text(
        """
        dataset = "study_plugins:blobs"
        strategy = ["study_plugins:brief", "catalogue-only"]
        partitioner = ["dirichlet", "study_plugins:by_class"]
        alpha = [0.1, 1]
        clients = 4
        num_items = 30
        seeds = 2
        paper_quality = false
        figures = [{}, { kind = "trend", x = "alpha" }, { kind = "heatmap", x = "alpha" }]
        """
    )
    table = sweep(file, tmp_path / "out", workers=1).table()
    assert set(table["alpha"]) == {0.1, 1, "study_plugins:by_class"}
    assert set(table.query("strategy == 'catalogue-only'")["rounds"]) == {0}
    assert "<th>partition</th>" in (tmp_path / "out/report.html").read_text()


def test_running_one_grid_keeps_the_rows_of_the_others(tmp_path, study):
    file = study(BARE + "seeds = 1\n[grid.a]\n[grid.b]\nrank = 2\n[grid.c]\nrank = 3")
    for grid in "ab":
        sweep(file, tmp_path / "out", grids=[grid], workers=1)
    assert pd.read_csv(tmp_path / "out/summary.csv")["grid"].tolist() == ["a", "b"]
    assert len(pd.read_csv(tmp_path / "out/runs.csv")) == 2


def test_an_attacker_class_runs_and_its_crash_is_not_taken_for_a_dropout(tmp_path, study):
    attacks = '["study_plugins:FirstItems", "study_plugins:BuggyAtFirst"]'
    file = study(BARE + f"seeds = 3\ndropout = 0.3\nattack = {attacks}")
    errors = sweep(file, tmp_path / "out", workers=1).errors
    assert [cell.attack.name for cell in errors] == ["study_plugins:BuggyAtFirst"] * 3
    assert all("KeyError" in error for error in errors.values())
