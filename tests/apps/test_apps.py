"""The apps in strategies/ and clients/, as `flwr run .` loads them, on nodes in this process."""

import json
import logging
import tomllib

import numpy as np
import pandas as pd
import pytest
from flwr.app import Context, RecordDict

from clients import demo
from clients.custom_objective import CloseMatches
from clients.main import app as client_app
from flwr_fsm import FacilityLocation, HonestClient, select, simulate
from flwr_fsm.errors import InputError, QuorumError
from flwr_fsm.experiment.engines import LocalGrid
from flwr_fsm.experiment.runs.measure import run_cell
from flwr_fsm.experiment.runs.problem import build_problem
from flwr_fsm.objectives import check_objective
from flwr_fsm.strategies import STRATEGIES
from strategies.main import app as server_app
from strategies.simulation import load
from tests.deployment import ROOT

DEFAULTS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["flwr"]["app"]["config"]


@pytest.fixture
def run(tmp_path):
    def run(nodes=3, node_configs=(), **config):
        config = DEFAULTS | {"output": f"{tmp_path}/{{run}}.json", "rank": 3, "rounds": 3} | config
        grid = LocalGrid(client_app, nodes, config)
        for context, extra in zip(grid.contexts.values(), node_configs, strict=False):
            context.node_config |= extra
        server_app(grid, Context(7, 0, {}, RecordDict(), config))
        return json.loads((tmp_path / "7.json").read_text())

    return run


def expected(strategy, objective=FacilityLocation, **options):
    """Return the selection of `simulate` on the demo's digits, compared by plain NumPy."""

    def unit(path):
        pixels = pd.read_csv(path).filter(like="pixel").to_numpy()
        return pixels / np.linalg.norm(pixels, axis=1, keepdims=True)

    items = unit(demo.catalogue_file())
    sites = [demo.with_records({"partition-id": i, "num-partitions": 3}) for i in range(3)]
    clients = [
        HonestClient(objective(unit(site["fsm-data"]) @ items.T), name=site["fsm-name"])
        for site in sites
    ]
    return simulate(STRATEGIES[strategy](len(items), 3, **options), clients).selection


@pytest.mark.parametrize("client", ["honest", "legacy", "training"])
@pytest.mark.parametrize("server", ["deployed", "legacy"])
def test_any_server_goes_with_any_site(run, server, client):
    assert run(server=server, client=client)["selection"] == expected("proportional")


@pytest.mark.parametrize("client", ["honest", "training"])
def test_secure_aggregation_gives_plain_fedcgs_selection(run, client):
    assert run(server="secure", client=client)["selection"] == expected("fedcg", rounds=3)


@pytest.mark.parametrize("server", ["deployed", "legacy"])
@pytest.mark.parametrize(
    ("config", "options"),
    [
        ({"strategy": "federated-greedy"}, {}),
        ({"strategy": "census"}, {"strategy": "census"}),
        ({"strategy": "", "tolerate": 0.4}, {"tolerate": 0.4}),
    ],
)
def test_the_strategies_on_sums_select_as_select_does(run, server, config, options):
    sites = [demo.with_records({"partition-id": i, "num-partitions": 3}) for i in range(3)]
    local = select(demo.catalogue_file(), [site["fsm-data"] for site in sites], 3, **options)
    assert run(server=server, **config)["selection"] == local.indices


@pytest.mark.parametrize("server", ["deployed", "simulation"])
def test_an_epsilon_is_never_ignored(run, server):
    with pytest.raises(InputError, match="proportional takes no epsilon"):
        run(server=server, epsilon=1.0)


def test_the_simulation_app_rehearses_a_private_census(run):
    explanation = run(strategy="", epsilon=2.0, tolerate=0.34)["explanation"]
    assert explanation["epsilon"] == 2 and explanation["discounted"] > 0


def test_a_custom_objective_decides_the_ballots(run):
    selection = run(server="deployed", client="custom_objective")["selection"]
    assert selection == expected("proportional", CloseMatches) != expected("proportional")
    assert check_objective(CloseMatches(np.random.default_rng(0).random((30, 20)), 3))


def test_the_attackers_ballots_are_valid_and_harmful(run):
    result = run(server="deployed", strategy="robustfsm", client="attacker")
    assert all(entry["valid"] == 3 for entry in result["history"])
    assert not set(result["selection"]) & set(expected("robustfsm", rounds=3))


@pytest.mark.parametrize("client", ["honest", "legacy", "training"])
def test_the_demo_sites_answer_sums_and_the_attacker_lies_in_them(run, client):
    honest = run(server="deployed", strategy="federated-greedy", client=client)
    lying = run(server="deployed", strategy="federated-greedy", client="attacker")
    assert all(entry["valid"] == 3 for entry in honest["history"] + lying["history"])
    assert not set(honest["selection"]) & set(lying["selection"])


def test_a_node_may_name_its_own_app(run):
    liars = [{"client": "attacker"}] * 2
    assert run(3, liars, server="deployed")["selection"] != expected("proportional")


def test_selects_and_then_trains_on_the_selection(run, caplog):
    with caplog.at_level(logging.INFO, "flwr"):
        run(server="select_then_train", rank=12)
    scores = [r.args["accuracy"] for r in caplog.records if "└──> MetricRecord" in r.msg]
    assert len(scores) == 3
    assert scores[-1] > 0.6  # Guessing scores 0.1.


def test_the_simulation_app_runs_the_commands_experiment(run, caplog):
    config = {"strategy": "robustfsm", "attack": "include", "rank": 3, "rounds": 3, "seed": 4}
    with caplog.at_level(logging.INFO, "flwr"):
        result = run(6, **config)
    cell, dataset = load(DEFAULTS | config, 6)
    outcome = run_cell(cell, build_problem(dataset, [cell]))
    assert result["selection"] == outcome.selection
    quality = outcome.measures(None)["quality"]
    assert f"Quality {quality:.2f} with 4 honest nodes and 2 attackers" in caplog.text


def test_no_node_votes_with_demo_digits_on_a_real_catalogue(run):
    with pytest.raises(QuorumError, match="fsm-data"):
        run(server="deployed", catalogue=str(demo.catalogue_file()))


def test_a_misspelt_app_is_named(run):
    with pytest.raises(InputError, match="Did you mean 'deployed'"):
        run(server="deploy")
