"""The loop that compares histograms."""

import numpy as np
from numpy.typing import NDArray

from flwr_fsm.objectives.kernels.compiled import kernel


@kernel
def overlap(left: NDArray[np.float32], right: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return 1 − half the L1 distance between each pair of rows, which must each sum to 1."""
    columns = np.ascontiguousarray(right.T)
    shared = np.zeros((len(left), len(right)), np.float32)
    for row in range(len(left)):
        for colour in range(len(columns)):
            mass = left[row, colour]
            for column in range(len(right)):
                shared[row, column] += min(mass, columns[colour, column])
    return shared
