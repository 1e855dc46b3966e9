"""The cross-entropy of many coalitions whose logits are sums of their members'.

Coalitions arrive in chains, each one member away from the last, so a running sum replaces the
product of matrices. What is left is one exponential for each logit, in a loop that vectorises.
"""

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.objectives.kernels.softmax import score
from flwr_fsm.valuation.mixes import Losses, Mixes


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
            score(start, moves, members, shares, mixes.scales.astype(np.float32), found)
        for row in np.flatnonzero(found < 0).tolist():
            steep = start + np.tensordot(mixes.part(row, row + 1).dense()[0], moves, 1)
            found[row] = np.logaddexp2.reduce(steep, initial=0).mean() * np.log(2)
        return found

    return losses
