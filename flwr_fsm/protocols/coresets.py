"""RobustFSM's most similar and most diverse sets of ballots (eq. 11 and 12)."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from flwr_fsm.arrays import Items
from flwr_fsm.protocols.ballots import BallotMatrix


def coreset(ballots: BallotMatrix, size: int, *, similar: bool) -> Items:
    """Greedily pick `size` rows of least, or most, total pairwise Hamming distance.

    It starts from the row nearest to, or furthest from, all the others. Ties go to the earlier
    row, so shuffle the rows first. Memory is linear in the ballots.
    """
    lengths = np.diff(ballots.indptr)
    total_distance = len(lengths) * lengths - 2 * (ballots @ ballots.sum(axis=0))
    sign = 1 if similar else -1
    backers = ballots.tocsc()
    layout = (ballots.indptr, ballots.indices, backers.indptr, backers.indices)
    first = int(np.argmin(sign * total_distance))
    chosen: Items = _grow(*(part.astype(np.uint32) for part in layout), first, size, sign)
    return chosen


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _grow(
    row_starts: NDArray[np.uint32],
    named: NDArray[np.uint32],
    item_starts: NDArray[np.uint32],
    backers: NDArray[np.uint32],
    row: int,
    size: int,
    sign: int,
) -> Items:
    # |a − b| = |a| + |b| − 2 a·b, and the chosen row's own length is the same for every rival.
    rows = len(row_starts) - 1
    lengths = np.empty(rows, np.int64)
    for rival in range(rows):
        lengths[rival] = sign * np.int64(row_starts[rival + 1] - row_starts[rival])
    distance = np.zeros(rows, np.int64)
    chosen = np.empty(size, np.int64)
    for place in range(size):
        chosen[place] = row
        distance[row] = 1 << 60
        for item in named[row_starts[row] : row_starts[row + 1]]:
            for rival in backers[item_starts[item] : item_starts[item + 1]]:
                distance[rival] -= 2 * sign
        least = 1 << 62
        for rival in range(rows):
            distance[rival] += lengths[rival]
            least = min(least, distance[rival])
        row = 0
        while distance[row] != least:
            row += 1
    return chosen
