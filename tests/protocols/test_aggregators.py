"""Each aggregator against its definition, on dense vectors."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from flwr_fsm.protocols.aggregators import AGGREGATORS
from flwr_fsm.protocols.ballots import ballot_matrix

VOTERS, LIARS = 9, 3


@pytest.fixture(params=range(4))
def ballots(request):
    rng = np.random.default_rng(request.param)
    return ballot_matrix([rng.permutation(12)[: rng.integers(3, 7)] for _ in range(VOTERS)], 12)


def aggregate(name, ballots, weights):
    shares = AGGREGATORS[name](ballots, weights, LIARS)
    assert shares.min() >= 0
    assert shares.sum() == pytest.approx(1)
    return shares @ ballots.toarray()


def assert_is_median(point, points, weights):
    def cost(x):
        return weights @ np.linalg.norm(points - x, axis=1)

    assert cost(point) == pytest.approx(minimize(cost, points.mean(axis=0)).fun, rel=1e-3)


def test_mean_is_weighted(ballots):
    weights = np.arange(1.0, VOTERS + 1)
    expected = np.average(ballots.toarray(), axis=0, weights=weights)
    assert aggregate("mean", ballots, weights) == pytest.approx(expected)


def test_geometric_median_has_least_total_distance(ballots):
    weights = np.arange(1.0, VOTERS + 1)
    assert_is_median(aggregate("median", ballots, weights), ballots.toarray(), weights)


def test_multi_krum_averages_the_ballots_nearest_their_neighbours(ballots):
    dense = ballots.toarray()
    scores = [
        sum(sorted(((np.delete(dense, i, 0) - row) ** 2).sum(axis=1))[: VOTERS - LIARS - 2])
        for i, row in enumerate(dense)
    ]
    kept = sorted(range(VOTERS), key=scores.__getitem__)[: VOTERS - LIARS]
    assert aggregate("multi-krum", ballots, np.ones(VOTERS)) == pytest.approx(dense[kept].mean(0))


def test_mixing_comes_before_the_median(ballots):
    dense, weights = ballots.toarray(), np.ones(VOTERS)
    nearest = cdist(dense, dense, "sqeuclidean").argsort(kind="stable")[:, : VOTERS - LIARS]
    assert_is_median(aggregate("nnm-median", ballots, weights), dense[nearest].mean(1), weights)
