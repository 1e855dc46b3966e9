"""RobustFSM's most similar and most diverse sets of ballots (eq. 11 and 12)."""

import numpy as np

from flwr_fsm.arrays import Items
from flwr_fsm.objectives.compiled import kernel
from flwr_fsm.objectives.kernels import Array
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
    _grow(row_starts, named, item_starts, voters, places, columns, sign, shared, distance, chosen)
    return chosen


@kernel
def _grow(
    row_starts: Array,
    named: Array,
    item_starts: Array,
    voters: Array,
    places: Array,
    columns: Array,
    sign: int,
    shared: Array,
    distance: Array,
    chosen: Array,
) -> None:
    """Fill `chosen` after its first row. `shared` and `distance` are zeros, for scratch space.

    Item e's backers are `columns[places[e]]`, or listed in `voters` where `places[e]` is −1.
    """
    rows = len(distance)
    for place in range(1, len(chosen)):
        row = chosen[place - 1]
        distance[row] = 1 << 60
        for item in named[row_starts[row] : row_starts[row + 1]]:
            if places[item] < 0:
                for rival in voters[item_starts[item] : item_starts[item + 1]]:
                    shared[rival] += 1
            else:
                column = columns[places[item]]
                for rival in range(rows):
                    shared[rival] += column[rival]
        # |a − b| = |a| + |b| − 2 a·b, and the chosen row's own length is the same for every rival.
        least = 1 << 62
        for rival in range(rows):
            step = np.int64(row_starts[rival + 1] - row_starts[rival]) - 2 * shared[rival]
            distance[rival] += step if sign > 0 else -step
            least = distance[rival] if distance[rival] < least else least
            shared[rival] = 0
        row = 0
        while distance[row] != least:
            row += 1
        chosen[place] = row
