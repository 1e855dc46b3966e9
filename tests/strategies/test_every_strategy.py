"""What every entry of STRATEGIES must do."""

import json

import numpy as np
import pytest
from flwr.app import ArrayRecord
from flwr.server import ServerAppComponents, ServerConfig
from flwr.server.strategy import Strategy as LegacyBase
from flwr.serverapp.strategy import Result, Strategy

from flwr_fsm import Budget, FacilityLocation, HonestClient, Quotas, simulate
from flwr_fsm.errors import QuorumError
from flwr_fsm.strategies import STRATEGIES
from tests.federation import (
    NUM_ITEMS,
    RANK,
    Federation,
    make_clients,
    make_strategy,
    run_legacy,
    trail,
)

pytestmark = pytest.mark.parametrize("name", STRATEGIES)


def alike(similarity, count=3):
    return [HonestClient(FacilityLocation(similarity)) for _ in range(count)]


def test_finds_the_optimum_of_a_modular_objective(name):
    worth = np.random.default_rng(0).permutation(NUM_ITEMS) + 1.0
    result = simulate(
        make_strategy(name), [HonestClient(FacilityLocation(np.eye(NUM_ITEMS), worth))] * 3
    )
    assert set(result.selection) == set(np.argsort(-worth)[:RANK])


@pytest.mark.parametrize("similarity", [0.0, 1.0], ids=["all-zero gains", "ties"])
def test_selects_rank_distinct_items_by_seed_when_nothing_tells_them_apart(name, similarity):
    clients = alike(np.full((3, NUM_ITEMS), similarity))
    selections = [simulate(make_strategy(name, seed=s), clients).selection for s in range(3)]
    assert all(len(set(selection)) == len(selection) == RANK for selection in selections)
    assert len(set(map(frozenset, selections))) > 1


def test_rank_may_be_the_size_of_the_catalogue(name):
    result = simulate(make_strategy(name, num_items=5, rank=5), make_clients(num_items=5))
    assert sorted(result.selection) == [0, 1, 2, 3, 4]


def test_one_client_is_enough_to_simulate(name):
    assert len(simulate(make_strategy(name), make_clients(1)).selection) == RANK


def test_obeys_quotas_include_and_exclude(name):
    favourites = simulate(make_strategy(name), make_clients()).selection
    forced = min(set(range(NUM_ITEMS)) - set(favourites))
    groups = np.arange(NUM_ITEMS) % RANK
    limits = {"constraint": Quotas(groups, 1), "include": [forced], "exclude": favourites}
    result = simulate(make_strategy(name, **limits), make_clients())
    assert sorted(groups[result.selection]) == list(range(RANK))
    assert forced in result.selection
    assert not set(favourites) & set(result.selection)
    assert not any(entry.invalid or entry.missing for entry in result.history)


def test_spends_a_budget_without_passing_it(name):
    costs = np.random.default_rng(1).uniform(1, 3, NUM_ITEMS)
    result = simulate(make_strategy(name, rank=10, constraint=Budget(costs, 7)), make_clients())
    left = 7 - costs[result.selection].sum()
    assert 0 <= left < np.delete(costs, result.selection).min()
    assert not any(entry.invalid or entry.missing for entry in result.history)


def test_include_may_fill_the_selection(name):
    result = simulate(make_strategy(name, rank=2, include=[5, 3]), make_clients())
    assert sorted(result.selection) == [3, 5]


def test_partial_participation_asks_that_share_and_not_always_the_same_sites(name):
    result = simulate(make_strategy(name, fraction_train=0.3), make_clients(10))
    assert len(set(result.selection)) == RANK
    assert all(entry.valid <= 3 for entry in result.history[:-1])
    assert sum(site.valid > 0 for site in result.sites) > 5


@pytest.mark.parametrize("fraction", [1.0, 0.5])
def test_one_seed_gives_one_run_on_both_apis_whatever_the_node_ids_and_order(name, fraction):
    strategy = make_strategy(name, fraction_train=fraction, seed=3)
    clients = make_clients(6)
    expected = trail(simulate(strategy, clients))
    assert trail(strategy.start(Federation(clients[::-1], seed=1))) == expected
    legacy = strategy.to_legacy()
    assert isinstance(legacy, LegacyBase)
    rounds = ServerConfig(num_rounds=legacy.max_rounds + 2)
    run_legacy(ServerAppComponents(strategy=legacy, config=rounds), Federation(clients, seed=2))
    assert trail(legacy.result) == expected


def test_flowers_own_loop_gives_the_whole_selection_in_its_three_rounds(name, tmp_path):
    strategy = make_strategy(name, output=tmp_path / "result.json")
    with pytest.raises(QuorumError, match="has not run"):
        _ = strategy.selection
    for clients in (make_clients(), make_clients(3)):
        result = Strategy.start(strategy, Federation(clients), ArrayRecord())
        expected = simulate(make_strategy(name), clients).selection
        assert result.arrays["selection"].numpy().tolist() == strategy.selection == expected
        assert json.loads((tmp_path / "result.json").read_text())["selection"] == expected


def test_reports_each_round_and_writes_the_result(name, tmp_path):
    seen = []

    def evaluate(server_round, arrays):
        seen.append(arrays["selection"].numpy().tolist())
        return {"round": server_round}

    strategy = make_strategy(name, output=tmp_path / "new" / "result.json")
    result = simulate(strategy, make_clients(), evaluate_fn=evaluate)
    assert isinstance(result, Result)
    assert 0 < result.rounds <= strategy.max_rounds
    assert seen[1:] == trail(result)
    assert seen[-1] == result.selection == result.arrays["selection"].numpy().tolist()
    assert result.evaluate_metrics_serverapp == {r: {"round": r} for r in range(result.rounds + 1)}
    assert result.train_metrics_clientapp[1]["valid"] == 5
    saved = json.loads((tmp_path / "new" / "result.json").read_text())
    assert (saved["version"], saved["selection"]) == (1, result.selection)
    assert saved["explanation"] == result.explanation


def test_a_server_killed_at_any_round_resumes_to_the_unbroken_run(name, tmp_path):
    options, clients = {"fraction_train": 0.6, "seed": 5}, make_clients()
    unbroken = simulate(make_strategy(name, **options), clients)

    class Killed(Exception):
        pass

    def kill(position, request, reply):
        if int(request.metadata.group_id) > survived:
            raise Killed
        return [reply]

    for survived in range(unbroken.rounds):
        strategy = make_strategy(name, checkpoint=tmp_path / "run.npz", **options)
        with pytest.raises(Killed):
            strategy.start(Federation(clients, kill, seed=survived // 2))
        assert len(strategy.run.history) == survived
    grid = Federation(clients)
    resumed = make_strategy(name, checkpoint=tmp_path / "run.npz", **options).start(grid)
    assert trail(resumed) == trail(unbroken)
    assert {int(request.metadata.group_id) for request in grid.requests} <= {0, unbroken.rounds}
