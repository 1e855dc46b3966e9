"""The rule against liars. docs/census.md states its bound, and proves it."""

import numpy as np

from flwr_fsm.arrays import Floats, Mask

ROUNDING = 0.005
"""A share is written to two digits, so 0.33 tolerates one site in three."""


def suspects(weights: Floats, tolerate: float) -> tuple[Mask, float]:
    """Return which sites are light enough to be liars, and the most that liars can weigh."""
    limit = min(tolerate + ROUNDING, 0.5 - 1e-9) * weights.sum() * (1 + 1e-12)
    light = (weights <= limit) & (weights > 0)
    rising = np.sort(weights[light])
    most = np.searchsorted(rising.cumsum(), limit, side="right")
    return light, float(min(limit, rising[::-1][:most].sum()))


def discount(
    sure: Floats, doubtful: Floats, expected: Floats, share: float, trust: float
) -> Floats:
    """Return the weights to optimize, for a census `sure + doubtful` that adds up to 1.

    A compromise between the census and the `expected` one leans to the first by `trust`. The
    `share` of doubtful mass that stands highest above it is cut off, and dealt out by it.
    """
    claimed = sure + doubtful
    compromise = expected ** (1 - trust) * claimed**trust
    compromise /= compromise.sum()
    kept = np.minimum(doubtful, _level(doubtful, compromise, share) * compromise)
    weights: Floats = sure + kept + (doubtful - kept).sum() * compromise
    return weights


def _level(masses: Floats, heights: Floats, excess: float) -> float:
    """Return the λ at which `excess` of the masses stands above λ × heights."""
    held = np.flatnonzero(heights)
    order = held[np.argsort(-masses[held] / heights[held])]
    return max(float(((masses[order].cumsum() - excess) / heights[order].cumsum()).max()), 0.0)
