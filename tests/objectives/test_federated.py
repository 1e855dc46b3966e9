"""The inputs that trip single-machine libraries, through each strategy."""

import numpy as np
import pytest
from scipy import sparse

from flwr_fsm import FacilityLocation, FedCG, HonestClient, ProportionalGreedy, RobustFSM, simulate
from flwr_fsm.objectives import SetFunction

# Item e serves record e alone, and the last items are worth the most.
SIMILARITY = np.diag(np.arange(1.0, 13))


@pytest.fixture(params=[FedCG, RobustFSM, ProportionalGreedy])
def choose(request):
    def choose(objective, rank, **limits):
        options = {} if request.param is ProportionalGreedy else {"rounds": 3}
        strategy = request.param(objective.num_items, rank, **options, **limits)
        clients = [HonestClient(objective, name=name) for name in "abc"]
        return sorted(map(int, simulate(strategy, clients).selection))

    return choose


@pytest.mark.parametrize(
    "objective",
    [
        FacilityLocation(np.asfortranarray(SIMILARITY[::-1])),
        FacilityLocation(sparse.csr_array(SIMILARITY)),
        SetFunction(lambda s: sum(s), 12),
    ],
    ids=["fortran", "csr_array", "function"],
)
def test_required_items_with_any_input(choose, objective):
    assert choose(objective, 3, include=[2], exclude=[11]) == [2, 9, 10]


def test_weights_decide(choose):
    assert choose(FacilityLocation(SIMILARITY, [100, 100] + [1] * 10), 2) == [0, 1]


def test_the_whole_catalogue(choose):
    assert choose(FacilityLocation(SIMILARITY), 12) == list(range(12))


@pytest.mark.parametrize("background", [0, 1])
def test_no_item_repeats_on_a_flat_kernel(choose, background):
    kernel = np.full((20, 100), background, dtype=np.float32)
    kernel[:, :5] = np.random.default_rng(0).random((20, 5))
    assert len(set(choose(FacilityLocation(kernel), 80))) == 80
