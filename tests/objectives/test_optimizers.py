import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from flwr_fsm.constraints import Budget, FeasibleSets, Matroid, Quotas
from flwr_fsm.errors import InputError
from flwr_fsm.objectives import (
    Coverage,
    FacilityLocation,
    FeatureBased,
    ItemScores,
    Objective,
    SetFunction,
    WeightedSum,
    greedy,
    local_search,
)

CONSTRAINTS = {
    "rank": (None, 1 - 1 / math.e),
    "quotas": (Quotas(np.arange(12) % 3, [1, 2, 1]), 0.5),
    "matroid": (Matroid(lambda s: sum(e < 6 for e in s) <= 1), 0.5),
    "budget": (Budget(np.linspace(1, 4, 12), 7), (1 - 1 / math.e) / 2),
}


@pytest.mark.parametrize("name", CONSTRAINTS)
@pytest.mark.parametrize("seed", range(5))
def test_against_exhaustive_search(name, seed):
    constraint, guarantee = CONSTRAINTS[name]
    objective = FacilityLocation(np.random.default_rng(seed).random((30, 12)) ** 4)
    feasible = FeasibleSets(12, 4, constraint, exclude=[5])
    subsets = (s for size in range(5) for s in itertools.combinations(range(12), size))
    optimum = max(objective.value(s) for s in subsets if feasible.allows(s))
    first, searched = (run(objective, 4, constraint, exclude=[5]) for run in (greedy, local_search))
    assert feasible.allows(first.selection) and feasible.allows(searched.selection)
    assert guarantee * optimum <= first.value <= searched.value
    assert searched.value >= 0.97 * optimum
    assert searched.gains.sum() == pytest.approx(objective.value(searched.selection))


def test_a_swap_escapes_the_trap_of_greedy():
    covers = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1], [0, 1, 1, 1, 1, 0]]).T
    assert greedy(Coverage(covers), 2).value == 5
    assert local_search(Coverage(covers), 2, restarts=0).value == 6
    assert local_search(Coverage(covers), 2, include=[2]).selection[0] == 2


def test_a_budget_is_not_spent_on_the_wrong_one_of_cheap_or_large():
    assert greedy(ItemScores([2, 100]), 2, Budget([1, 100], 100)).selection.tolist() == [1]
    assert greedy(ItemScores([3, 3, 4]), 3, Budget([1, 1, 2], 2)).value == 6


def test_a_budget_and_a_rank_are_spent_together():
    # By gain, item 0 takes all the money. By gain per cost, items 1 and 2 take both places.
    scores, budget = ItemScores([10, 1, 1, 8, 8]), Budget([10, 0.1, 0.1, 5, 5], 10)
    assert sorted(greedy(scores, 2, budget).selection) == [3, 4]


@pytest.mark.parametrize("seed", range(5))
def test_laziness_changes_nothing_under_a_budget(seed):
    rng = np.random.default_rng(seed)
    words, budget = FeatureBased(rng.random((80, 9)) ** 4), Budget(rng.lognormal(size=80), 8)
    lazy, eager = (greedy(words, 10, budget, lazy=lazy).selection for lazy in (True, False))
    assert lazy.tolist() == eager.tolist()


@pytest.mark.parametrize("seed", range(5))
def test_laziness_saves_calls_and_changes_nothing(seed):
    covers, calls = Coverage(np.random.default_rng(seed).random((60, 150)) < 0.08), []
    function = SetFunction(lambda s: calls.append(s) or covers.value(s), 150)
    lazy = greedy(function, 25, seed=seed).selection.tolist()
    lazy_calls = len(calls)
    assert lazy == greedy(function, 25, seed=seed, lazy=False).selection.tolist()
    assert lazy == greedy(covers, 25, seed=seed).selection.tolist()
    assert lazy_calls < (len(calls) - lazy_calls) / 2


@pytest.mark.parametrize("background", [0, 1])
@pytest.mark.parametrize("rank", [800, 1000])
def test_no_item_repeats_on_a_flat_kernel(background, rank):
    kernel = np.full((1000, 1000), background, dtype=np.float32)
    kernel[:20, :20] = np.random.default_rng(0).random((20, 20))
    selection = greedy(FacilityLocation(kernel), rank).selection
    assert len(selection) == len(set(selection.tolist())) == rank


def test_local_search_of_everything_or_nothing():
    scores = ItemScores([1, 3, 2])
    assert local_search(scores, 3).selection.tolist() == [1, 2, 0]
    assert local_search(scores, 1, include=[0]).selection.tolist() == [0]
    assert local_search(scores, 2, Matroid(lambda s: not s)).selection.tolist() == []


def test_ties_fall_by_the_seed():
    flat = ItemScores(np.zeros(50))
    picks = [tuple(greedy(flat, 3, seed=seed).selection) for seed in (0, 0, 1, 2)]
    assert picks[0] == picks[1] and len(set(picks)) == 3


def test_a_subclass_needs_only_value():
    class Distinct(Objective):
        num_items = 9

        def value(self, selection):
            return len({item % 3 for item in selection})

    solution = greedy(Distinct(), 3, include=[4])
    assert solution.selection[0] == 4 and solution.gains.tolist() == [1, 1, 1]


def test_values_that_are_not_numbers_are_refused():
    class Broken(Objective):
        num_items = 3

        def value(self, selection):
            return math.nan

    for objective in (Broken(), SetFunction(lambda s: None, 3), SetFunction(lambda s: math.inf, 3)):
        with pytest.raises(InputError, match="finite"):
            greedy(objective, 2)


@given(st.integers(0, 10**6), st.booleans())
def test_the_compiled_greedy_breaks_ties_as_the_general_one(seed, thin):
    rng = np.random.default_rng(seed)
    matrix = rng.integers(3, size=(9, 14)) * rng.choice([1, 1e-9, 1e9])
    objective = FacilityLocation(csr_array(matrix) if thin else matrix, rng.integers(3, size=9))
    limits = {"rank": 11, "include": [5], "exclude": [0, 7], "seed": seed}
    general = greedy(WeightedSum([objective]), **limits)
    assert greedy(objective, **limits).selection.tolist() == general.selection.tolist()
