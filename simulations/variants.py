"""Strategies with one part taken away, for the sweep files beside this one."""

from flwr_fsm import Census, FederatedGreedy
from flwr_fsm.protocols.census import Enumeration


def without_features(num_items, rank, fraction_train, seed):
    """FederatedGreedy, told nothing about the items."""
    return FederatedGreedy(num_items, rank, fraction_train=fraction_train, seed=seed)


def census_with(num_items, rank, fraction_train, seed, similarity, tolerate, **constants):
    """Census, with other values for some of its constants."""
    algorithm = type("Enumeration", (Enumeration,), constants)
    strategy = type("Census", (Census,), {"algorithm": algorithm})
    shared = {"fraction_train": fraction_train, "seed": seed}
    return strategy(num_items, rank, similarity=similarity, tolerate=tolerate, **shared)
