import subprocess
import sys
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flwr_fsm.errors import InputError
from flwr_fsm.valuation import shapley_values

seeds = st.integers(0, 2**16)
sizes_and_budgets = st.sampled_from([(1, None), (4, None), (7, None), (9, 80), (20, 600)])


def random_game(n, seed):
    """A smooth game with interactions of every order, on Boolean rows."""
    rng = np.random.default_rng(seed)
    inner, outer = rng.normal(size=(n, 5)), rng.normal(size=5)
    return lambda rows: (np.tanh((rows[:, :, None] * inner).sum(axis=1)) * outer).sum(axis=1)


def test_exact_values_are_the_mean_over_all_orders():
    game, expected = random_game(5, 0), np.zeros(5)
    for order in permutations(range(5)):
        rows = np.argsort(order) < np.arange(6)[:, None]
        expected[list(order)] += np.diff(game(rows)) / 120
    found = shapley_values(game, 5, batched=True)
    assert found.values == pytest.approx(expected)
    assert not found.stderr.any()


def test_security_council():
    def passes(members):
        return float(members >= set(range(5)) and len(members) >= 9)

    values = shapley_values(passes, 15, budget=2**15).values
    assert values == pytest.approx([421 / 2145] * 5 + [4 / 2145] * 10)


def test_sampled_airport_game_is_within_its_standard_errors():
    n, scores = 40, []
    costs = np.arange(1.0, n + 1)
    expected = np.cumsum(1 / np.arange(n, 0, -1))
    for seed in range(10):
        found = shapley_values(lambda rows: (rows * costs).max(axis=1), n, batched=True, seed=seed)
        scores.extend(((found.values - expected) / found.stderr)[10:])
        assert np.abs(found.values - expected).max() < 0.5
    assert 0.7 < np.std(scores) < 1.4
    assert abs(np.mean(scores)) < 0.25


def test_sampling_is_exact_for_pairwise_games():
    pairs = np.triu(np.random.default_rng(0).normal(size=(30, 30)), 1)
    found = shapley_values(lambda s: (s @ pairs * s).sum(axis=1), 30, budget=300, batched=True)
    assert found.values == pytest.approx((pairs + pairs.T).sum(axis=1) / 2)


def test_control_variates_solve_the_game_of_means():
    n = 50
    own = np.random.default_rng(0).normal(size=n)
    harmonic = (1 / np.arange(2, n + 1)).sum()
    expected = own / n + (own - own.mean()) * harmonic / (n - 1)

    def mean(rows):
        return rows @ own / np.maximum(rows.sum(axis=1), 1)

    found = shapley_values(mean, n, budget=2000, batched=True)
    assert np.linalg.norm(found.values - expected) < 0.02 * np.linalg.norm(expected)


@given(sizes_and_budgets, seeds)
def test_efficiency(size_and_budget, seed):
    n, budget = size_and_budget
    game = random_game(n, seed)
    found = shapley_values(lambda rows: game(rows) + 3, n, budget=budget, batched=True, seed=seed)
    assert found.values.sum() == pytest.approx(game(np.ones((1, n)))[0], abs=1e-8)


@given(sizes_and_budgets, seeds)
def test_a_player_who_changes_nothing_is_worth_exactly_zero(size_and_budget, seed):
    n, budget = size_and_budget
    game = random_game(n - 1, seed)
    found = shapley_values(lambda rows: game(rows[:, 1:]), n, budget=budget, batched=True)
    assert found.values[0] == 0 == found.stderr[0]


@given(st.integers(2, 8), seeds)
def test_symmetry(n, seed):
    game = random_game(n - 1, seed)

    def with_twins(rows):
        return game(np.column_stack([rows[:, :2].sum(axis=1), rows[:, 2:]]))

    values = shapley_values(with_twins, n, batched=True).values
    assert values[0] == pytest.approx(values[1])


@given(st.integers(1, 8), seeds)
def test_additivity(n, seed):
    first, second = random_game(n, seed), random_game(n, seed + 1)
    both = shapley_values(lambda rows: first(rows) + second(rows), n, batched=True)
    apart = sum(shapley_values(game, n, batched=True).values for game in (first, second))
    assert both.values == pytest.approx(apart)


@pytest.mark.parametrize(("n", "budget"), [(0, 1), (3, 8), (5, 24), (25, 200), (25, 1000)])
def test_no_coalition_is_asked_twice_or_beyond_the_budget(n, budget):
    asked = []

    def utility(members):
        asked.append(members)
        return sum(members) ** 0.5

    found = shapley_values(utility, n, budget=budget)
    assert len(asked) == len(set(asked)) == found.evaluations <= budget
    assert all(type(player) is int for members in asked for player in members)
    assert np.array_equal(found.values, shapley_values(utility, n, budget=budget).values)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"utility": len, "num_players": -1}, "num_players"),
        ({"utility": len, "num_players": 10**6}, "4096"),
        ({"utility": len, "num_players": 30, "budget": 10}, "budget must be 224"),
        ({"utility": lambda s: np.nan if s == {1} else 0, "num_players": 2}, r"\[1\] is nan"),
        ({"utility": lambda rows: 0.0, "num_players": 2, "batched": True}, "one number"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        shapley_values(**arguments)


def test_importing_needs_only_numpy():
    code = (
        "import sys; from flwr_fsm.valuation import shapley_values;"
        "print({'flwr', 'scipy', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
