"""RobustFSM's most similar and most diverse sets of ballots (eq. 11 and 12)."""

import numpy as np

from flwr_fsm.arrays import Items
from flwr_fsm.objectives.kernels.coresets import grow
from flwr_fsm.protocols.ballots import BallotMatrix

_POPULAR = 1 / 8
"""An item on more than this share of ballots is quicker to count as a dense column."""


def coreset(ballots: BallotMatrix, size: int, *, similar: bool) -> Items:
    """Greedily pick `size` rows of least, or most, total pairwise Hamming distance.

    It starts from the row nearest to, or furthest from, all the others. Ties go to the earlier
    row, so shuffle the rows first. Memory is linear in the ballots.
    """
    lengths, backers = np.diff(ballots.indptr), ballots.tocsc()
    rows, counts = len(lengths), np.diff(backers.indptr).astype(np.float64)
    total_distance = rows * lengths.astype(np.float64) - 2 * (ballots @ counts)
    sign = 1 if similar else -1
    popular = counts > _POPULAR * rows
    columns = np.zeros((np.count_nonzero(popular), rows), np.uint8)
    for column, item in zip(columns, popular.nonzero()[0].tolist(), strict=True):
        column[backers.indices[backers.indptr[item] : backers.indptr[item + 1]]] = 1
    places = np.where(popular, popular.cumsum() - 1, -1)
    layout = (ballots.indptr, ballots.indices, backers.indptr, backers.indices)
    row_starts, named, item_starts, voters = (part.astype(np.uint32) for part in layout)
    chosen = np.full(size, np.argmin(sign * total_distance), np.int64)
    shared, distance = np.zeros(rows, np.int32), np.zeros(rows, np.int64)
    grow(row_starts, named, item_starts, voters, places, columns, sign, shared, distance, chosen)
    return chosen
