"""`check` and `disclosures`, as a site's operator runs them."""

import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from flwr_fsm import load_catalogue
from flwr_fsm.cli.main import app
from flwr_fsm.data import site_cache
from flwr_fsm.errors import InputError
from flwr_fsm.protocols.requests import RankRequest
from tests.privacy.asking import COUNTS, ITEMS, RECORDS, ask, census, send, site_config


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FLWR_FSM_CACHE", str(tmp_path / "cache"))
    ITEMS.to_csv("items.csv", index=False)


def run(command, config, *more):
    pairs = " ".join(f"{key}={json.dumps(value)}" for key, value in config.items())
    arguments = [*command.split(), "--node-config", pairs, *more]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0
    return result.output


@pytest.mark.parametrize("own", [{}, {"catalogue": "items.csv"}])
def test_after_check_no_message_reads_the_records(tmp_path, monkeypatch, own):
    config = site_config(tmp_path, allow="counts", **own)
    report = run("check items.csv", config)
    assert "Records: 5," in report and "Answers: counts" in report
    monkeypatch.setattr(site_cache, "load_records", None)
    catalogue = load_catalogue("items.csv")
    assert send(config, census(), catalogue=catalogue)[0].tolist() == COUNTS
    assert ask(config, census(), catalogue=catalogue).tolist() == COUNTS


def test_check_tells_the_operator_what_the_server_is_never_told(tmp_path):
    records = RECORDS.assign(weights=[1, 1, 1, 4.5, 1], patient=list("aabcd"))
    records.loc[4, "x"] = np.nan
    settings = {"unit_column": "patient", "max_weight": 1, "secure_only": False}
    config = site_config(tmp_path, records, epsilon=1, **settings)
    ask(config, census(0.25))
    report = run("check items.csv", config)
    for words in ("row 6", "1 of 5", "4 of 3 units", "2 units weigh more", "0.75 is left of 1"):
        assert words in report


@pytest.mark.parametrize(
    ("records", "settings", "words"),
    [
        (RECORDS[["x"]], {}, "records.csv: there is no column"),
        (RECORDS * 1e4, {"epsilon": 1}, "no item is near"),
        (RECORDS, {"unit_column": "patient"}, "no column 'patient'"),
        (RECORDS, {"allow": "count"}, "Did you mean 'counts'"),
        (RECORDS, {"allow": "ranks", "epsilon": 1}, "answer nothing"),
        (RECORDS, {"catalogue": "records.csv"}, "differs from items.csv"),
    ],
)
def test_check_names_a_fault(tmp_path, records, settings, words):
    with pytest.raises(InputError, match=words):
        run("check items.csv", site_config(tmp_path, records, **settings))


@pytest.mark.parametrize(
    ("settings", "served"),
    [
        ({}, "ProportionalGreedy, FedCG, RobustFSM"),
        ({"allow": "sums"}, "Census, FederatedGreedy"),
        ({"allow": "ranks,sums", "epsilon": 1}, "Census with an epsilon"),
    ],
)
def test_check_names_the_strategies_that_the_site_would_answer(tmp_path, settings, served):
    assert run("check items.csv", site_config(tmp_path, **settings)).endswith(f"for: {served}\n")


def test_check_says_when_only_an_old_answer_is_left(tmp_path):
    config = site_config(tmp_path, epsilon=1)
    assert "only repeat" not in run("check items.csv", config)
    ask(config, census(1.0))
    report = run("check items.csv", config)
    assert "can only repeat" in report and "have changed" not in report
    RECORDS[1:].to_csv("records.csv", index=False)
    assert "records have changed" in run("check items.csv", config)
    Path("records.csv").rename("new.csv")
    assert "have changed" not in run("check items.csv", config | {"fsm-data": "new.csv"})


def test_a_node_config_that_flower_cannot_read_is_named():
    with pytest.raises(InputError, match="--node-config takes pairs"):
        CliRunner().invoke(app, ["disclosures", "--node-config", "a=b"], catch_exceptions=False)


def test_the_log_says_when_to_which_run_what_how_much_and_at_what_epsilon(tmp_path):
    config = site_config(tmp_path, allow="ranks,counts", name="north\x1b[2J")
    assert "No disclosure" in run("disclosures", config)
    assert not Path(config["fsm-ledger"]).exists()
    for _ in range(2):
        ask(config, RankRequest(0, np.zeros(0, np.int64), np.ones(4, bool), 3, 3), run=2**64 - 1)
        ask(config, census(0.5), run=9)
    text = run("disclosures", config | {"fsm-epsilon": 2})
    assert [line.split()[4:] for line in text.splitlines()[1:4]] == [
        [str(2**64 - 1), "ranks", "2", "6", "no", "no", "noise"],
        ["9", "counts", "1", "4", "no", "0.5"],
        ["9", "counts", "1", "4", "no", "0.5", "(sent", "again,", "free)"],
    ]
    assert "\x1b" not in text and "1.5 is left of 2" in text
    replies = json.loads(run("disclosures", config, "--json"))
    assert [each["epsilon"] for each in replies] == [None, 0.5, None, 0.5]
