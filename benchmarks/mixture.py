"""Synthetic features for the benchmarks."""

import numpy as np

FEATURES = 64
_CENTRES = np.random.default_rng(0).standard_normal((30, FEATURES), dtype=np.float32)


def draw(count, seed, alpha=None):
    """Return points from 30 clusters: in equal shares, or in shares from a Dirichlet(`alpha`)."""
    rng = np.random.default_rng([1, *np.atleast_1d(seed)])
    centres = rng.choice(_CENTRES, count, p=alpha and rng.dirichlet(np.full(30, alpha)))
    return centres + rng.standard_normal((count, FEATURES), dtype=np.float32)
