"""The cross-entropy of many coalitions whose logits are sums of their members'.

Coalitions arrive in chains, each one member away from the last, so a running sum replaces the
product of matrices. What is left is one exponential for each logit, in a loop that vectorises.
"""

from typing import Any

import numpy as np

from flwr_fsm.arrays import Floats, Items, Mask
from flwr_fsm.objectives.compiled import kernel
from flwr_fsm.valuation.evaluators import Losses, Mixes

_ROWS_PER_RESTART = 512
_MAX_POWER = np.float32(100)
_STEEP = np.float32(2.0**99)
_TAYLOR = tuple(np.cumprod([1, *(np.log(2) / np.arange(1, 7))]).astype(np.float32))
"""The series of 2ˣ, good to single precision for |x| ≤ ½."""


def cross_entropies(logits: Floats, labels: Items) -> Losses:
    """Return the mean loss of ``logits[0] + mix @ logits[1:]``, float32 classes × records."""
    # Measured from the true class, and in bits, a record's loss is log(1 + Σ 2^other logits).
    flat, records = logits.reshape(len(logits), -1), np.arange(len(labels))
    others = np.arange(logits.shape[1] - 1)[:, None]
    bits = flat.take((others + (others >= labels)) * len(labels) + records, axis=1)
    bits -= flat.take(labels * len(labels) + records, axis=1)[:, None]
    bits *= np.float32(1 / np.log(2))
    start, moves, finite = bits[0], bits[1:], np.isfinite(bits.sum())

    def losses(mixes: Mixes) -> Floats:
        found = np.full(len(mixes.members), np.nan)
        if finite:
            members, shares = np.ascontiguousarray(mixes.members), mixes.shares.astype(np.float32)
            _score(start, moves, members, shares, mixes.scales.astype(np.float32), found)
        for row in np.flatnonzero(found < 0).tolist():
            steep = start + np.tensordot(mixes.part(row, row + 1).dense()[0], moves, 1)
            found[row] = np.logaddexp2.reduce(steep, initial=0).mean() * np.log(2)
        return found

    return losses


@kernel
def _score(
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
