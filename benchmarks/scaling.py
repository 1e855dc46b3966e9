"""Growth in records, items, sites and rank, on the local engine and one thread.

Whole runs from features, starting from 20 sites × 1,000 records, 500 items and rank 10. RobustFSM
takes 20 rounds.
"""

from functools import partial

import numpy as np

from benchmarks.harness import Row, best_times, duration, threads
from benchmarks.mixture import draw
from flwr_fsm import Census, FederatedGreedy, HonestClient, ProportionalGreedy, RobustFSM, simulate
from flwr_fsm.objectives import Metric
from flwr_fsm.protocols.ballots import ballot_matrix
from flwr_fsm.protocols.coresets import coreset

RANK = 10
BASE = {"records": 1000, "items": 500, "sites": 20, "rank": RANK}
STRATEGIES = {
    "FederatedGreedy": FederatedGreedy,
    "FederatedGreedy, without features": lambda items, rank, _: FederatedGreedy(items, rank),
    "Census, tolerating 0.33": partial(Census, tolerate=0.33),
    "ProportionalGreedy": lambda items, rank, _: ProportionalGreedy(items, rank),
    "RobustFSM": lambda items, rank, _: RobustFSM(items, rank, rounds=20),
}


def problem(records, items, sites, rank):
    return draw(items, seed=0), [draw(records, seed=1 + site) for site in range(sites)], rank


def select(strategy, catalogue, sites, rank):
    clients = [HonestClient(each) for each in map(Metric(catalogue).objective, sites)]
    return simulate(strategy(len(catalogue), rank, catalogue), clients)


def tenfold(name, strategy):
    larger = (problem(**BASE | {side: 10 * size}) for side, size in BASE.items())
    works = [partial(select, strategy, *each) for each in (problem(**BASE), *larger)]
    before, *after = best_times(*works, repeats=2)
    ratios = ", ".join(f"{side} {t / before:.1f}×" for side, t in zip(BASE, after, strict=True))
    met = max(after) <= 12 * before
    return Row(name, duration(before), "", f"ten times the {ratios}", "≤ 12×", met)


def coresets(clients=10_000):
    rng = np.random.default_rng(0)
    for kind, pool in {"unrelated": 500, "identical": RANK}.items():
        ballots = [rng.choice(pool, RANK, replace=False) for _ in range(clients)]

        def both(ballots=ballots):
            matrix = ballot_matrix(ballots, 500)
            return [coreset(matrix, 2 * clients // 3, similar=similar) for similar in (True, False)]

        [seconds] = best_times(both)
        what = f"Both coresets of {clients:,} {kind} ballots"
        yield Row(what, duration(seconds), "", "", "< 1 s", seconds < 1)


def run():
    with threads(1):
        for name, strategy in STRATEGIES.items():
            yield tenfold(name, strategy)
        yield from coresets()
