"""The best guess at true counts, from counts with privacy noise."""

import math

import numpy as np

from flwr_fsm.arrays import Floats
from flwr_fsm.protocols.census.neighbourhoods import Neighbourhoods

_MAX_STEPS, _BROAD = 64, 4
"""Steps over neighbours: the most for a prior, and those that leave only a broad shape."""
_PASSES = 8
_SWAY = 2
"""The most by which the other sites, who may lie, multiply or divide a site's prior."""


def noise_variance(epsilon: float) -> float:
    """Return the variance of discrete Laplace noise of scale 1 / ε."""
    return 2 * math.exp(-epsilon) / math.expm1(-epsilon) ** 2


def denoise(counts: Floats, variance: float, around: Neighbourhoods) -> Floats:
    """Return each count's posterior mean, given the noise's `variance` and its neighbours' counts.

    The louder the noise, the wider the neighbourhood that sets the prior.
    """
    counts = around.merged(counts)
    if not variance:
        return counts.clip(0)
    total = max(counts.sum(), 1)
    steps = 1 + math.ceil(min(variance * (len(counts) / total) ** 2, _MAX_STEPS))
    prior = _nearest_counts(around.smoothed(counts, steps), total)
    return _posterior(counts, prior, variance, around)


def denoise_each(
    censuses: Floats, weights: Floats, variance: float, around: Neighbourhoods
) -> list[Floats]:
    """Denoise each site's census apart, so that none can take counts away from the others'.

    One site's counts are too faint to tell an item from its neighbours. So each pass takes that
    detail from all the sites together, and only the broad shape from the site itself.
    """
    guesses = [denoise(counts, variance, around) for counts in censuses]
    for _ in range(_PASSES if variance else 0):
        pooled = weights @ np.array([guess / (guess.sum() or 1) for guess in guesses])
        detail = (pooled / (around.smoothed(pooled, _BROAD) + 1e-300)).clip(1 / _SWAY, _SWAY)
        guesses = [
            _posterior(
                around.merged(counts), detail * around.smoothed(guess, _BROAD), variance, around
            )
            for counts, guess in zip(censuses, guesses, strict=True)
        ]
    return guesses


def _posterior(counts: Floats, prior: Floats, variance: float, around: Neighbourhoods) -> Floats:
    """Return the mean under normal noise, and a gamma prior of shape 2 with the mean `prior`.

    That is the simplest prior under which an item in a busy place is seldom empty.
    """
    from scipy.special import erfcx

    copies = around.merged(np.ones(len(counts)))
    spread = np.sqrt(variance * np.maximum(copies, 1))
    peak = np.maximum(counts / spread - 2 * spread / np.maximum(prior, 1e-3 * spread), -2000)
    mean = peak + math.sqrt(2 / math.pi) / erfcx(-peak / math.sqrt(2))
    return _nearest_counts(spread * (peak + 1 / mean) * (copies > 0), max(counts.sum(), 1))


def _nearest_counts(values: Floats, total: float) -> Floats:
    """Return the nearest vector that is nowhere negative, and adds up to at most `total`."""
    cut = ((np.sort(values)[::-1].cumsum() - total) / np.arange(1, len(values) + 1)).max()
    return np.maximum(values - max(cut, 0), 0)
