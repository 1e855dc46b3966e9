"""What a selection is worth: beside chance, the catalogue alone, and each site on its own."""

import math
from collections.abc import Mapping
from itertools import cycle, islice
from typing import Any

import numpy as np

from flwr_fsm.arrays import Floats
from flwr_fsm.data.records import Records
from flwr_fsm.objectives import FacilityLocation, Objective
from flwr_fsm.objectives.optimizers import greedy_selection
from flwr_fsm.selection.goal import Goal, coverage
from flwr_fsm.selection.rehearsal import maximize

DRAWN = 100
"""Random selections are averaged until they hold about this many items. Large ones vary little."""
MAJOR = 0.1
"""A site with less of the say than this tries only its part of those selections."""
SAMPLE = 2000
"""Of a larger site, so many records stand for it in those draws and in its own selection."""


def baselines(goal: Goal, seed: int) -> dict[str, float | None]:
    """Return the coverage of a random selection, and of one from the catalogue alone."""
    feasible, rng = goal.task.feasible, np.random.default_rng([seed, *b"chance"])
    count = min(math.ceil(DRAWN / feasible.rank), 10)
    draws = cycle([feasible.completed(feasible.include, rng) for _ in range(count)])

    def by_chance(objective: Objective, say: float) -> float:
        own = islice(draws, math.ceil(count * min(say / MAJOR, 1)) or 1)
        sample = _sampled(objective, feasible.rank)
        return float(np.mean([coverage(sample, draw) for draw in own]))

    by_site = np.array(list(map(by_chance, goal.objectives, goal.say)))
    unasked = None
    if goal.has_census:
        unasked = float(goal.say @ goal.coverage(maximize(goal, "catalogue-only", seed).selection))
    return {"random": float(goal.say @ (by_site / goal.sizes)), "catalogue_only": unasked}


def alone(goal: Goal, shared: Floats, seed: int) -> Floats:
    """Return each site's coverage by a selection for itself, or by the `shared` one if higher."""
    limits = goal.task.feasible
    own = [
        coverage(each, greedy_selection(_sampled(each, limits.rank), limits, seed))
        for each in goal.objectives
    ]
    return np.asarray(np.maximum(own / goal.sizes, shared))


def stands_for(goal: Goal, chosen: list[int]) -> list[int] | None:
    """Return how many records have each chosen item as their best, under facility location."""
    counts = np.zeros(goal.task.feasible.num_items, np.int64)
    for each in goal.objectives:
        if not isinstance(each, FacilityLocation):
            return None
        items, _ = each.assignments(chosen)
        counts += np.bincount(items[items >= 0], minlength=len(counts))
    return list(counts[chosen].tolist())


def assignments(
    goal: Goal, sites: Mapping[str, Records | Objective], chosen: list[int]
) -> list[dict[str, Any]]:
    """Return a row for each record, with its nearest item among the chosen and the labelled."""
    ids, rows = goal.task.items.ids, []
    for (site, records), each in zip(sites.items(), goal.plain, strict=True):
        assert isinstance(each, FacilityLocation)
        items, similarities = each.assignments([*chosen, *goal.task.feasible.labelled.tolist()])
        names = getattr(records, "names", np.arange(len(items)))
        rows += [
            {
                "site": site,
                "record": name,
                "id": ids[item] if item >= 0 else None,
                "similarity": near,
            }
            for name, item, near in zip(
                names.tolist(), items.tolist(), similarities.tolist(), strict=True
            )
        ]
    return rows


def _sampled(objective: Objective, rank: int) -> Objective:
    if isinstance(objective, FacilityLocation):
        return objective.sample(max(SAMPLE, 20 * rank))
    return objective
