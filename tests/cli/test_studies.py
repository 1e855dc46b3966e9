import json

import pytest
from PIL import Image
from typer.testing import CliRunner

from flwr_fsm.cli.main import app
from flwr_fsm.clients.attacks import ATTACKS
from flwr_fsm.errors import InputError
from flwr_fsm.strategies import STRATEGIES

SMALL = ["--clients", "6", "--num-items", "40", "--rank", "4"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_by_default_simulate_compares_and_draws(run, tmp_path):
    result = run("simulate", *SMALL)
    runs = json.loads((tmp_path / "flwr-fsm-out/simulate.json").read_text())["runs"]
    assert [(each["strategy"], each["attackers"]) for each in runs] == [
        ("catalogue-only", 0),
        *((name, attackers) for name in ("fedcg", "robustfsm", "census") for attackers in (0, 2)),
    ]
    assert {each["setup"] for each in runs} == {"shifted"}
    assert all(f"{each['quality']:.2f}" in result.stdout for each in runs)
    with Image.open(tmp_path / "flwr-fsm-out/simulate.png") as picture:
        assert picture.convert("L").getextrema() == (0, 255)


def test_json_is_one_repeatable_object_and_leaves_no_file(run, tmp_path):
    arguments = ["simulate", *SMALL, "--attack", "include", "--fraction", "0.5", "--json"]
    first, again = (json.loads(run(*arguments).stdout) for _ in range(2))
    assert (first["strategy"], first["attack"], first["fraction"]) == (
        "proportional",
        "include",
        0.5,
    )
    assert len(set(first["selection"])) == 4
    assert all(first[key] == again[key] for key in ("selection", "rounds", "quality"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("strategy", "attack"),
    [(name, "include") for name in STRATEGIES] + [("proportional", name) for name in ATTACKS],
)
def test_every_name_can_be_simulated(run, strategy, attack):
    small = "--clients", "3", "--num-items", "20", "--rank", "3"
    result = run("simulate", *small, "--strategy", strategy, "--attack", attack, "--json")
    found = json.loads(result.stdout)
    assert (found["strategy"], found["attack"], found["attackers"]) == (strategy, attack, 1)
    assert (len(set(found["selection"])), found["invalid"]) == (3, 0)


def test_census_is_simulated_with_a_tolerance_and_a_budget(run):
    arguments = "simulate", *SMALL, "--strategy", "census", "--json", "--tolerate", "0"
    plain, noised = (json.loads(run(*arguments, *e).stdout) for e in ([], ["--epsilon", "0.01"]))
    assert (plain["tolerate"], plain["epsilon"], noised["epsilon"]) == (0, None, 0.01)
    assert noised["quality"] < plain["quality"]
    with pytest.raises(InputError, match="fedcg takes no --epsilon"):
        run("simulate", "--strategy", "fedcg", "--epsilon", "1")


def test_the_help_names_every_strategy(run, monkeypatch):
    monkeypatch.setattr("typer.rich_utils.MAX_WIDTH", 400)
    text = run("simulate", "--help").stdout
    assert all(f"{name}," in text for name in STRATEGIES)


def test_an_undefined_quality_is_null_in_json(run):
    result = run("simulate", "--clients", "1", "--num-items", "3", "--rank", "3", "--json")
    assert json.loads(result.stdout)["quality"] is None


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--dataset", "cifar", "Did you mean 'cifar10'"),
        ("--engine", "rey", "Did you mean 'ray'"),
        ("--malicious", "0.5", "below 0.5"),
        ("--rank", "501", "more than the 500 items"),
        ("--rank", "0", "rank must be"),
    ],
)
def test_simulate_explains_a_bad_option(run, option, value, message):
    with pytest.raises(InputError, match=message):
        run("simulate", option, value)


def test_sweep_prints_its_means_and_fails_if_a_cell_did(run, tmp_path):
    settings = "clients = 5\nnum_items = 20\nseeds = 2\nfigures = []\npaper_quality = false\n"
    (tmp_path / "s.toml").write_text(settings + "[grid.fine]\n[grid.hopeless]\ndropout = 0.999")
    fine = run("sweep", "s.toml", "--out", "o", "--workers", "1", "--grid", "fine")
    assert (fine.exit_code, "proportional" in fine.stdout, "left" in fine.stderr) == (0, True, True)
    both = run("sweep", "s.toml", "--out", "o", "--workers", "1")
    assert both.exit_code == 1
    assert "4 runs, of which 2 are already done" in both.stderr
    assert "2 of the runs failed" in both.stderr
