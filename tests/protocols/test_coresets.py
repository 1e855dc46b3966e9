import itertools
import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from flwr_fsm.protocols.ballots import ballot_matrix
from flwr_fsm.protocols.coresets import coreset


def draw(count, num_items, seed):
    """Return ballots of 0 to 6 items, some popular and some rare, and their Hamming distances."""
    rng, chances = np.random.default_rng(seed), 1 / np.arange(1, num_items + 1)
    ballots = [
        rng.choice(num_items, rng.integers(7), replace=False, p=chances / chances.sum())
        for _ in range(count)
    ]
    matrix = ballot_matrix(ballots, num_items)
    return matrix, cdist(matrix.toarray(), matrix.toarray(), "cityblock")


def spread(distances, rows):
    return distances[np.ix_(rows, rows)].sum()


@pytest.mark.parametrize("similar", [True, False])
@pytest.mark.parametrize(("count", "size"), [(1, 1), (7, 7), (90, 60)])
def test_each_step_takes_the_nearest_or_furthest_ballot(count, size, similar):
    matrix, distances = draw(count, 40, seed=count)
    costs = distances if similar else -distances
    expected = [costs.sum(axis=1).argmin()]
    while len(expected) < size:
        rest = (row for row in range(count) if row not in expected)
        expected.append(min(rest, key=lambda row: costs[row, expected].sum()))
    assert coreset(matrix, size, similar=similar).tolist() == expected


@pytest.mark.parametrize("seed", range(10))
def test_against_exhaustive_search(seed):
    matrix, distances = draw(9, 15, seed)
    spreads = [spread(distances, rows) for rows in itertools.combinations(range(9), 6)]
    assert spread(distances, coreset(matrix, 6, similar=True)) <= 1.1 * min(spreads)
    assert spread(distances, coreset(matrix, 6, similar=False)) >= 0.9 * max(spreads)


def test_a_bloc_is_all_in_one_coreset_and_mostly_out_of_the_other():
    matrix = ballot_matrix(
        [np.array([row, row + 9]) for row in range(5)] + [np.array([7, 8])] * 4, 20
    )
    assert sorted(coreset(matrix, 4, similar=True)) == [5, 6, 7, 8]
    assert np.count_nonzero(coreset(matrix, 6, similar=False) >= 5) == 1


def test_memory_is_linear_in_the_ballots():
    matrix = ballot_matrix([np.array([0, 1 + row % 99]) for row in range(10_000)], 100)
    coreset(matrix, 2, similar=True)  # loads the compiled code
    tracemalloc.start()
    coreset(matrix, 6667, similar=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * 10_000
