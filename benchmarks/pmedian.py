"""Cost above the proven optima of OR-Library's p-median instances (Beasley).

`pmedian/` in the data folder holds `pmed1.txt` to `pmed10.txt` and `pmedopt.txt`. For
`ProportionalGreedy` the demand points are dealt at random to ten clients. Each figure is the mean
of three seeds. Ballots give an order and no intensity, which costs most when p is far above the
number of clients.
"""

import numpy as np

from benchmarks.harness import Row, data_path
from flwr_fsm import FacilityLocation, HonestClient, ProportionalGreedy, simulate
from flwr_fsm.data.datasets.pmedian import read_instance
from flwr_fsm.objectives import greedy, local_search

CLIENTS, SEEDS = 10, 3


def federated(similarity, p, seed):
    shares = np.array_split(np.random.default_rng(seed).permutation(similarity), CLIENTS)
    clients = [HonestClient(FacilityLocation(share)) for share in shares]
    return simulate(ProportionalGreedy(len(similarity), p, seed=seed), clients)


def centralized(optimizer):
    return lambda similarity, p, seed: optimizer(FacilityLocation(similarity), p, seed=seed)


def gaps(method, distances, p, optimum):
    """Return each seed's cost above the optimum, as a share of it."""
    selections = (method(distances.max() - distances, p, seed).selection for seed in range(SEEDS))
    return [distances[:, chosen].min(axis=1).sum() / optimum - 1 for chosen in selections]


def run():
    folder = data_path("pmedian")
    methods = federated, centralized(greedy), centralized(local_search)
    table, ranks = [], []
    for name, optimum in np.loadtxt(folder / "pmedopt.txt", dtype=str, skiprows=1)[:10]:
        distances, p = read_instance(folder / f"{name}.txt")
        table.append([gaps(method, distances, p, int(optimum)) for method in methods])
        ranks.append(p)
        voted, plain, searched = np.mean(table[-1], axis=1)
        baseline = f"greedy: {plain:.1%}, local search: {searched:.2%}"
        yield Row(f"ProportionalGreedy, {name}, p = {p}", f"{voted:.1%}", baseline)

    table, small = np.array(table), np.array(ranks) <= 10
    voted, plain, _ = table[small].mean(axis=(0, 2))
    what = "ProportionalGreedy, mean where p"
    yield Row(f"{what} ≤ 10", f"{voted:.1%}", f"greedy: {plain:.1%}", "", "≤ 5%", voted <= 0.05)
    voted, plain, _ = table[~small].mean(axis=(0, 2))
    yield Row(f"{what} > 10", f"{voted:.1%}", f"greedy: {plain:.1%}")
    _, plain, searched = table.max(axis=(0, 2))
    what = "Local search, worst single run"
    yield Row(what, f"{searched:.2%}", f"greedy: {plain:.1%}", "", "≤ 1%", searched <= 0.01)
