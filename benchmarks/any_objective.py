"""FederatedGreedy's quality on other objectives, and under quotas with a budget.

Sites hold 3,000 records in all, each its own mix of 30 clusters, against 1,000 items. The server is
given no features. Each row gives the worst of r = 10, 100 and 500 with 3, 8 and 60 sites, each the
mean of five seeds. Quality is the gain over a random selection, as a share of the baseline's. Under
constraints there are ten groups with a quota of r / 6 each, and a budget of 0.6 r average items.
"""

import itertools

import numpy as np

from benchmarks.harness import Row
from benchmarks.mixture import draw
from flwr_fsm import Budget, FederatedGreedy, HonestClient, Quotas, objectives, simulate
from flwr_fsm.constraints import FeasibleSets

ITEMS, RECORDS, SEEDS = 1000, 3000, 5
RANKS, SITES = (10, 100, 500), (3, 8, 60)
OBJECTIVES = {
    "Coverage": lambda near: objectives.Coverage(near > 0.68),
    "ProbabilisticCoverage": lambda near: objectives.ProbabilisticCoverage(near**8),
    "SaturatedCoverage": lambda near: objectives.SaturatedCoverage(near**4, saturation=0.6),
    "FeatureBased": lambda near: objectives.FeatureBased(near.T**6),
}


def quotas_and_budget(rank, rng):
    costs = rng.lognormal(0, 0.6, ITEMS)
    quotas = Quotas(rng.integers(10, size=ITEMS), -(-rank // 6))
    return [quotas, Budget(costs, 0.6 * rank * costs.mean())]


def outcome(build, limits, optimizer, rank, num_sites, seed):
    rng, metric = np.random.default_rng(seed), objectives.Metric(draw(ITEMS, seed))
    records = (draw(RECORDS // num_sites, (seed, site), alpha=0.5) for site in range(num_sites))
    shares = list(map(metric.similarity, records))
    sites, pooled, constraint = map(build, shares), build(np.vstack(shares)), limits(rank, rng)
    feasible = FeasibleSets(ITEMS, rank, constraint)
    chance = np.mean([pooled.value(feasible.completed(feasible.include, rng)) for _ in range(10)])
    best = optimizer(pooled, rank, constraint=constraint).value
    strategy = FederatedGreedy(ITEMS, rank, constraint=constraint, seed=seed)
    result = simulate(strategy, list(map(HonestClient, sites)))
    return (pooled.value(result.selection) - chance) / (best - chance), result.rounds


def row(what, build, limits, optimizer, target):
    cases = itertools.product(RANKS, SITES)
    runs = [[outcome(build, limits, optimizer, *case, s) for s in range(SEEDS)] for case in cases]
    qualities, rounds = np.moveaxis(runs, 2, 0)
    quality, means = qualities.mean(axis=1).min(), rounds.mean(axis=1)
    return Row(
        what,
        f"{quality:.3f}",
        f"pooled {optimizer.__name__.replace('_', ' ')}",
        f"{means.min():.0f} to {means.max():.0f} rounds",
        f"≥ {target}, ≤ 20 rounds",
        quality >= target and rounds.max() <= 20,
    )


def run():
    for name, build in OBJECTIVES.items():
        yield row(name, build, lambda rank, rng: None, objectives.greedy, 0.98)
    what, build = "FacilityLocation, with quotas and a budget", objectives.FacilityLocation
    yield row(what, build, quotas_and_budget, objectives.local_search, 0.97)
