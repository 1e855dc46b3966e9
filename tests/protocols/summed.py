"""Small federations for the protocols on sums."""

import numpy as np

from flwr_fsm import FacilityLocation, HonestClient
from flwr_fsm.experiment.runs.quality import random_utility
from flwr_fsm.objectives import greedy


def deal(dataset, clients=8, num_items=200, **options):
    """Return each site's similarities, and the catalogue's own."""
    split = dataset.split(clients, num_items=num_items, **{"setup": "shifted"} | options)
    return split.similarities(), dataset.similarity(split.catalogue, split.catalogue)


def sites(matrices, client=HonestClient):
    return [client(FacilityLocation(each), name=f"{n:03}") for n, each in enumerate(matrices)]


def quality(matrices, selection):
    pooled, rank = np.vstack(matrices), len(selection)
    chance, best = random_utility(pooled, rank), greedy(FacilityLocation(pooled), rank).value
    return (pooled[:, selection].max(axis=1).sum() - chance) / (best - chance)
