"""The cross-entropy of many coalitions whose logits are sums of their members'.

Coalitions arrive in chains, each one member away from the last, so a running sum replaces the
product of matrices. What is left is one exponential for each logit, in a loop that vectorises.
"""

from typing import Any

import numpy as np

from flwr_fsm.arrays import Floats, Items, Mask
from flwr_fsm.objectives.compiled import kernel
from flwr_fsm.valuation.evaluators import Losses, Mixes

_SUMS_PER_BATCH = 2**17
_MAX_POWER = np.float32(100)
_TAYLOR = tuple(np.cumprod([1, *(np.log(2) / np.arange(1, 7))]).astype(np.float32))
"""The series of 2ˣ, good to single precision for |x| ≤ ½."""


def cross_entropies(logits: Floats, labels: Items) -> Losses:
    """Return the mean loss of ``logits[0] + mix @ logits[1:]``, each classes × records."""
    # Measured from the true class, and in bits, a record's loss is log Σ 2^logits.
    bits = np.subtract(logits, logits[:, None, labels, np.arange(len(labels))], dtype=np.float32)
    bits *= np.float32(1 / np.log(2))
    start, moves = bits[0], bits[1:]

    def score(mixes: Mixes) -> Floats:
        sums = np.zeros((len(mixes.members), len(labels)), np.float32)
        members, shares = np.ascontiguousarray(mixes.members), mixes.shares.astype(np.float32)
        _sum_powers(start, moves, members, shares, mixes.scales.astype(np.float32), sums)
        losses: Floats = np.log(sums, out=sums).mean(axis=1, dtype=float)
        for row in np.flatnonzero(sums.max(axis=1) > 0.69 * _MAX_POWER).tolist():
            steep = start + np.tensordot(mixes.part(row, row + 1).dense()[0], moves, 1)
            losses[row] = np.logaddexp2.reduce(steep).mean() * np.log(2)
        return losses

    def losses(mixes: Mixes) -> Floats:
        if not np.isfinite(total):
            return np.full(len(mixes.members), np.nan)
        return mixes.map(score, max(16, _SUMS_PER_BATCH // len(labels)))

    total = bits.sum()
    return losses


@kernel
def _sum_powers(
    start: Floats, moves: Floats, members: Mask, shares: Floats, scales: Floats, sums: Floats
) -> None:
    """Add Σ 2^logits over the classes to `sums`, coalitions × records."""
    running = np.zeros(start.size, np.float32)
    inside = np.zeros(len(moves), np.bool_)
    classes, records = start.shape
    for row in range(len(members)):
        wanted, changes, size = members[row], 0, 0
        for client in range(len(moves)):
            changes += wanted[client] != inside[client]
            size += wanted[client]
        if size <= changes:
            running[:] = 0
            inside[:] = False
        for client in range(len(moves)):
            if wanted[client] != inside[client]:
                inside[client] = wanted[client]
                share = shares[client] if wanted[client] else -shares[client]
                move = moves[client].reshape(-1)
                for cell in range(len(running)):
                    running[cell] += share * move[cell]
        total, scale = sums[row], scales[row]
        for label in range(classes):
            base, moved = start[label], running[label * records : (label + 1) * records]
            for record in range(records):
                total[record] += _exp2(base[record] + scale * moved[record])


@kernel
def _exp2(power: Any) -> Any:
    """Return 2ˣ, for x clipped to ±`_MAX_POWER`. The library's would not vectorise."""
    power = min(max(power, -_MAX_POWER), _MAX_POWER)
    whole = np.rint(power)
    rest, series = power - whole, _TAYLOR[6]
    for degree in range(5, -1, -1):
        series = series * rest + _TAYLOR[degree]
    return series * np.int32((np.int32(whole) + 127) << 23).view(np.float32)
