"""The greedy loop of RobustFSM's coresets."""

import numpy as np

from flwr_fsm.arrays import Array
from flwr_fsm.objectives.kernels.compiled import kernel


@kernel
def grow(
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
