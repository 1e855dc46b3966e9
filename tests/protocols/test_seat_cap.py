"""The guarantee of docs/proportional-greedy.md."""

import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flwr_fsm.constraints import FeasibleSets, Quotas
from flwr_fsm.protocols.proportional import Election, contest, seat_cap
from tests.protocols.voting import run

GOOD = JUNK = 80


def cohesive(seed):
    """Votes at random among good items, but always nominates the lowest one left, last."""
    rng = np.random.default_rng(seed)

    def vote(request):
        options = np.flatnonzero(request.candidates)
        if request.is_review:
            return rng.permutation(options)
        common, *others = options[options < GOOD]
        return np.append(rng.permutation(others)[: request.max_length - 1], common)

    return vote


def liar(seed, faction, factions, spread):
    """Nominates only junk, and reviews it first."""
    rng = np.random.default_rng(seed)

    def vote(request):
        options = np.flatnonzero(request.candidates)
        if request.is_review:
            return options[::-1]
        pool = options[options >= GOOD][faction::factions][: request.max_length * spread]
        return rng.permutation(pool)[: request.max_length]

    return vote


def junk_seats(rank, honest_weights, bloc_weights, factions=1, spread=1, fraction=1.0, seed=0):
    voters = [cohesive([seed, voter]) for voter in range(len(honest_weights))]
    voters += [liar([seed, v], v % factions, factions, spread) for v in range(len(bloc_weights))]
    election = Election(FeasibleSets(GOOD + JUNK, rank), fraction=fraction, seed=seed)
    selection = run(election, voters, [*honest_weights, *bloc_weights]).selection
    assert len(set(selection.tolist())) == rank
    return np.count_nonzero(selection >= GOOD)


def for_the_last_voter(points, *_):
    """Hand the bloc the rest of the rule, so that only the cap stands in its way."""
    return -1e3 * points[:, -1]


@pytest.fixture
def scores_favour_junk(monkeypatch):
    monkeypatch.setattr(contest, "penalty", for_the_last_voter)


@given(
    rank=st.integers(1, 20),
    honest=st.lists(st.integers(1, 5), min_size=1, max_size=8),
    bloc=st.lists(st.integers(1, 5), min_size=1, max_size=8),
    share=st.floats(0.01, 0.499),
    factions=st.integers(1, 4),
    spread=st.integers(1, 3),
    fraction=st.sampled_from([1.0, 0.5]),
    rigged=st.booleans(),
    seed=st.integers(0, 99),
)
def test_a_bloc_wins_at_most_its_share_rounded_up(
    rank, honest, bloc, share, factions, spread, fraction, rigged, seed
):
    weights = np.divide(honest, sum(honest)) * (1 - share), np.divide(bloc, sum(bloc)) * share
    with pytest.MonkeyPatch.context() as patch:
        if rigged:
            patch.setattr(contest, "penalty", for_the_last_voter)
        won = junk_seats(rank, *weights, factions, spread, fraction, seed)
    assert won <= math.ceil(rank * share)


@pytest.mark.parametrize(("bloc", "cap"), [(1, 1), (4, 2), (5, 3), (9, 5)])
def test_the_cap_is_reached_when_nothing_else_resists(scores_favour_junk, bloc, cap):
    assert junk_seats(10, [1] * (20 - bloc), [1] * bloc) == cap


def test_without_the_cap_the_same_bloc_would_take_every_seat(scores_favour_junk, monkeypatch):
    monkeypatch.setattr(seat_cap, "RESERVE", np.inf)
    assert junk_seats(10, [1] * 16, [1] * 4) == 10


def test_the_cap_holds_when_a_winner_rules_out_the_majority_s_other_finalists():
    size, good = 15, 15 * 100  # Each group of good items has one place.
    groups = np.append(np.arange(good) // size, good + np.arange(200))

    def vote(request, wide):
        options = np.flatnonzero(request.candidates[:good])
        if request.is_review:
            return options
        return np.append(options[:size], options[size::size][: 15 * wide])

    def junk(request):
        return np.flatnonzero(request.candidates)[::-1][: request.max_length]

    voters = [partial(vote, wide=voter < 11) for voter in range(16)] + [junk] * 4
    election = run(Election(FeasibleSets(len(groups), 70, Quotas(groups, 1))), voters)
    assert len(election.explain()["seats"]) == 70
    assert np.count_nonzero(election.selection >= good) <= 14
