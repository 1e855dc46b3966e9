"""The benchmark datasets, by name."""

from collections.abc import Callable
from pathlib import Path

from flwr_fsm.data.datasets.dataset import Dataset, Split
from flwr_fsm.data.datasets.images import cifar10, digits, pathmnist

DATASETS: dict[str, Callable[[Path | None], Dataset]] = {
    "digits": digits,
    "cifar10": cifar10,
    "pathmnist": pathmnist,
}

__all__ = ["DATASETS", "Dataset", "Split", "cifar10", "digits", "pathmnist"]
