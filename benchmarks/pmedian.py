"""Cost above the proven optima of OR-Library's p-median instances (Beasley).

`pmedian/` in the data folder holds `pmed1.txt` to `pmed10.txt` and `pmedopt.txt`. They have 100 or
200 nodes, and p from 5 to 67. Five sites share the demand, and the server is given no distances.
Each figure is the mean of the ten instances and five seeds.
"""

import numpy as np

from benchmarks.harness import Row, data_path
from flwr_fsm import FacilityLocation, FederatedGreedy, HonestClient, simulate
from flwr_fsm.data.datasets.pmedian import pmedian, read_instance
from flwr_fsm.objectives import greedy, local_search

SITES, SEEDS = 5, 5


def federated(dealt):
    def solve(folder, instance, similarity, p, seed):
        split = pmedian(folder.parent, instance, dealt).split(SITES, num_items=10**6, seed=seed)
        clients = [HonestClient(FacilityLocation(share)) for share in split.similarities()]
        result = simulate(FederatedGreedy(len(similarity), p, seed=seed), clients)
        return split.catalogue[result.selection], result.rounds

    return solve


def pooled(optimizer):
    def solve(folder, instance, similarity, p, seed):
        return optimizer(FacilityLocation(similarity), p, seed=seed).selection, 0

    return solve


def outcomes(method):
    """Return instances × seeds of the cost above the optimum, as a share of it, and of rounds."""
    folder, table = data_path("pmedian"), []
    optima = np.loadtxt(folder / "pmedopt.txt", usecols=1, skiprows=1)[:10]
    for instance, optimum in enumerate(optima, start=1):
        distances, p = read_instance(folder / f"pmed{instance}.txt")
        runs = (method(folder, instance, distances.max() - distances, p, s) for s in range(SEEDS))
        table.append([(distances[:, at].min(axis=1).sum() / optimum - 1, n) for at, n in runs])
    return np.moveaxis(table, 2, 0)


def run():
    baseline = f"pooled greedy: {outcomes(pooled(greedy))[0].mean():.2%}"
    for dealt, words in {"random": "at random", "region": "by region"}.items():
        gaps, rounds = outcomes(federated(dealt))
        result = f"{rounds.mean():.0f} rounds, at most {rounds.max():.0f}"
        met = gaps.mean() <= 0.025 and rounds.max() <= 20
        what = f"FederatedGreedy, demand dealt {words}"
        yield Row(what, f"{gaps.mean():.2%}", baseline, result, "≤ 2.5%, ≤ 20 rounds", met)
    gaps, _ = outcomes(pooled(local_search))
    result = f"at most {gaps.max():.2%}"
    yield Row("Pooled local search", f"{gaps.mean():.2%}", "", result, "≤ 1%", gaps.max() <= 0.01)
