import copy
import itertools
import json

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from flwr_fsm import Budget, FacilityLocation, Matroid
from flwr_fsm.constraints import FeasibleSets
from flwr_fsm.objectives import greedy
from flwr_fsm.protocols.proportional import Election, likeness, schedule
from flwr_fsm.protocols.proportional.contest import review_points
from tests.protocols.voting import clusters, honest, run, step


def elect(matrices, rank, weights=None, **options):
    election = Election(FeasibleSets(matrices[0].shape[1], rank), **options)
    return run(election, [honest(matrix) for matrix in matrices], weights)


def random_sites(count, num_items, seed=0):
    return list(np.random.default_rng(seed).random((count, 12, num_items)) ** 8)


def pushing(targets):
    return lambda request: targets[request.candidates[targets]][: request.max_length]


@pytest.mark.parametrize("sizes", [(1, 1, 1), (6, 6, 6, 6), (30, 20, 10), (40, 20), (54, 6)])
def test_every_population_gets_a_seat(sizes):
    selection = elect(clusters(sizes), rank=8).selection
    assert set(selection // 12) == set(range(len(sizes)))


@pytest.mark.parametrize("sizes", [(54, 6), (48, 12), (40, 20), (8, 2)])
def test_a_distant_honest_minority_costs_little_against_pooled_greedy(sizes):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(4, 16))
    items = centres[rng.integers(4, size=200)] + 0.4 * rng.normal(size=(200, 16))
    sites = centres[np.repeat([0, 1], sizes), None] + 0.4 * rng.normal(size=(sum(sizes), 30, 16))
    matrices = [np.exp(-cdist(site, items, "sqeuclidean") / 24) for site in sites]
    pooled = FacilityLocation(np.vstack(matrices))
    assert pooled.value(elect(matrices, 10).selection) > 0.97 * greedy(pooled, 10).value


def test_a_minority_of_identical_sites_gets_a_seat():
    first, second = clusters((1, 1))
    assert set(elect([first] * 38 + [second] * 22, rank=6).selection // 12) == {0, 1}


def test_comes_close_to_the_optimum_found_by_brute_force():
    ratios = []
    for seed in range(8):
        matrices = random_sites(6, 14, seed)
        pooled = FacilityLocation(np.vstack(matrices))
        best = max(map(pooled.value, itertools.combinations(range(14), 3)))
        ratios.append(pooled.value(elect(matrices, 3).selection) / best)
    assert np.mean(ratios) > 0.93


def test_reopening_replaces_an_early_compromise():
    red, blue = np.array([[1.0, 0.7, 0.0, 0.1]]), np.array([[0.0, 0.7, 1.0, 0.1]])
    assert set(elect([red, blue], rank=2).selection) == {0, 2}


def test_the_operator_s_weights_decide_and_their_scale_does_not():
    matrices = clusters((2, 2))
    for weights, cluster in (([5, 5, 1, 1], 0), ([1, 1, 5, 5], 1), ([1e-9, 1e-9, 5e-9, 5e-9], 1)):
        assert elect(matrices, 1, weights).selection // 12 == [cluster]


@pytest.mark.parametrize(
    ("rank", "fraction", "most"), [(10, 1, 30), (10, 0.2, 100), (50, 1, 100), (100, 1, 100)]
)
def test_rounds_stay_within_their_bounds(rank, fraction, most):
    election = elect(random_sites(10, 200), rank, fraction=fraction)
    assert len(set(election.selection.tolist())) == rank
    assert election.max_rounds <= most


def test_stops_early_once_reopened_seats_keep_their_holders():
    election = elect([np.diag(np.arange(1.0, 41))] * 3, rank=10)
    assert set(election.selection) == set(range(30, 40))
    assert election.round == 26 < election.max_rounds


def test_partial_participation_spreads_the_same_ballots_over_more_rounds(monkeypatch):
    monkeypatch.setattr(schedule, "REOPENINGS", 0)
    matrices = random_sites(20, 60)
    full, partial = elect(matrices, 5), elect(matrices, 5, fraction=0.25)
    assert partial.selection.tolist() == full.selection.tolist()
    assert partial.round == 4 * full.round


def test_a_large_federation_is_heard_through_one_jury():
    election, weights, asked = Election(FeasibleSets(30, 3), fraction=0.1), np.ones(5000), []
    for _ in range(4):
        asked.append(election.invite(weights))
        election.count({voter: np.array([7]) for voter in asked[-1]}, weights)
    assert election.selection.tolist() == [7]
    assert [len(voters) for voters in asked] == [500] * 4
    assert len(np.unique(asked)) == schedule.JURY


def test_survives_dropouts():
    rng = np.random.default_rng(0)
    voters = [honest(matrix) for matrix in clusters((8, 8, 8))]
    flaky = [lambda q, vote=vote: vote(q) if rng.random() < 0.6 else None for vote in voters]
    assert set(run(Election(FeasibleSets(36, 4)), flaky).selection // 12) == {0, 1, 2}


def test_a_restart_does_not_wipe_what_a_voter_was_served():
    voters = [honest(matrix) for matrix in clusters((3, 2))]
    election, weights = Election(FeasibleSets(24, 2)), np.ones(5)
    for _ in range(2):
        step(election, voters, weights)
    assert election.selection // 12 == [0]
    run(election, voters + voters[:3], [0, 0, 0, 1, 1, 1, 1, 1])
    assert election.state["debts"][5:].min() >= 0.75
    assert set(election.selection // 12) == {0, 1}


def test_a_copy_of_the_state_continues_the_same_run():
    voters, weights = [honest(matrix) for matrix in random_sites(8, 40)], np.ones(8)
    unbroken, broken = (Election(FeasibleSets(40, 4), fraction=0.5) for _ in range(2))
    while not broken.done:
        state, broken = copy.deepcopy(broken.state), Election(FeasibleSets(40, 4), fraction=0.5)
        broken.state = state
        step(broken, voters, weights)
    assert broken.selection.tolist() == run(unbroken, voters).selection.tolist()


@pytest.mark.parametrize(
    "constraint",
    [
        Budget(np.linspace(1, 3, 90), 50),
        Matroid(lambda items: len({i // 2 for i in items}) == len(items)),
    ],
)
def test_contests_for_several_seats_obey_the_constraint(constraint):
    feasible = FeasibleSets(90, 40, constraint, include=[5], exclude=[0, 1])
    selection = run(Election(feasible), [honest(m) for m in random_sites(6, 90)]).selection
    assert feasible.allows(selection)
    assert 5 in selection
    assert not feasible.addable(selection).any()


@pytest.mark.parametrize("landmarks", [256, 24])
def test_explains_who_backed_each_seat_and_which_bloc_was_discounted(landmarks, monkeypatch):
    monkeypatch.setattr("flwr_fsm.protocols.proportional.ledger.MAX_LANDMARKS", landmarks)
    matrices = [np.pad(matrix, ((0, 0), (0, 20))) for matrix in clusters((8, 8, 8))]
    voters = [*map(honest, matrices), *[pushing(np.arange(36, 56))] * 20]
    election = run(Election(FeasibleSets(56, 8)), voters)
    evidence = json.loads(json.dumps(election.explain()))
    assert [seat["item"] for seat in evidence["seats"]] == election.selection.tolist()
    for seat in evidence["seats"]:
        assert (set(seat["voters"]) == set(range(24, 44))) == (seat["item"] >= 36)
    (bloc,) = (bloc for bloc in evidence["blocs"] if bloc["reason"] == "vote alike")
    assert bloc["voters"] == list(range(24, 44))
    assert np.count_nonzero(election.selection >= 36) <= 2


def test_nobody_is_discounted_among_independent_sites():
    assert elect(random_sites(30, 80), rank=6).explain()["blocs"] == []


def test_omitted_finalists_tie_for_the_places_left():
    rankings = np.array([[9, 4, 7, 2, 5], [5, 7, -1, -1, -1], [-1] * 5])
    points = review_points(rankings, np.array([9, 4, 7, 2, 5]))
    assert points.T.tolist() == [[1, 0.5, 0, -0.5, -1], [-0.5, -0.5, 0.5, -0.5, 1], [0] * 5]


def test_trust_favours_the_camp_of_more_weight():
    ballots = np.repeat([[1.0, -1], [-1, 1]], [6, 4], axis=0)
    history = likeness.Histories(np.zeros((10, 11)), np.arange(10)).extended(ballots)
    by_number, by_weight = history.trust(np.ones(10)), history.trust(np.repeat([1.0, 2], [6, 4]))
    assert by_number == pytest.approx(np.repeat([1, 0], [6, 4]), abs=0.01)
    assert by_weight == pytest.approx(1 - by_number, abs=0.01)
