"""The benchmark datasets, by name."""

from collections.abc import Callable

from flwr_fsm.data.datasets import hard
from flwr_fsm.data.datasets.dataset import SETUPS, Dataset, Split
from flwr_fsm.data.datasets.images import cifar10, digits, mnist, pathmnist
from flwr_fsm.data.datasets.pmedian import pmedian

DATASETS: dict[str, Callable[..., Dataset]] = {
    "digits": digits,
    "cifar10": cifar10,
    "pathmnist": pathmnist,
    "mnist": mnist,
    "two-towns": hard.two_towns,
    "three-villages": hard.three_villages,
    "narrow-majority": hard.narrow_majority,
    "duplicate-items": hard.duplicate_items,
    "one-large-site": hard.one_large_site,
    "pmedian": pmedian,
}
"""Each takes the data folder, and any options of its own."""

USUAL = ("digits", "cifar10", "pathmnist")
"""What a sweep file means by "all"."""

__all__ = ["DATASETS", "SETUPS", "USUAL", "Dataset", "Split", "cifar10", "digits", "pathmnist"]
