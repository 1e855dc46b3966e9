"""Turns a fractional solution into a selection that is as good in expectation."""

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.checks import as_point
from flwr_fsm.constraints.feasible import FeasibleSets
from flwr_fsm.constraints.quotas import Quotas
from flwr_fsm.errors import InputError


def pipage_round(x: Floats, feasible: FeasibleSets, rng: np.random.Generator) -> Items:
    """Round `x` at random, keeping each item e with probability x[e].

    Two fractional items at a time trade mass until one is whole: first within each group, then
    across groups. A submodular objective's expected value is then at least F(x) (Calinescu,
    Chekuri, Pál and Vondrák, 2011). Where `x` sums to less than the rank, the places left go to
    the highest of the other items, which can only add to a monotone objective.

    Raises
    ------
    InputError
        Under a constraint other than `Quotas`.
    """
    quotas = feasible.constraint
    if quotas is not None and not isinstance(quotas, Quotas):
        raise InputError(
            f"pipage rounding works under a rank and Quotas, not under a {type(quotas).__name__}; "
            'use rounding="top"'
        )
    x = as_point(x, feasible.num_items)
    mass = x.copy()
    mass[feasible.include] = mass[feasible.exclude] = 0
    support = rng.permutation(np.flatnonzero(mass))
    if quotas is not None:
        _trade(mass, support, quotas.groups[support], rng)
    _trade(mass, support, np.zeros_like(support), rng)
    kept = support[rng.random(len(support)) < mass[support]]
    scores = x.copy()
    scores[kept] += 2
    return feasible.best(scores, rng)


def _trade(mass: Floats, items: Items, groups: Items, rng: np.random.Generator) -> None:
    """Leave at most one fractional item in each group, keeping every item's expected mass."""
    holders: dict[int, int] = {}
    draws = rng.random(len(items)).tolist()
    for item, group, draw in zip(items.tolist(), groups.tolist(), draws, strict=True):
        if not 0 < mass[item] < 1:
            continue
        if (other := holders.pop(group, None)) is None:
            holders[group] = item
            continue
        total = mass[item] + mass[other]
        high = min(total, 1.0)
        low = total - high
        winner, loser = (item, other) if draw * (high - low) < mass[item] - low else (other, item)
        mass[winner], mass[loser] = high, low
        holders[group] = winner if high < 1 else loser
