"""The best few of many scores, with ties broken fairly."""

import numpy as np

from flwr_fsm.arrays import Floats, Items


def top(scores: Floats, k: int, rng: np.random.Generator | None = None) -> Items:
    """Return the positions of the `k` highest scores, best first, in linear time.

    Entries of -inf or NaN are never returned, so there may be fewer than `k`. Ties fall by `rng`,
    or without one in a fixed order that favours no position.

    Examples
    --------
    >>> top(np.array([0.2, -np.inf, 0.9, 0.5]), 4).tolist()
    [2, 3, 0]
    """
    losses = np.negative(scores, dtype=np.float64)  # NumPy sorts NaN last
    k = min(k, len(losses))
    if k <= 0:
        return np.empty(0, dtype=np.int64)
    cutoff = np.partition(losses, k - 1)[k - 1]
    chosen = (losses <= cutoff if cutoff < np.inf else losses < np.inf).nonzero()[0]
    losses = losses[chosen]
    if len(chosen) > k or len(set(losses.tolist())) < len(chosen):
        rng = rng or np.random.default_rng(0)
        places = np.arange(len(chosen))
        if len(chosen) > k:
            ahead, tied = places[losses < cutoff], places[losses == cutoff]
            places = np.concatenate([ahead, rng.choice(tied, k - len(ahead), replace=False)])
        rng.shuffle(places)
        chosen, losses = chosen[places], losses[places]
    return chosen[losses.argsort(kind="stable")]
