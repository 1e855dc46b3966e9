"""Synthetic features for the benchmarks."""

import numpy as np

FEATURES = 64
_CENTRES = np.random.default_rng(0).standard_normal((30, FEATURES), dtype=np.float32)


def draw(count, seed):
    """Return points from a mixture of 30 clusters."""
    rng = np.random.default_rng([1, seed])
    return rng.choice(_CENTRES, count) + rng.standard_normal((count, FEATURES), dtype=np.float32)
