"""Clients that try to earn more than their data is worth, on minibatch training."""

import numpy as np
import pytest
from scipy.stats import spearmanr

from flwr_fsm import Roster
from flwr_fsm.errors import InputError
from flwr_fsm.experiment.valuation.data import digits
from flwr_fsm.experiment.valuation.federation import Federation, Population
from flwr_fsm.valuation import History, Loss, value_history
from flwr_fsm.valuation.horizontal.novelty import new_parts

NETWORK = {"model": "network", "partition": "dirichlet", "alpha": 100.0, "batch_size": 16}
ADAM = NETWORK | {"optimizer": "adam", "learning_rate": 0.003, "rounds": 12}
RIDER = 1007


def train(seed=0, **settings):
    federation = Federation(Population(**ADAM | {"clients": 8} | settings), digits(), seed)
    return federation.train(), federation.loss


def pay(valuation):
    return valuation.values.clip(0) / valuation.values.clip(0).sum()


@pytest.mark.parametrize("rider", ["momentum", "drift", "sharpen", "noisy", "signs", "squares"])
def test_a_client_without_data_earns_at_most_a_quarter_of_an_equal_share(rider):
    run = train(free_riders=1, rider=rider)
    plain, found = value_history(*run, credit="all"), value_history(*run)
    assert pay(plain)[-1] > 1 / 2 / 8
    assert pay(found)[-1] <= 1 / 4 / 8
    assert found.unbacked == (RIDER,)
    assert spearmanr(found.values[:-1], plain.values[:-1]).statistic >= 0.9
    assert "no sign of data" in str(found)


def test_a_harmful_update_gains_nothing_by_being_doubted():
    run = train(free_riders=1, rider="invented")
    assert value_history(*run)[RIDER] <= value_history(*run, credit="all")[RIDER]


def test_a_client_that_trains_once_is_paid_for_that_alone():
    run = train(free_riders=1, rider="drift", honest_start=True)
    plain, found = value_history(*run, credit="all"), value_history(*run)
    assert 0 < found[RIDER] < plain[RIDER] / 4
    assert found.values[:-1] == pytest.approx(plain.values[:-1], rel=0.3)


@pytest.mark.parametrize("alpha", [0.5, 100.0])
def test_honest_clients_get_their_plain_values(alpha):
    run = train(alpha=alpha)
    found = value_history(*run)
    assert np.array_equal(found.values, value_history(*run, credit="all").values)
    assert not found.unbacked and not found.duplicates


def test_a_client_whose_data_resembles_nobodys_is_backed_by_its_gain():
    goal, noise = np.random.default_rng(0).normal(size=(2, 4000))
    owned = np.arange(4000) < 2000
    history = History(model := {"w": np.zeros(4000)})
    for _ in range(3):
        w = model["w"]
        steps = [owned * (goal + np.roll(noise, i) - w) for i in range(3)] + [~owned * (goal - w)]
        history.add(model, {i: {"w": w + 0.1 * step} for i, step in enumerate(steps)})
        model = {"w": w + 0.1 * np.mean(steps, axis=0)}
    assert not value_history(history, Loss(lambda m: np.sum((m["w"] - goal) ** 2))).unbacked


def test_new_parts_are_the_residuals_of_least_squares():
    history, _ = train(rounds=4)
    columns = history.layout.columns["weight"]
    rows = np.kron(np.eye(10), np.ones(32))
    public = np.vstack([rows, *(round_.model[columns] for round_ in history.rounds)]).T
    updates = history.rounds[-1].updates[:, columns].T
    expected = updates - public @ np.linalg.lstsq(public, updates)[0]
    assert list(new_parts(history))[-1][:, columns] == pytest.approx(expected.T, abs=1e-5)


@pytest.fixture(scope="module")
def twins():
    """Nodes 1000 and 1001 hold the same records. Also what those earn on one node."""
    return train(clients=9, twins=True), pay(value_history(*train()))[0]


def roster(members=None, weights=None, nodes=9):
    return Roster({1000 + i: f"site {i}" for i in range(nodes)}, members, weights)


def test_a_second_node_is_flagged_and_pays_unless_it_is_merged(twins):
    run, alone = twins
    found = value_history(*run, roster=roster())
    assert found.duplicates == ((1000, 1001),)
    assert "same data as site 1?" in str(found)
    assert pay(found)[:2].sum() > 1.5 * alone
    assert pay(value_history(*run, merge_duplicates=True))[:2].sum() == pytest.approx(alone, 0.1)


@pytest.mark.parametrize("weight", [1, 5])
def test_a_members_second_node_gains_at_most_a_tenth(twins, weight):
    run, alone = twins
    both = roster({1001: "site 0"}, dict.fromkeys(range(1000, 1009), weight))
    found = value_history(*run, roster=both)
    assert found["site 0"] / found.total == pytest.approx(alone, rel=0.1)
    assert not found.duplicates


def test_a_members_different_sites_add_up_under_weights(twins):
    run, weights = twins[0], dict.fromkeys(range(1000, 1009), 5)
    apart = value_history(*run, roster=roster(weights=weights))
    joined = value_history(*run, roster=roster({1003: "site 2"}, weights))
    assert joined["site 2"] == pytest.approx(apart[1002] + apart[1003], rel=0.02)


def test_a_node_that_is_not_on_the_roster_earns_nothing(twins):
    names = {node: name for node, name in roster(nodes=10).names.items() if node != 1001}
    found = value_history(*twins[0], roster=Roster(names))
    assert found.unvalued == [1001, 1009]
    assert "not on the roster" in str(found)
    with pytest.raises(InputError, match="none of the run's nodes"):
        value_history(*twins[0], roster=Roster({5: "elsewhere"}))
