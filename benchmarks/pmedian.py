"""Cost above the proven optima of OR-Library's p-median instances (Beasley, 1985).

    python benchmarks/pmedian.py --data-dir DIR

DIR/pmedian holds pmed1.txt to pmed10.txt and pmedopt.txt. For the federated run the demand points
are dealt at random to ten clients. Each figure is the mean over the seeds.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.sparse.csgraph import shortest_path

from flwr_fsm import FacilityLocation, HonestClient, ProportionalGreedy, simulate
from flwr_fsm.objectives import greedy, local_search

CLIENTS = 10


def read_instance(path):
    """Return the shortest distances and p. A repeated edge takes its last cost."""
    (nodes, _, p), *edges = np.loadtxt(path, dtype=int).tolist()
    graph = np.zeros((nodes, nodes))
    for a, b, cost in edges:
        graph[a - 1, b - 1] = graph[b - 1, a - 1] = cost
    return shortest_path(graph), p


def federated(similarity, p, seed):
    shares = np.array_split(np.random.default_rng(seed).permutation(similarity), CLIENTS)
    clients = [HonestClient(FacilityLocation(share)) for share in shares]
    return simulate(ProportionalGreedy(len(similarity), p, seed=seed), clients)


METHODS = {
    "greedy": lambda similarity, p, seed: greedy(FacilityLocation(similarity), p, seed=seed),
    "local search": lambda similarity, p, seed: local_search(
        FacilityLocation(similarity), p, seed=seed
    ),
    "federated": federated,
}


def show(label, gaps):
    print(f"{label:<18}" + "".join(f"{gap:14.2%}" for gap in gaps))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    folder = options.data_dir / "pmedian"

    print(" " * 18 + "".join(f"{name:>14}" for name in METHODS))
    gaps, ranks = [], []
    for name, optimum in np.loadtxt(folder / "pmedopt.txt", dtype=str, skiprows=1)[:10]:
        distances, p = read_instance(folder / f"{name}.txt")
        similarity = distances.max() - distances
        costs = [
            [
                distances[:, run(similarity, p, seed).selection].min(axis=1).sum()
                for run in METHODS.values()
            ]
            for seed in range(options.seeds)
        ]
        gaps.append(np.array(costs) / int(optimum) - 1)
        ranks.append(p)
        show(f"{name:<7} p = {p}", gaps[-1].mean(axis=0))
    gaps, small = np.array(gaps), np.array(ranks) <= 10
    show("mean, p ≤ 10", gaps[small].mean(axis=(0, 1)))
    show("mean, p > 10", gaps[~small].mean(axis=(0, 1)))
    show("worst single run", gaps.max(axis=(0, 1)))


if __name__ == "__main__":
    main()
