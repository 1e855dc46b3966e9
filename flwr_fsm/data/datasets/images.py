"""The benchmark datasets of images."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.data.datasets.colours import PALETTE_SIZE, bag_of_colours
from flwr_fsm.data.datasets.dataset import Dataset
from flwr_fsm.data.datasets.downloads import read_cifar10, read_mnist, read_pathmnist
from flwr_fsm.data.embedding import DEFAULT_MODEL, Pixels, embed
from flwr_fsm.data.feature_cache import cached
from flwr_fsm.objectives.kernels.histograms import overlap

PATHMNIST_SIZE = 64
PATHMNIST_CATALOGUE = (30, 75, 60, 10, 20, 90, 10, 10, 195)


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


def mnist(data_dir: Path | None = None) -> Dataset:
    """MNIST's 10,000 test images, compared by the cosine of their pixels."""
    images, labels = read_mnist(data_dir)
    unit = _unit(images.reshape(len(images), -1).astype(np.float32))
    return Dataset(labels, lambda rows, items: unit[rows] @ unit[items].T, images=255 - images)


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
    return Dataset(
        labels,
        class_aware_cosine(slide_features(images), labels),
        rank=9,
        images=images,
        class_shares=PATHMNIST_CATALOGUE,
    )


def slide_features(images: Pixels) -> Floats:
    """Return the embeddings of PathMNIST's images, which take minutes to compute once."""
    key = [DEFAULT_MODEL, PATHMNIST_SIZE, images]
    return cached("embedding", key, lambda: embed(images, size=PATHMNIST_SIZE))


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
