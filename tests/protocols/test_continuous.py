"""The updates of FedCG and RobustFSM, on ballots small enough to follow by hand."""

import numpy as np
import pytest

from flwr_fsm.constraints import FeasibleSets
from flwr_fsm.protocols.fedcg import ContinuousGreedy
from flwr_fsm.protocols.requests import VoteRequest
from flwr_fsm.protocols.robustfsm import CoresetGreedy


def cast(protocol, ballots, voters):
    protocol.count({voter: np.array(ballot) for voter, ballot in ballots.items()}, np.ones(voters))


def test_fedcg_steps_by_the_mean_ballot():
    protocol = ContinuousGreedy(FeasibleSets(4, 2), rounds=2)
    cast(protocol, {0: [0, 1], 1: [1, 2]}, 2)
    cast(protocol, {0: [1, 2], 1: [1, 2]}, 2)
    assert protocol.state["tracks"].tolist() == [[0.25, 1, 0.75, 0]]
    assert protocol.done
    assert protocol.selection.tolist() == [1, 2]


def test_robustfsm_follows_both_coresets_and_then_the_majority():
    protocol = CoresetGreedy(FeasibleSets(8, 2), rounds=1, coreset_fraction=0.5)
    cast(protocol, {0: [0, 1], 1: [0, 1], 2: [0, 1], 3: [2, 3], 4: [4, 5], 5: [6, 7]}, 6)
    similar, diverse = protocol.state["tracks"]
    assert similar.tolist() == [1, 1, 0, 0, 0, 0, 0, 0]
    assert diverse.max() == pytest.approx(1 / 3)
    assert isinstance(protocol.request(), VoteRequest)
    cast(protocol, {0: [0], 1: [0], 2: [1]}, 6)
    assert sorted(protocol.selection) == [0, 1]


def test_robustfsm_remembers_the_last_ballot_of_each_client_it_has_heard():
    protocol = CoresetGreedy(FeasibleSets(3, 1), rounds=2, coreset="similar", coreset_fraction=1)
    cast(protocol, {0: [0]}, 3)
    cast(protocol, {1: [1]}, 3)
    assert protocol.state["tracks"].tolist() == [[0.75, 0.25, 0]]
