"""Facility location beside submodlib-py and apricot-select, on one thread.

"Centralized" is `greedy`, and "federated" is `FederatedGreedy` over 60 clients on the local engine.
From a kernel its server knows nothing about the items, unless "guided" by their own kernel. Each
contender has a process of its own, and the time runs from the arrays to the selection, imports
aside. The baseline is the faster library. Quality is the gain over a random pick, as a share of
the better library's, and memory is the process's peak, as a share of the leaner library's. apricot
takes only square problems, and from features it is given a kernel computed in NumPy.
"""

import tempfile
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import call_apart, faster, peak_megabytes, rivals_python, threads
from benchmarks.mixture import draw

CASES = [(60_000, 500, 10), (5_000, 5_000, 100)]
CLIENTS, QUALITY = 60, 0.98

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


def federated(rank, kernel, features, similarity=None):
    from flwr_fsm import FederatedGreedy, HonestClient, simulate

    sites = objectives(kernel, features, CLIENTS)
    strategy = FederatedGreedy(
        sites[0].num_items, rank, features and features[1], similarity=similarity
    )
    return simulate(strategy, [HonestClient(site) for site in sites]).selection


def federated_guided(rank, kernel, features):
    catalogue = draw(kernel.shape[1], seed=0)
    return federated(rank, kernel, None, cosine_kernel(catalogue, catalogue))


def cosine_kernel(records, catalogue):
    records, catalogue = (
        a / np.linalg.norm(a, axis=1, keepdims=True) for a in (records, catalogue)
    )
    kernel = records @ catalogue.T
    return np.maximum(kernel, 0, out=kernel)


def measure(name, rank, folder, source):
    """Return a contender's seconds, peak megabytes and selection."""
    warnings.simplefilter("ignore")
    contender, kernel, features = globals()[name], None, None
    if source == "a kernel":
        kernel = np.load(Path(folder, "kernel.npy"))
        contender(2, kernel[:120, :120].copy(), None)
    else:
        features = np.load(Path(folder, "records.npy")), np.load(Path(folder, "catalogue.npy"))
        contender(2, None, (features[0][:120], features[1][:120]))
    times = []
    while sum(times) < 1.5 and len(times) < 5:
        start = time.process_time()
        selection = contender(rank, kernel, features)
        times.append(time.process_time() - start)
        if len(times) == 1:
            peak = peak_megabytes()
    return min(times), peak, list(map(int, selection))


def make_case(records, items, folder):
    """Save the features and their kernel, and return the kernel."""
    catalogue = draw(items, seed=0)
    points = catalogue if records == items else draw(records, seed=1)
    kernel = cosine_kernel(points, catalogue)
    for name, array in {"records": points, "catalogue": catalogue, "kernel": kernel}.items():
        np.save(Path(folder, name), array)
    return kernel


class Entry(NamedTuple):
    name: str
    seconds: float
    megabytes: float
    gain: float


def compare(records, items, rank, folder, python):
    kernel, rng = make_case(records, items, folder), np.random.default_rng(0)

    def value(selection):
        return kernel[:, selection].max(axis=1).sum(dtype=float)

    def enter(name, source, **where):
        seconds, megabytes, selection = call_apart(measure, name, rank, folder, source, **where)
        return Entry(name.replace("_", ", "), seconds, megabytes, value(selection) - random)

    random = np.mean([value(rng.choice(items, rank, replace=False)) for _ in range(50)])
    theirs = ["submodlib", *(["apricot"] if records == items else [])]
    for source in ("a kernel", "features"):
        slowest = source == "features" and records != items
        targets = {"centralized": 5, "federated": 40 if slowest else 10}
        if source == "a kernel" and records != items:
            targets["federated_guided"] = 10
        # From features, submodlib spends nearly all its time before its optimizer starts.
        names = [*theirs, "submodlib_sampling"] if source == "a kernel" else theirs
        rivals = [enter(name, source, python=python) for name in names]
        best = max(rival.gain for rival in rivals)
        rivals = [rival for rival in rivals if rival.gain >= QUALITY * best]
        fastest = min(rivals, key=lambda rival: rival.seconds)
        leanest = min(rivals, key=lambda rival: rival.megabytes)
        for name, target in targets.items():
            ours = enter(name, source)
            what = f"{records:,} × {items:,}, rank {rank}, from {source}, {ours.name}"
            quality, memory = ours.gain / best, ours.megabytes / leanest.megabytes
            row = faster(what, ours.seconds, fastest.name, fastest.seconds, target)
            result = f"{row.result}; quality {quality:.1%}; {memory:.0%} of the memory"
            yield row._replace(result=result, met=row.met and quality >= QUALITY)


def run():
    python = rivals_python()
    with threads(1), tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            yield from compare(*case, folder, python)
