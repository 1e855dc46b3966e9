"""Time and memory of facility location beside submodlib-py and apricot-select. Linux only.

    pip install submodlib-py apricot-select
    python benchmarks/libraries.py [--threads 1]

Each contender runs in a process of its own, first on a tiny input so that imports are not timed.
The time runs from the arrays to the selection. Memory is the whole process's peak, and that
peak less the input. Quality is the gain over a random pick, as a share of the better library's. apricot takes
only square problems. Speed-up and memory are against the best of the rivals that reach 98%.
"""

import argparse
import multiprocessing
import os
import re
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

CASES = [(60_000, 500, 10), (5_000, 5_000, 100)]
FEATURES, CLIENTS = 64, 60

# A contender takes the rank, and a kernel or (records, catalogue). It returns a selection.


def submodlib(rank, kernel, features, optimizer="LazyGreedy"):
    from submodlib import FacilityLocationFunction

    records, items = kernel.shape if features is None else map(len, features)
    if features is None:
        source = {"sijs": kernel}
    else:
        source = {"data": features[1]} | ({"data_rep": features[0]} if records != items else {})
    function = FacilityLocationFunction(items, "dense", records != items, records, **source)
    return [item for item, _ in function.maximize(rank, optimizer, show_progress=False)]


def submodlib_sampling(rank, kernel, features):
    return submodlib(rank, kernel, features, "LazierThanLazyGreedy")


def apricot(rank, kernel, features):
    from apricot import FacilityLocationSelection

    if features is not None:  # its own cosine is squared, which is another objective
        kernel = cosine_kernel(*features)
    return FacilityLocationSelection(rank, "precomputed").fit(kernel).ranking


def objectives(kernel, features, count):
    from flwr_fsm.objectives import FacilityLocation, Metric

    if features is None:
        return [FacilityLocation(share) for share in np.array_split(kernel, count)]
    metric = Metric(features[1])
    return [metric.objective(share) for share in np.array_split(features[0], count)]


def centralized(rank, kernel, features):
    from flwr_fsm.objectives import greedy

    return greedy(*objectives(kernel, features, 1), rank).selection


def federated(rank, kernel, features):
    from flwr_fsm import HonestClient, ProportionalGreedy, simulate

    sites = objectives(kernel, features, CLIENTS)
    strategy = ProportionalGreedy(sites[0].num_items, rank)
    return simulate(strategy, [HonestClient(site) for site in sites]).selection


def cosine_kernel(records, catalogue):
    records, catalogue = (
        a / np.linalg.norm(a, axis=1, keepdims=True) for a in (records, catalogue)
    )
    kernel = records @ catalogue.T
    return np.maximum(kernel, 0, out=kernel)


def measure(contender, rank, folder, source):
    """Return the seconds, the peak megabytes with and without the input, and the selection."""
    warnings.simplefilter("ignore")
    kernel = features = None
    if source == "kernel":
        kernel = np.load(folder / "kernel.npy")
        contender(2, kernel[:120, :120].copy(), None)
    else:
        features = np.load(folder / "records.npy"), np.load(folder / "catalogue.npy")
        contender(2, None, (features[0][:120], features[1][:120]))
    times = []
    while sum(times) < 1 and len(times) < 5:
        start = time.perf_counter()
        selection = contender(rank, kernel, features)
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    given = sum(array.nbytes for array in features or [kernel]) / 2**20
    return min(times), int(peak[1]) / 1024, int(peak[1]) / 1024 - given, list(selection)


def make_case(records, items, folder):
    """Save a mixture of 30 clusters, and return its kernel."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(30, FEATURES))
    points = rng.choice(centres, records + items) + rng.normal(size=(records + items, FEATURES))
    points = points.astype(np.float32)
    catalogue = points[:items] if records == items else points[records:]
    kernel = cosine_kernel(points[:records], catalogue)
    for name, array in {
        "records": points[:records],
        "catalogue": catalogue,
        "kernel": kernel,
    }.items():
        np.save(folder / name, array)
    return kernel


def compare(records, items, rank, folder):
    kernel, rng = make_case(records, items, folder), np.random.default_rng(0)

    def value(selection):
        return kernel[:, selection].max(axis=1).sum(dtype=float)

    random = np.mean([value(rng.choice(items, rank, replace=False)) for _ in range(50)])
    theirs = [submodlib, submodlib_sampling, *([apricot] if records == items else [])]
    ours = [centralized, *([federated] if records != items else [])]
    for source in ("kernel", "features"):
        results = {}
        for contender in theirs + ours:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                *costs, selection = pool.apply(measure, (contender, rank, folder, source))
            results[contender] = np.array(costs), value(selection) - random
        best = max(results[contender][1] for contender in theirs)
        least = np.min(
            [costs for costs, gain in map(results.get, theirs) if gain >= 0.98 * best], 0
        )
        print(f"{records:,} × {items:,}, rank {rank}, from {source}")
        for contender, (costs, gain) in results.items():
            line = f"  {contender.__name__:<20}{costs[0]:8.3f}{costs[1]:9.0f}{gain / best:9.1%}"
            seconds, peak, extra = costs / least
            print(
                line + (f"{1 / seconds:9.1f}×{peak:7.0%}{extra:12.0%}" if contender in ours else "")
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", default="1")
    threads = parser.parse_args().threads
    os.environ.update(OMP_NUM_THREADS=threads, OPENBLAS_NUM_THREADS=threads)
    print(" " * 22 + " seconds  peak MB  quality  speed-up   peak  less input")
    with tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            compare(*case, Path(folder))


if __name__ == "__main__":
    main()
