"""The benchmark datasets, and the selection problems drawn from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.data.colours import PALETTE_SIZE, bag_of_colours, overlap
from flwr_fsm.data.downloads import read_cifar10, read_pathmnist
from flwr_fsm.data.embedding import DEFAULT_MODEL, Pixels, embed
from flwr_fsm.data.feature_cache import cached
from flwr_fsm.data.partition import dirichlet_partition, sample_catalogue
from flwr_fsm.errors import InputError

MAX_SIMILARITIES = 4_000_000_000
"""The most records × items of one problem: 16 GB of float32."""

PATHMNIST_SIZE = 64
PATHMNIST_CATALOGUE = (30, 75, 60, 10, 20, 90, 10, 10, 195)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled records to simulate on. The catalogue is a sample of them."""

    labels: Items
    """Each record's class: 0, 1, 2, ... They steer the partition; no strategy sees them."""
    similarity: Callable[[Items, Items], Floats]
    """From the rows of some records and of some items, to a records × items matrix, ≥ 0."""
    rank: int = 10
    """How many items to select, unless the experiment says."""
    images: Pixels | None = None
    """A picture of each record, to show a selection."""
    class_shares: Sequence[float] | None = None
    """Each class's share of the catalogue. Without it, the catalogue is a uniform sample."""

    def split(
        self, clients: int = 60, alpha: float = 0.5, num_items: int = 500, seed: int = 0
    ) -> "Split":
        """Draw a catalogue, and deal the records to `clients` by a Dirichlet(`alpha`) partition."""
        if seed < 0:
            raise InputError(f"seed must not be negative, not {seed}")
        labels = np.asarray(self.labels)
        for_items, for_clients = np.random.default_rng(seed).spawn(2)
        catalogue = sample_catalogue(labels, num_items, self.class_shares, for_items)
        if len(labels) * len(catalogue) > MAX_SIMILARITIES:
            raise InputError(
                f"{len(labels):,} records × {len(catalogue):,} items is over the limit of "
                f"{MAX_SIMILARITIES:,} similarities: lower num_items"
            )
        return Split(self, catalogue, dirichlet_partition(labels, clients, alpha, for_clients))


@dataclass(frozen=True, eq=False)
class Split:
    """Which rows of a dataset are the catalogue, and which each client holds."""

    dataset: Dataset
    catalogue: Items
    records: list[Items]

    def similarity(self, client: int) -> Floats:
        """Compute one client's records × items matrix."""
        return self.dataset.similarity(self.records[client], self.catalogue)

    def similarities(self) -> list[Floats]:
        """Compute every client's matrix."""
        return [self.similarity(client) for client in range(len(self.records))]


def digits(data_dir: Path | None = None) -> Dataset:
    """scikit-learn's 1,797 bundled digits, compared by the cosine of their pixels."""
    from sklearn.datasets import load_digits

    bundle = load_digits()
    unit = _unit(bundle.data)
    return Dataset(
        labels=bundle.target,
        similarity=lambda records, items: unit[records] @ unit[items].T,
        images=(255 - bundle.images * (255 / 16)).astype(np.uint8),
    )


def cifar10(data_dir: Path | None = None) -> Dataset:
    """CIFAR-10's 60,000 photographs, compared by their bags of colours."""
    images, labels = read_cifar10(data_dir)
    bags = cached("colours", [PALETTE_SIZE, images], lambda: bag_of_colours(images))
    return Dataset(
        labels, lambda records, items: overlap(bags[records], bags[items]), images=images
    )


def pathmnist(data_dir: Path | None = None) -> Dataset:
    """PathMNIST's 89,996 training slides, with the paper's skewed catalogue."""
    images, labels = read_pathmnist(data_dir)
    features = cached(
        "embedding",
        [DEFAULT_MODEL, PATHMNIST_SIZE, images],
        lambda: embed(images, size=PATHMNIST_SIZE),
    )
    return Dataset(
        labels,
        class_aware_cosine(features, labels),
        rank=9,
        images=images,
        class_shares=PATHMNIST_CATALOGUE,
    )


def class_aware_cosine(features: Floats, labels: Items) -> Callable[[Items, Items], Floats]:
    """Return the similarity 1 − (d₁ + d₂) / c of the RobustFSM paper's §V-A.

    d₁ is the cosine distance between two non-negative feature vectors, d₂ that between the means
    of their classes, and c = 1 + max d₂ bounds the sum.
    """
    classes, labels = np.unique(labels, return_inverse=True)
    means = _unit(np.stack([features[labels == each].mean(axis=0) for each in range(len(classes))]))
    apart = 1 - means @ means.T
    bound = 1 + apart.max()

    def similarity(records: Items, items: Items) -> Floats:
        matrix = _unit(features[records]) @ _unit(features[items]).T
        matrix += (bound - 1 - apart[:, labels[items]])[labels[records]]
        matrix /= bound
        return np.clip(matrix, 0, 1, out=matrix)

    return similarity


def _unit(rows: Floats) -> NDArray[np.float32]:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.maximum(lengths, 1e-12), dtype=np.float32)


DATASETS: dict[str, Callable[[Path | None], Dataset]] = {
    "digits": digits,
    "cifar10": cifar10,
    "pathmnist": pathmnist,
}
