from functools import partial

import numpy as np
import pytest

from flwr_fsm import (
    Census,
    FacilityLocation,
    FedCG,
    FederatedGreedy,
    HonestClient,
    ProportionalGreedy,
    RobustFSM,
    Roster,
    simulate,
)
from flwr_fsm.errors import InputError
from flwr_fsm.valuation import BallotRecorder
from tests.federation import make_clients, make_objectives, make_strategy

STRATEGIES = {
    "fedcg": lambda **options: FedCG(30, 3, rounds=5, **options),
    "robustfsm": lambda **options: RobustFSM(30, 3, rounds=5, **options),
    "proportional": lambda **options: ProportionalGreedy(30, 3, **options),
}


def liking(items):
    return FacilityLocation(np.eye(30)[items] * np.linspace(1, 0.9, len(items))[:, None])


WANTED = liking([0, 1, 2])


def sites():
    return [HonestClient(WANTED) for _ in range(3)] + [HonestClient(liking([20, 21, 22]))]


@pytest.mark.parametrize("name", STRATEGIES)
@pytest.mark.parametrize("fraction", [1.0, 0.5])
def test_recounting_everyone_gives_the_real_selection(name, fraction):
    recorder = BallotRecorder(strategy := STRATEGIES[name](fraction_train=fraction))
    result = simulate(strategy, sites())
    assert recorder.recount(range(4)).tolist() == result.selection


@pytest.mark.parametrize("name", STRATEGIES)
def test_sites_share_the_gain_over_chance_and_a_contrary_one_is_last(name):
    recorder = BallotRecorder(strategy := STRATEGIES[name]())
    simulate(strategy, sites()[:2])
    result = simulate(strategy, sites())
    found = recorder.value(WANTED)
    chance = 3 / 30 * WANTED.value([0, 1, 2])
    assert found.total == pytest.approx(WANTED.value(result.selection) - chance, abs=0.1)
    assert found[3] < 0 < min(found[0], found[1], found[2])
    assert found.replies.tolist() == [result.rounds] * 4


def test_a_site_that_never_voted_is_unvalued():
    class Broken(HonestClient):
        def ballot(self, request, rng):
            raise OSError

    recorder = BallotRecorder(strategy := STRATEGIES["fedcg"]())
    with pytest.warns(RuntimeWarning):
        simulate(strategy, [*sites(), Broken(WANTED)])
    assert recorder.value(WANTED).unvalued == [4]


def test_refusals():
    simulate(strategy := STRATEGIES["fedcg"](), sites())
    recorder = BallotRecorder(strategy)
    with pytest.raises(InputError, match="before the run"):
        recorder.value(WANTED)
    simulate(strategy, sites())
    with pytest.raises(InputError, match="has 5 items"):
        recorder.value(FacilityLocation(np.eye(5)))


@pytest.mark.parametrize("name", STRATEGIES)
def test_an_outvoted_site_alone_gets_its_own_choice(name):
    recorder = BallotRecorder(strategy := STRATEGIES[name]())
    simulate(strategy, sites())
    assert sorted(recorder.recount([3])) == [20, 21, 22]
    assert sorted(recorder.recount([0])) == [0, 1, 2]


@pytest.mark.parametrize("fraction", [1, 0.5])
@pytest.mark.parametrize("name", ["census", "guided", "blind"])
def test_sites_on_sums_are_worth_the_items_that_only_they_ask_for(name, fraction):
    options = {"similarity": None if name == "blind" else np.eye(6), "fraction_train": fraction}
    build = partial(Census, tolerate=0) if name == "census" else FederatedGreedy
    recorder = BallotRecorder(strategy := build(6, 2, **options))
    rows = [np.eye(6)[[0, 0]], np.eye(6)[[1, 1]], np.eye(6)[[5]]]
    chosen = simulate(strategy, [HonestClient(FacilityLocation(each)) for each in rows]).selection
    values = recorder.value(FacilityLocation(np.eye(6)[:2])).values
    assert sorted(recorder.recount(range(3))) == sorted(chosen) == [0, 1]
    assert values.sum() == pytest.approx(2 - 2 / 3, abs=0.15)
    assert values[2] < min(values[:2])


def test_a_recount_does_not_warn_of_the_noise_in_small_coalitions(caplog):
    objective = FacilityLocation(np.eye(6)[[0, 1]])
    strategy = Census(6, 2, similarity=np.eye(6), tolerate=0, epsilon=0.1)
    recorder = BallotRecorder(strategy)
    simulate(strategy, [HonestClient(objective) for _ in range(3)], verbose=True)
    assert "too small for epsilon" in caplog.text
    caplog.clear()
    recorder.value(objective)
    assert not caplog.text


def test_a_roster_names_the_sites_and_groups_them_by_member():
    roster = Roster({0: "north", 1: "south", 2: "east"}, members={0: "acme", 1: "acme"})
    recorder = BallotRecorder(strategy := make_strategy("census", roster=roster))
    simulate(strategy, make_clients(3))
    valuation = recorder.value(make_objectives(1)[0])
    assert {row["member"]: row["sites"] for row in valuation.shares()} == {
        "acme": "north, south",
        "east": "east",
    }
    assert valuation["acme"] == pytest.approx(valuation[0] + valuation[1])
