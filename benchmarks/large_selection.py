"""1,000 of 100,000 items, for ten sites of 20,000 records, on all cores.

Items and records have 64 features, and each site has its own mix of 30 clusters. The sites share
the server's process, and its memory. Pooled greedy runs afterwards, on the same records.
"""

import time

import numpy as np

from benchmarks.harness import Row, duration, peak_megabytes
from benchmarks.mixture import draw
from flwr_fsm import FederatedGreedy, HonestClient, simulate
from flwr_fsm.objectives import Metric, greedy

ITEMS, RANK, SITES, RECORDS = 100_000, 1000, 10, 20_000


def run():
    items = draw(ITEMS, seed=0)
    metric, records = Metric(items), [draw(RECORDS, 1 + site, alpha=0.5) for site in range(SITES)]
    start = time.perf_counter()
    clients = [HonestClient(metric.objective(each, hold=False)) for each in records]
    result = simulate(FederatedGreedy(ITEMS, RANK, catalogue=items), clients)
    seconds, peak = time.perf_counter() - start, peak_megabytes() / 1e3
    rounds = result.rounds
    yield Row("Rounds", f"{rounds}, in {duration(seconds)}", "", "", "≤ 8", rounds <= 8)
    yield Row("Peak memory", f"{peak:.2f} GB", "items × items: 40 GB", "", "≤ 2 GB", peak <= 2)

    pooled = metric.objective(np.vstack(records), hold=False)
    chance = pooled.value(np.random.default_rng(0).choice(ITEMS, RANK, replace=False))
    start = time.perf_counter()
    best = greedy(pooled, RANK).value
    baseline = f"pooled greedy, in {duration(time.perf_counter() - start)}"
    quality = (pooled.value(result.selection) - chance) / (best - chance)
    yield Row("Quality", f"{quality:.3f}", baseline, "", "≥ 0.95", quality >= 0.95)
