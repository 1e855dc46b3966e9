"""What every entry of ATTACKS must do, and what each is meant to send."""

import numpy as np
import pytest

from flwr_fsm import FacilityLocation, HonestClient, ProportionalGreedy, Quotas, simulate
from flwr_fsm.clients.attacks import ATTACKS, Coalition, IncludeAttacker
from flwr_fsm.constraints import FeasibleSets
from flwr_fsm.data.datasets import digits
from flwr_fsm.errors import InputError
from flwr_fsm.experiment.runs.quality import Scale, greedy_utility, random_utility
from flwr_fsm.protocols.fedcg import ContinuousGreedy
from flwr_fsm.protocols.requests import GradientRequest, RankRequest, VoteRequest
from tests.federation import FAMILIES, NUM_ITEMS, make_clients, make_objectives, make_strategy


@pytest.mark.parametrize("family", [*FAMILIES, "federated-greedy", "census"])
@pytest.mark.parametrize("attack", ATTACKS)
def test_sends_valid_ballots_to_every_strategy(attack, family):
    strategy = make_strategy(family, constraint=Quotas(np.arange(NUM_ITEMS) % 2, 2), exclude=[3])
    coalition = Coalition(make_objectives(7)[4:], num_clients=7, protocol=strategy.protocol)
    result = simulate(strategy, make_clients(4) + ATTACKS[attack](coalition))
    assert [site.valid for site in result.sites] == [result.rounds] * 7


def ballots(attack, members=3, **options):
    """Item e is worth e + 1 to every member, and stands at x[e] = (20 − e) / 20."""
    feasible, worth = FeasibleSets(20, 4), FacilityLocation(np.diag(np.arange(1.0, 21)))
    coalition = Coalition([worth] * members, num_clients=9, protocol=ContinuousGreedy(feasible))
    request = GradientRequest(0, np.linspace(1, 0.05, 20, dtype=np.float32)[None], feasible)
    rng = np.random.default_rng(0)
    return [
        set(liar.ballot(request, rng).tolist()) for liar in ATTACKS[attack](coalition, **options)
    ]


@pytest.mark.parametrize(
    ("attack", "expected"),
    [
        ("reverse", {16, 17, 18, 19}),
        ("include", {16, 17, 18, 19}),
        ("include-fixed", {0, 1, 2, 3}),
        ("impostors", {0, 1, 2, 3}),
        ("camouflage", {0, 1, 18, 19}),
        ("mimic", {0, 1, 18, 19}),
        ("stealth", {0, 17, 18, 19}),
    ],
)
def test_sends_the_ballot_that_defines_it(attack, expected):
    assert ballots(attack) == [expected] * 3


def test_disguises_differ_between_members():
    assert ballots("blocs") == [{0, 3, 6, 9}, {1, 4, 7, 10}, {2, 5, 8, 11}]
    near = ballots("near-include", members=4)
    assert all(ballot > {0, 1, 2} for ballot in near)
    assert len(set(map(frozenset, near))) > 1
    assert ballots("include-fixed", targets=[5, 6, 7, 8]) == [{5, 6, 7, 8}] * 3


def test_attackers_vote_for_the_worse_selection():
    coalition = Coalition(
        [FacilityLocation(np.diag([1.0, 2]))],
        num_clients=3,
        protocol=ContinuousGreedy(FeasibleSets(2, 1)),
    )
    request = VoteRequest(0, (np.array([1]), np.array([0])))
    assert IncludeAttacker(coalition, 0).ballot(request, np.random.default_rng(0)).tolist() == [1]


def test_a_misspelt_option_is_refused():
    with pytest.raises(InputError, match="filler"):
        ballots("mimic", filler="onw")


@pytest.mark.parametrize("attack", [name for name in ATTACKS if name != "adaptive"])
def test_proportional_greedy_withstands_a_third_of_liars_on_digits(attack, digit_sites):
    objectives, scale = digit_sites
    strategy = ProportionalGreedy(200, 10)
    coalition = Coalition(objectives[20:], num_clients=30, protocol=strategy.protocol)
    clients = [*map(HonestClient, objectives[:20]), *ATTACKS[attack](coalition)]
    selection = simulate(strategy, clients).selection
    # These two vote as honest minorities would, and are given their seats: at most three.
    least = scale(greedy_utility(objectives[:20], 7)) if attack in ("include", "blocs") else 0.75
    assert scale(np.mean([objective.value(selection) for objective in objectives[:20]])) > least


@pytest.fixture(scope="module")
def digit_sites():
    matrices = digits().split(clients=30, num_items=200).similarities()
    objectives = [FacilityLocation(matrix) for matrix in matrices]
    random = np.mean([random_utility(matrix, 10) for matrix in matrices[:20]])
    return objectives, Scale(random, greedy_utility(objectives[:20], 10))


def test_moving_targets_are_the_same_in_a_review():
    feasible, worth = FeasibleSets(20, 4), FacilityLocation(np.diag(np.arange(1.0, 21)))
    coalition = Coalition([worth], num_clients=3, protocol=ContinuousGreedy(feasible))
    review = RankRequest(1, np.zeros(0, np.int64), np.isin(np.arange(20), [0, 1, 18, 19]), 4, 4)
    (liar,) = ATTACKS["include"](coalition)
    assert liar.ballot(review, np.random.default_rng(0)).tolist() == [0, 1]
