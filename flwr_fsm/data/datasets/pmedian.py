"""OR-Library's p-median problems (Beasley): which p nodes of a graph are nearest to them all."""

from pathlib import Path

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.data.datasets.dataset import Dataset
from flwr_fsm.data.datasets.downloads import find
from flwr_fsm.errors import InputError, check_word


def pmedian(data_dir: Path | None = None, instance: int = 1, dealt: str = "region") -> Dataset:
    """Every node is an item and a record. Each site gets a `region`, or nodes at `random`."""
    check_word("way to deal", dealt, ("region", "random"))
    distances, rank = read_instance(find(data_dir, f"pmedian/pmed{instance}.txt"))
    similarity = (distances.max() - distances).astype(np.float32)

    def arrange(sites: int, num_items: int, rng: np.random.Generator) -> tuple[Items, list[Items]]:
        nodes = rng.permutation(len(distances))
        owners = distances[nodes[:sites]].argmin(axis=0) if dealt == "region" else nodes % sites
        return nodes[:num_items], [np.flatnonzero(owners == site) for site in range(sites)]

    labels = np.zeros(len(distances), np.int64)
    return Dataset(
        labels, lambda rows, items: similarity[rows][:, items], rank, arrangement=arrange
    )


def read_instance(path: Path) -> tuple[Floats, int]:
    """Return the shortest distances and p. A repeated edge takes its last cost."""
    from scipy.sparse.csgraph import shortest_path

    try:
        (nodes, _, p), *edges = np.loadtxt(path, dtype=int).tolist()
        graph = np.zeros((nodes, nodes))
        for a, b, cost in edges:
            graph[a - 1, b - 1] = graph[b - 1, a - 1] = cost
    except (ValueError, TypeError, IndexError, MemoryError) as error:
        raise InputError(f"{path} is not one of OR-Library's p-median files: {error}") from error
    return shortest_path(graph), p
