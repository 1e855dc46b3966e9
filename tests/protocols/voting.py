"""Runs a protocol without Flower, on voters that are plain functions."""

import numpy as np

from flwr_fsm import FacilityLocation
from flwr_fsm.clients.honest import honest_ballot


def honest(similarity):
    objective, rng = FacilityLocation(similarity), np.random.default_rng(0)
    return lambda request: honest_ballot(objective, request, rng)


def run(protocol, voters, weights=None):
    """Return the finished protocol. A voter that gives None is silent."""
    weights = np.ones(len(voters)) if weights is None else np.asarray(weights, float)
    while not protocol.done:
        step(protocol, voters, weights)
    assert protocol.round <= protocol.max_rounds
    return protocol


def step(protocol, voters, weights):
    request = protocol.request()
    ballots = {voter: voters[voter](request) for voter in protocol.invite(weights).tolist()}
    ballots = {voter: ballot for voter, ballot in ballots.items() if ballot is not None}
    assert all(map(request.accepts, ballots.values()))
    protocol.count(ballots, weights)


def clusters(sizes, items_each=12, seed=0):
    """Return a matrix for each site. A site's records are only like its own cluster's items."""
    rng = np.random.default_rng(seed)
    matrices = []
    for cluster, size in enumerate(sizes):
        for _ in range(size):
            matrix = 0.05 * rng.random((20, items_each * len(sizes)))
            matrix[:, cluster * items_each :][:, :items_each] += 0.7 + 0.2 * rng.random((20, 1))
            matrices.append(matrix)
    return matrices
