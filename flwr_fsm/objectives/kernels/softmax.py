"""The loop that scores many coalitions' logits by their cross-entropy."""

from typing import Any

import numpy as np

from flwr_fsm.arrays import Floats, Mask
from flwr_fsm.objectives.kernels.compiled import kernel

_ROWS_PER_RESTART = 512
_MAX_POWER = np.float32(100)
_STEEP = np.float32(2.0**99)
_TAYLOR = tuple(np.cumprod([1, *(np.log(2) / np.arange(1, 7))]).astype(np.float32))
"""The series of 2ˣ, good to single precision for |x| ≤ ½."""


@kernel
def score(
    start: Floats, moves: Floats, members: Mask, shares: Floats, scales: Floats, losses: Floats
) -> None:
    """Write each coalition's loss to `losses`, or −1 if a logit is too large for `_exp2`."""
    total = np.empty(start.shape[1], np.float32)
    running = np.zeros(start.size, np.float32)
    inside = np.zeros(len(moves), np.bool_)
    classes, records = start.shape
    for row in range(len(members)):
        wanted, changes, size = members[row], 0, 0
        for client in range(len(moves)):
            changes += wanted[client] != inside[client]
            size += wanted[client]
        if size <= changes or row % _ROWS_PER_RESTART == 0:  # Restarts shed rounding errors.
            running[:] = 0
            inside[:] = False
        for client in range(len(moves)):
            if wanted[client] != inside[client]:
                inside[client] = wanted[client]
                share = shares[client] if wanted[client] else -shares[client]
                move = moves[client].reshape(-1)
                for cell in range(len(running)):
                    running[cell] += share * move[cell]
        total[:], scale = 1, scales[row]
        for label in range(classes):
            base, moved = start[label], running[label * records : (label + 1) * records]
            for record in range(records):
                total[record] += _exp2(base[record] + scale * moved[record])
        losses[row] = _mean_log(total)


@kernel
def _mean_log(sums: Floats) -> float:
    """Return the mean logarithm, by way of products of eight, or −1 if a sum is `_STEEP`."""
    stride, logs, steep = len(sums) // 8, 0.0, 0
    for place in range(len(sums)):
        steep += sums[place] > _STEEP
    for place in range(stride):
        product = 1.0
        for part in range(8):
            product *= sums[place + part * stride]
        logs += np.log(product)
    for place in range(8 * stride, len(sums)):
        logs += np.log(sums[place])
    return -1.0 if steep else logs / len(sums)


@kernel
def _exp2(power: Any) -> Any:
    """Return 2ˣ, for x clipped to ±`_MAX_POWER`. The library's would not vectorise."""
    power = min(max(power, -_MAX_POWER), _MAX_POWER)
    whole = np.rint(power)
    rest, series = power - whole, _TAYLOR[6]
    for degree in range(5, -1, -1):
        series = series * rest + _TAYLOR[degree]
    return series * np.int32((np.int32(whole) + 127) << 23).view(np.float32)
