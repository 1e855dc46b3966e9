import itertools
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flwr_fsm.constraints import Budget, Constraint, FeasibleSets, Matroid, Quotas, top
from flwr_fsm.errors import InputError

EDGES = [*itertools.combinations(range(4), 2), (3, 4), (0, 1)]
COSTS = np.array([1, 2, 3, 1, 2, 3, 4, 5])


def is_forest(items):
    incidence = np.zeros((len(items) + 1, 5))
    for row, item in enumerate(items):
        incidence[row, EDGES[item]] = 1, -1
    return np.linalg.matrix_rank(incidence) == len(items)


class OneOdd(Constraint):
    def addable(self, selection, candidates):
        return (candidates % 2 == 0) | (not (selection % 2).any())


RULES = {
    "rank": (None, lambda s: True),
    "quotas": (
        Quotas(list("aaabbbcc"), {"a": 1, "c": 0}),
        lambda s: sum(e < 3 for e in s) <= 1 and max(s) < 6,
    ),
    "budget": (Budget(COSTS, 7), lambda s: COSTS[list(s)].sum() <= 7),
    "matroid": (Matroid(is_forest), is_forest),
    "subclass": (OneOdd(), lambda s: sum(e % 2 for e in s) <= 1),
}


@pytest.mark.parametrize("name", RULES)
def test_allows_and_addable_match_the_definition(name):
    constraint, rule = RULES[name]
    feasible = FeasibleSets(8, 4, constraint, include=[1], exclude=[4])

    def legal(s):
        return len({*s, 1}) <= 4 and 4 not in s and bool(rule({*s, 1}))

    for s in (s for size in range(6) for s in itertools.combinations(range(8), size)):
        assert feasible.allows(np.array(s, dtype=np.int64)) == legal(s)
        if legal(s):
            expected = [e not in {*s, 1} and legal([*s, e]) for e in range(8)]
            assert feasible.addable(s).tolist() == expected


@pytest.mark.parametrize("name", RULES)
@given(scores=st.lists(st.integers(0, 3), min_size=8, max_size=8), seed=st.integers(0, 99))
def test_best_is_greedy_feasible_and_full(name, scores, seed):
    feasible = FeasibleSets(8, 4, RULES[name][0], include=[1], exclude=[4])
    best = feasible.best(np.array(scores), np.random.default_rng(seed))
    assert best[0] == 1 and feasible.allows(best) and not feasible.addable(best).any()
    orders = [np.array(scores)] + [scores / np.maximum(COSTS, (7 - 2) / 3)] * (name == "budget")
    assert any(
        all(worth[best[k]] == worth[feasible.addable(best[:k])].max() for k in range(1, len(best)))
        for worth in orders
    )


def test_a_budget_with_money_to_spare_does_not_favour_cheap_items():
    feasible = FeasibleSets(4, 2, Budget([0.01, 0.01, 5, 4], 100))
    assert feasible.best(np.array([1.0, 1, 3, 2])).tolist() == [2, 3]
    assert feasible.prices([2]).tolist() == [95] * 4


def test_a_tight_budget_goes_to_the_higher_total():
    feasible = FeasibleSets(3, 3, Budget([1, 1, 2], 2))
    assert sorted(feasible.best(np.array([3.0, 3, 4]))) == [0, 1]
    assert feasible.best(np.array([3.0, 0, 4])).tolist() == [2]


def test_best_looks_past_a_long_run_of_full_groups():
    feasible = FeasibleSets(5000, 2, Quotas(np.arange(5000) > 0, 1))
    assert feasible.best(np.arange(5000.0)).tolist() == [4999, 0]


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("ballot", [[0, 0], [-1], [8], [2**63 - 1], list(range(10_000))])
def test_malformed_ballots_are_not_allowed(name, ballot):
    assert not FeasibleSets(8, 4, RULES[name][0]).allows(np.array(ballot))


def test_a_budget_forgives_rounding():
    feasible = FeasibleSets(3, 3, Budget([0.1, 0.2, 0.3], 0.3))
    assert feasible.allows([0, 1]) and not feasible.allows([0, 2])


def test_quotas_take_labels_and_limits_in_any_form():
    forms = [
        Quotas(pd.Series(["b", "a", "b"]), pd.Series({"a": 2, "b": 1})),
        Quotas(np.array([1, 0, 1]), np.array([2, 1])),
        Quotas([1, 0, 1], {0: 2.0, 1: 1}),
    ]
    forms.append(Quotas(forms[0].groups, forms[0].limits))
    assert all(quotas.limits[quotas.groups].tolist() == [1, 2, 1] for quotas in forms)


@given(st.lists(st.sampled_from([-np.inf, np.nan, 0, 1, 2.5, np.inf])), st.integers(0, 12))
def test_top_matches_a_sort(scores, k):
    chosen = top(np.array(scores), k, np.random.default_rng(0)).tolist()
    assert len(set(chosen)) == len(chosen)
    assert [scores[e] for e in chosen] == sorted((s for s in scores if s > -np.inf), reverse=True)[
        :k
    ]


@pytest.mark.parametrize("k", [1, 3, 4])
def test_top_breaks_ties_evenly(k):
    rng, scores = np.random.default_rng(0), np.array([1.0, 1, 0, 1, 1])
    firsts = Counter(top(scores, k, rng)[0] for _ in range(2000))
    assert set(firsts) == {0, 1, 3, 4} and min(firsts.values()) > 430


def test_without_a_generator_ties_fall_in_a_fixed_order():
    feasible = FeasibleSets(100, 5)
    first, second = (feasible.best(np.zeros(100)).tolist() for _ in range(2))
    assert first == second and sorted(first) != [0, 1, 2, 3, 4] and len(set(first)) == 5


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: FeasibleSets(5, 6), "rank 6 is above the catalogue's 5"),
        (lambda: FeasibleSets(5, 0), "rank must be a whole number"),
        (lambda: FeasibleSets(5, 2.5), "rank must be a whole number"),
        (lambda: FeasibleSets(10**12, 2), "the limit is"),
        (lambda: FeasibleSets(5, 5, exclude=[0]), "that exclude leaves"),
        (lambda: FeasibleSets(5, 1, include=[0, 1]), "include has 2"),
        (lambda: FeasibleSets(5, 2, include=[5]), "include: item 5 is outside"),
        (lambda: FeasibleSets(5, 2, include=3), "include must be a list"),
        (lambda: FeasibleSets(5, 2, exclude=["a"]), "exclude must be a list"),
        (lambda: FeasibleSets(5, 2, include=[1], exclude=[1]), "in both"),
        (lambda: FeasibleSets(5, 2, Quotas("ab", 1)), "describes 2 items"),
        (lambda: FeasibleSets(2, 2, Quotas("aa", 1), include=[0, 1]), "break the constraint"),
        (lambda: FeasibleSets(2, 2, len), "must be Quotas"),
        (lambda: Quotas("ab", {"c": 1}), "no item is in the group 'c'"),
        (lambda: Quotas("ab", [1, 1]), "give a mapping"),
        (lambda: Quotas("ab", -1), "0 or more"),
        (lambda: Quotas("ab", 1.5), "whole number"),
        (lambda: Quotas(["a", np.nan], 1), "item 1 needs one label"),
        (lambda: Quotas(pd.Series(["a", None], dtype="string"), 1), "item 1 needs one label"),
        (lambda: Quotas([["a", "b"]], 1), "item 0 needs one label"),
        (lambda: Budget([1, 0], 1), "item 1 is free"),
        (lambda: Budget([1, np.nan], 1), "entry 1 is nan"),
        (lambda: Budget([3, 2], 1), "buys nothing: the least cost is 2"),
        (lambda: Quotas("ab", 0), "nothing can be selected"),
        (lambda: Quotas({0: "a", 1: "a"}, 1), "not be a dict"),
        (lambda: Budget([1], -1), "budget must be"),
    ],
)
def test_bad_settings_get_a_clear_error(build, words):
    with pytest.raises(InputError, match=words):
        build()
