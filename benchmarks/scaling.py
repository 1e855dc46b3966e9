"""Growth in records, items and clients, on the local engine and one thread.

Whole runs at rank 10, from 20 clients × 1,000 records and 500 items. RobustFSM takes 20 rounds.
"""

from functools import partial

import numpy as np

from benchmarks.harness import Row, best_times, costs, duration, threads
from benchmarks.mixture import draw
from flwr_fsm import FacilityLocation, HonestClient, ProportionalGreedy, RobustFSM, simulate
from flwr_fsm.objectives import Metric
from flwr_fsm.protocols.ballots import ballot_matrix
from flwr_fsm.protocols.coresets import coreset

RANK = 10
BASE = {"records": 1000, "items": 500, "clients": 20}
STRATEGIES = {"ProportionalGreedy": ProportionalGreedy, "RobustFSM": partial(RobustFSM, rounds=20)}


def similarities(records, items, clients):
    metric = Metric(draw(items, seed=0))
    return [metric.similarity(draw(records, seed=1 + client)) for client in range(clients)]


def select(strategy, matrices):
    clients = [HonestClient(FacilityLocation(matrix)) for matrix in matrices]
    return simulate(strategy(matrices[0].shape[1], RANK), clients)


def tenfold(small, side):
    large = similarities(**BASE | {side: 10 * BASE[side]})
    for name, strategy in STRATEGIES.items():
        works = (partial(select, strategy, matrices) for matrices in (large, small))
        after, before = best_times(*works, repeats=2)
        yield costs(f"{name}, 10× the {side}", after, "before", before, limit=12)


def large_catalogue(items=100_000, clients=10):
    matrices = similarities(100, items, clients)
    for name, strategy in STRATEGIES.items():
        results = []
        [seconds] = best_times(
            lambda s=strategy, r=results: r.append(select(s, matrices)), repeats=1
        )
        largest = max(entry.bytes_sent for entry in results[0].history) / clients
        yield Row(
            f"{name}, {items:,} items, {clients} clients × 100 records: largest request",
            f"{largest / 1e3:.1f} kB, in a run of {duration(seconds)}",
            f"one dense vector: {4 * items / 1e3:.0f} kB",
            f"{largest / (4 * items):.1%}",
        )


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
        small = similarities(**BASE)
        for side in BASE:
            yield from tenfold(small, side)
        yield from large_catalogue()
        yield from coresets()
