"""Ways to turn one round's ballots into one direction of ascent."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from flwr_fsm.arrays import Floats
from flwr_fsm.errors import InputError
from flwr_fsm.protocols.ballots import BallotMatrix

Aggregator: TypeAlias = Callable[[BallotMatrix, Floats, int], Floats]
"""From the ballots, their weights and the number of liars to allow for, each ballot's share.

Every aggregator here gives a convex combination of the ballots, so the direction stays feasible.
"""

MAX_PAIRWISE_BALLOTS = 10_000


def mean(ballots: BallotMatrix, weights: Floats, liars: int) -> Floats:
    """Take the weighted mean (FedCG, eq. 8)."""
    shares: Floats = weights / weights.sum()
    return shares


def geometric_median(ballots: BallotMatrix, weights: Floats, liars: int) -> Floats:
    """Take the point of least total distance to the ballots."""
    transposed = ballots.T
    return _weiszfeld(
        lambda shares: np.asarray(ballots @ (transposed @ shares)), ballots.sum(axis=1), weights
    )


def multi_krum(ballots: BallotMatrix, weights: Floats, liars: int) -> Floats:
    """Average the n − f ballots nearest to their n − f − 2 neighbours (Blanchard et al., 2017)."""
    kept = len(weights) - liars
    distances = np.sort(_squared_distances(_overlaps(ballots)), axis=1)
    scores = distances[:, 1 : max(kept - 1, 2)].sum(axis=1)
    shares = np.zeros(len(weights))
    best = np.argsort(scores, kind="stable")[:kept]
    shares[best] = weights[best] / weights[best].sum()
    return shares


def mixed_median(ballots: BallotMatrix, weights: Floats, liars: int) -> Floats:
    """Replace each ballot by the mean of its n − f nearest, then take the geometric median.

    This is nearest-neighbour mixing (Allouah et al., 2023).
    """
    overlaps = _overlaps(ballots)
    nearest = np.argsort(_squared_distances(overlaps), axis=1, kind="stable")
    nearest = nearest[:, : len(weights) - liars]
    mixing = np.zeros_like(overlaps)
    np.put_along_axis(mixing, nearest, weights[nearest], axis=1)
    mixing /= mixing.sum(axis=1, keepdims=True)
    products = mixing @ overlaps @ mixing.T
    shares: Floats = _weiszfeld(products.dot, products.diagonal(), weights) @ mixing
    return shares


AGGREGATORS: dict[str, Aggregator] = {
    "mean": mean,
    "median": geometric_median,
    "multi-krum": multi_krum,
    "nnm-median": mixed_median,
}


def _overlaps(ballots: BallotMatrix) -> Floats:
    if ballots.shape[0] > MAX_PAIRWISE_BALLOTS:
        raise InputError(
            f"this aggregator compares every pair of ballots, and takes at most "
            f"{MAX_PAIRWISE_BALLOTS:,} a round, not {ballots.shape[0]:,}: lower fraction_train"
        )
    return (ballots @ ballots.T).toarray()


def _squared_distances(overlaps: Floats) -> Floats:
    lengths = overlaps.diagonal()
    distances: Floats = lengths[:, None] + lengths - 2 * overlaps
    return distances


def _weiszfeld(products: Callable[[Floats], Floats], norms: Floats, weights: Floats) -> Floats:
    """Find the geometric median as shares of the points, from their inner products alone."""
    shares: Floats = weights / weights.sum()
    for _ in range(100):
        with_median = products(shares)
        squared = norms - 2 * with_median + shares @ with_median
        pull = weights / np.sqrt(np.maximum(squared, 1e-12))
        previous, shares = shares, pull / pull.sum()
        if np.abs(shares - previous).sum() < 1e-5:
            break
    return shares
