"""The guarantee of docs/proportional-greedy.md: a group that weighs a seat and agrees gets one."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from flwr_fsm.constraints import FeasibleSets
from flwr_fsm.protocols.proportional import Election, constants
from flwr_fsm.protocols.proportional.contest import Nominations
from tests.protocols.voting import run

OWN = 90
"""Each group, and the rest, nominates only among this many items of its own."""


def member(group, seed, agrees):
    """Nominates at random, with the group's common item, new in each contest, in last place."""
    rng = np.random.default_rng(seed)

    def vote(request):
        options = np.flatnonzero(request.candidates)
        if request.is_review:
            return rng.permutation(options)[: rng.integers(len(options) + 1)]
        own = options[options // OWN == group]
        common = np.random.default_rng([*request.selection, group]).choice(own, int(agrees))
        others = rng.permutation(own[~np.isin(own, common)])
        return np.append(others[: request.max_length - len(common)], common)

    return vote


def groups_seated(rank, groups, fraction=1.0, seed=0, rigged=True):
    """Each group weighs exactly a seat. Rigged, the score is all for the rest, who are group 0."""
    voters, weights = [member(0, [seed, 0], agrees=False)], [rank - len(groups)]
    for group, parts in enumerate(groups, start=1):
        voters += [member(group, [seed, group, n], agrees=True) for n in range(len(parts))]
        weights += list(np.divide(parts, sum(parts)))
    election = Election(FeasibleSets(OWN * (len(groups) + 1), rank), fraction=fraction, seed=seed)
    with pytest.MonkeyPatch.context() as patch:
        if rigged:
            patch.setattr(Nominations, "support", lambda self, _: 0.1 ** (self.items // OWN))
        selection = run(election, voters, weights).selection
    assert len(set(selection.tolist())) == rank
    return set(selection // OWN) - {0}


@given(
    groups=st.lists(st.lists(st.integers(1, 5), min_size=1, max_size=4), min_size=1, max_size=7),
    spare=st.integers(0, 6) | st.integers(0, 40),
    fraction=st.sampled_from([1.0, 0.5]),
    seed=st.integers(0, 99),
    rigged=st.booleans(),
)
@example(groups=[[1] * 6] * 10, spare=0, fraction=1.0, seed=0, rigged=True)
@example(groups=[[1, 2]] * 7, spare=38, fraction=1.0, seed=0, rigged=True)
def test_a_group_that_weighs_a_seat_and_agrees_gets_one(groups, spare, fraction, seed, rigged):
    seated = groups_seated(len(groups) + spare, groups, fraction, seed, rigged)
    assert seated == set(range(1, len(groups) + 1))


def test_a_group_that_falls_silent_after_one_contest_keeps_its_claim(monkeypatch):
    monkeypatch.setattr(constants, "REOPENINGS", 0)
    vote = member(1, 0, agrees=True)
    voters = [member(0, 0, agrees=False), lambda q: vote(q) if q.step == 0 else None]
    assert 1 in run(Election(FeasibleSets(2 * OWN, 10)), voters, [9, 1]).selection // OWN


def test_without_claims_the_rigged_score_leaves_every_group_out(monkeypatch):
    monkeypatch.setattr(Election, "_owed", lambda _, named, *rest: named.items < 0)
    assert groups_seated(10, [[1, 2]] * 3) == set()


@pytest.mark.parametrize(("weight", "seated"), [(1, True), (0.99, False)])
def test_a_lighter_group_has_no_claim(weight, seated, monkeypatch):
    monkeypatch.setattr(constants, "DECAY", 1e-9)

    def vote(request, items):
        return items[request.candidates[items]][: request.max_length]

    voters = [lambda q: vote(q, np.arange(30)), lambda q: vote(q, np.array([30]))]
    assert (30 in run(Election(FeasibleSets(31, 10)), voters, [9, weight]).selection) == seated
