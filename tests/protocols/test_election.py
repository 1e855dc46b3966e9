import copy
import itertools
import json

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from flwr_fsm import Budget, FacilityLocation, Matroid
from flwr_fsm.constraints import FeasibleSets
from flwr_fsm.objectives import greedy
from flwr_fsm.protocols.proportional import Election, constants
from flwr_fsm.protocols.proportional.contest import Nominations, mean_review, review_points
from flwr_fsm.protocols.proportional.standing import Standing, hear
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
    ("rank", "fraction", "most"), [(10, 1, 30), (10, 0.2, 100), (50, 1, 78), (100, 1, 100)]
)
def test_rounds_stay_within_their_bounds(rank, fraction, most):
    election = elect(random_sites(10, 200), rank, fraction=fraction)
    assert len(set(election.selection.tolist())) == rank
    assert election.max_rounds <= most


def test_stops_early_once_reopened_seats_keep_their_holders():
    election = elect([np.diag(np.arange(1.0, 41))] * 3, rank=10)
    assert set(election.selection) == set(range(30, 40))
    assert election.round == 24 < election.max_rounds


def test_partial_participation_spreads_the_same_ballots_over_more_rounds(monkeypatch):
    monkeypatch.setattr(constants, "REOPENINGS", 0)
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
    assert len(np.unique(asked)) == 1000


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


def test_explains_who_backed_each_seat_and_which_camp_was_discounted():
    matrices = [np.pad(matrix, ((0, 0), (0, 20))) for matrix in clusters((8, 8, 8))]
    voters = [*map(honest, matrices), *[pushing(np.arange(36, 56))] * 16]
    election = run(Election(FeasibleSets(56, 8)), voters)
    evidence = json.loads(json.dumps(election.explain()))
    assert [seat["item"] for seat in evidence["seats"]] == election.selection.tolist()
    for seat in evidence["seats"]:
        junk = seat["item"] >= 36
        assert (seat["voters"] == list(range(24, 40)) and seat["support"] == 0.4) == junk
    (bloc,) = evidence["blocs"]
    assert (bloc["reason"], bloc["voters"]) == ("smaller camp", list(range(24, 40)))
    assert bloc["price"] > 2
    assert np.count_nonzero(election.selection >= 36) == 2


def test_nobody_is_discounted_among_independent_sites():
    assert elect(random_sites(30, 80), rank=6).explain()["blocs"] == []


def test_omitted_finalists_tie_for_the_places_left():
    rankings = np.array([[9, 4, 7, 2, 5], [5, 7, -1, -1, -1], [-1] * 5])
    points = review_points(rankings, np.array([2, 4, 5, 7, 9]))
    assert points.T.tolist() == [[-0.5, 0.5, -1, 0, 1], [-0.5, -0.5, 1, 0.5, -0.5], [0] * 5]


def test_a_middle_rank_is_a_review_and_an_empty_ballot_is_none():
    ballots = np.array([[0, 1, 2]] * 7 + [[2, 1, 0]] * 2 + [[1, 0, 2]])
    reviews = review_points(np.vstack([ballots, [-1] * 3]), np.arange(3))
    assert mean_review(reviews, np.ones(11)) == pytest.approx([0.5, 0.1, -0.6])
    election = run(Election(FeasibleSets(3, 1)), list(map(pushing, ballots)))
    assert election.selection.tolist() == [0]
    assert election.explain()["seats"][0]["verdict"] == 0.5


def scripted(nominees, order):
    return lambda request: pushing(np.array(order if request.is_review else nominees, int))(request)


def test_the_review_lifts_an_item_that_fewer_nominate_and_nobody_dislikes():
    voters = [scripted([0], [0, 1, 2])] * 4 + [scripted([1], [1, 2, 0])] * 3
    voters += [scripted([2], [2, 1, 0])] * 2
    assert run(Election(FeasibleSets(20, 1)), voters).selection.tolist() == [1]


def test_points_fall_evenly_over_a_ballot_of_any_length():
    nominations = Nominations(np.array([[3, 1, 2, 0], [1, 0, -1, -1], [-1] * 4]), stake=1)
    assert nominations.support(np.array([1.0, 10, 100])).tolist() == [5.25, 10.75, 0.5, 1]


def test_a_higher_place_counts_for_more():
    voters = [scripted([first, 2, 3, 4, 5, 6, 7], []) for first in (0, 1)]
    voters += [scripted([8, 9, 10, 11, 12, 13, 14, 7], []), scripted([15], [])]
    assert run(Election(FeasibleSets(20, 1)), voters).selection.tolist() == [2]


@pytest.mark.parametrize(("challengers", "winner"), [(14, 0), (16, 2)])
def test_a_challenger_must_beat_the_holder_by_half(challengers, winner):
    election, weights = Election(FeasibleSets(20, 2)), np.array([10, challengers, 30])
    for nominees in ([0], [], []), ([], [], [1]), ([0], [2], []):
        for _ in range(2):
            step(election, [scripted(each, []) for each in nominees], weights)
    assert election.selection.tolist() == [winner, 1]


@pytest.mark.parametrize(("rank", "lengths"), [(3, {10}), (20, {10, 20}), (100, {10, 12, 15, 30})])
def test_ballots_are_as_long_as_the_threat_model_says(rank, lengths):
    seen, (matrix,) = set(), np.random.default_rng(0).random((1, 400, 200)) ** 8
    vote = honest(matrix)
    run(Election(FeasibleSets(200, rank)), [lambda q: seen.add(q.max_length) or vote(q)])
    assert seen == lengths


def standing_after(reviews, weights):
    size = len(weights)
    state = {"weights": weights / weights.sum(), "variance": 0}
    state |= {"leaning": np.zeros(size), "debts": np.zeros(size)}
    for review in reviews:
        hear(state, review)
    return Standing(state, seats=10)


@pytest.mark.parametrize(("weight", "share"), [(1, 0.4), (3, 1 / 3)])
def test_the_camp_of_less_weight_dissents_by_the_closed_form(weight, share):
    reviews = np.repeat([[1.0, -1], [-1, 1]], [6, 4], axis=1)
    standing = standing_after([reviews] * 3, np.repeat([1.0, weight], [6, 4]))
    camp = np.repeat([weight > 1, weight == 1], [6, 4])
    assert standing.camp.tolist() == camp.tolist()
    assert standing.dissent == pytest.approx(camp / np.sqrt(share * (1 - share)))


@pytest.mark.parametrize(("held", "debt"), [(1, 0), (2, 1.5 / np.sqrt(0.3 * 0.7))])
def test_the_smaller_camp_is_discounted_once_it_has_three_fifths_of_its_share(held, debt):
    standing = standing_after([np.repeat([[1.0, -1], [-1, 1]], [7, 3], axis=1)], np.ones(10))
    say = standing.say(np.tile(np.repeat([0.0, 1], [7, 3]), (held, 1)))
    assert say == pytest.approx(np.repeat([0.1, 0.1 / (1 + (held + debt) / 4) ** 4], [7, 3]))
