"""Finds clients that train on the same data.

Two such clients' updates differ by the noise of training, which is drawn afresh in each round.
A difference that comes from their data lasts. So the product of their differences in two rounds
measures how far apart their data is, however noisy the training.
"""

from itertools import pairwise

import numpy as np
from scipy.sparse.csgraph import connected_components

from flwr_fsm.arrays import Floats
from flwr_fsm.valuation.horizontal.history import History
from flwr_fsm.valuation.horizontal.novelty import likeness

MAX_LASTING = 0.1
MAX_DISTANCE = 0.01
"""What lasts of two duplicates' difference is below the first part of that difference, plus the
second part of their distance from a typical client."""

_ROUNDS_COMPARED = 4


def find_duplicates(history: History) -> list[tuple[int, ...]]:
    """Return the groups of near-duplicates, from the rounds in which every client was asked."""
    rounds = [each for each in history.rounds if len(each.clients) > 2 and not each.absent]
    rounds = rounds[:: max(1, len(rounds) // _ROUNDS_COMPARED)][:_ROUNDS_COMPARED]
    clients = np.array(history.clients, dtype=object)
    lasting, momentary, counts = np.zeros((3, len(clients), len(clients)))
    # A lone round leaves the noise in, and so shows only close copies.
    for pair in pairwise(rounds * 2 if len(rounds) == 1 else rounds):
        both = sorted({*pair[0].clients} & {*pair[1].clients})
        first, second = (history.among(round_, both).updates for round_ in pair)
        places = np.searchsorted(clients, np.array(both, dtype=object))
        moving = first.any(axis=1) & second.any(axis=1)
        cells, counted = np.ix_(places, places), np.outer(moving, moving)
        lasting[cells] += _distances(likeness(history, first, second)) * counted
        momentary[cells] += _distances(likeness(history, second, second)) * counted
        counts[cells] += counted
    np.fill_diagonal(counts, 0)
    lasting, momentary = np.abs([lasting, momentary]) / np.maximum(counts, 1)
    close = lasting < MAX_LASTING * momentary + MAX_DISTANCE * _typical(lasting, counts)
    close &= (momentary < _typical(momentary, counts)) & (counts > 0)
    count, labels = connected_components(close, directed=False)
    groups = (tuple(clients[labels == label]) for label in range(count))
    return [group for group in groups if len(group) > 1]


def _distances(cosines: Floats) -> Floats:
    return np.asarray(np.add.outer(cosines.diagonal(), cosines.diagonal()) - cosines - cosines.T)


def _typical(distances: Floats, counts: Floats) -> Floats:
    """Return, for each pair, the smaller of the two's median distances from other clients."""
    ranked = np.sort(np.where(counts, distances, np.inf))
    medians = ranked[np.arange(len(counts)), np.count_nonzero(counts, axis=1) // 2]
    return np.asarray(np.minimum.outer(medians, medians))
