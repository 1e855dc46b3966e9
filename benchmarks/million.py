"""One site with 1,000,000 records against 5,000 items, on all cores.

Its census, from the features to the counts, beside the bare product of the same float32 features in
blocks of 1,000 rows. Other metrics are timed on a tenth of the records.
"""

import time

import numpy as np

from benchmarks.harness import Row, best_times, costs, peak_megabytes
from benchmarks.mixture import draw
from flwr_fsm.objectives import Metric
from flwr_fsm.protocols.answers import census

RECORDS, ITEMS, BLOCK = 1_000_000, 5_000, 1_000


def compare(what, metric, records, items, limit=0):
    def product():
        block = np.empty((BLOCK, ITEMS), np.float32)
        for rows in np.split(records, len(records) // BLOCK):
            np.matmul(rows, items.T, out=block)

    def count():
        return census(Metric(items, metric).objective(records, hold=False))

    ours, bare = best_times(count, product, repeats=2, clock=time.perf_counter)
    return costs(what, ours, "the product", bare, limit)


def run():
    records, items = draw(RECORDS, seed=1), draw(ITEMS, seed=0)
    yield compare("cosine, 64 features", "cosine", records, items, limit=1.5)
    peak, whole = peak_megabytes() / 1e3, f"the matrix: {4 * RECORDS * ITEMS / 1e9:.0f} GB"
    yield Row("– peak memory", f"{peak:.2f} GB", whole, "", "< 4 GB", peak < 4)
    records = records[: RECORDS // 10]
    yield compare("euclidean, 64 features", "euclidean", records, items)
    yield compare("haversine", "haversine", records[:, :2].copy(), items[:, :2].copy())
