"""Synthetic problems on which every site is honest, and a careless rule still fails."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.data.datasets.dataset import Arrangement, Dataset
from flwr_fsm.data.datasets.partition import apportion, dirichlet_partition, sample_catalogue
from flwr_fsm.objectives import Metric

POOL = 40_000
"""The points from which each seed draws its catalogue and its records."""
RECORDS = 3000
"""What the sites hold together."""
CLASSES, WIDTH = 10, 48

_Deal = Callable[[Items, int, np.random.Generator], list[Items]]
"""From the labels and the number of sites, each site's rows."""


def two_towns(data_dir: Path | None = None) -> Dataset:
    """A third of the sites lie in a small, distant town, which has an eleventh of the items."""
    return _towns([(12, 0)], site_shares=[2, 1], item_shares=[10, 1])


def three_villages(data_dir: Path | None = None) -> Dataset:
    """A town, and three distant villages that each have a tenth of the sites."""
    return _towns([(12, 0), (-8, 9), (-5, -11)], [7, 1, 1, 1], [30, 1, 1, 1])


def narrow_majority(data_dir: Path | None = None) -> Dataset:
    """Two thirds of the sites hold one tight class of ten, and the others hold the rest."""
    points, labels = _classes()
    arrangement = _arranged(labels, _by_group([[0], range(1, CLASSES)], [2, 1]))
    return Dataset(labels, _compared(points, "cosine"), 50, arrangement=arrangement)


def duplicate_items(data_dir: Path | None = None) -> Dataset:
    """Every item stands five times in the catalogue."""
    points, labels = _classes()
    arrangement = _arranged(labels, _by_group([range(CLASSES)], [1]), copies=5)
    return Dataset(labels, _compared(points, "cosine"), 50, arrangement=arrangement)


def one_large_site(data_dir: Path | None = None) -> Dataset:
    """One site has two thirds of the records, in three classes. The others are tiny and skewed."""
    points, labels = _classes()

    def deal(free: Items, sites: int, rng: np.random.Generator) -> list[Items]:
        rows = rng.permutation(len(free))
        small, rows = np.split(rows, [RECORDS // 3])
        large = rows[np.isin(free[rows], rng.permutation(CLASSES)[:3])][: RECORDS - len(small)]
        parts = dirichlet_partition(free[small], sites - 1, 0.5, rng) if sites > 1 else []
        return [large, *(small[part] for part in parts)]

    return Dataset(labels, _compared(points, "cosine"), arrangement=_arranged(labels, deal))


def _towns(
    distant: Sequence[tuple[int, int]], site_shares: Sequence[int], item_shares: Sequence[int]
) -> Dataset:
    centres = np.array([(0, 0), *distant])
    labels = np.arange(POOL) % len(centres)
    spread = np.where(labels == 0, 1.3, 0.7)[:, None]
    points = centres[labels] + spread * np.random.default_rng(0).normal(size=(POOL, 2))
    deal = _by_group([[town] for town in range(len(centres))], site_shares)
    similarity = _compared(points, "euclidean", scale=1.7)
    return Dataset(labels, similarity, arrangement=_arranged(labels, deal, item_shares))


def _classes() -> tuple[Floats, Items]:
    """Return classes that each vary mostly along six directions of their own. Class 0 is tight."""
    rng, labels = np.random.default_rng(0), np.arange(POOL) % CLASSES
    centres, axes = rng.normal(size=(CLASSES, WIDTH)), rng.normal(size=(CLASSES, 6, WIDTH))
    scatter = 0.45 * np.einsum("ik,ikj->ij", rng.normal(size=(POOL, 6)), axes[labels])
    scatter += 0.5 * rng.normal(size=(POOL, WIDTH))
    return centres[labels] + np.where(labels == 0, 0.4, 1)[:, None] * scatter, labels


def _compared(
    points: Floats, metric: str, scale: float | None = None
) -> Callable[[Items, Items], Floats]:
    return lambda rows, items: Metric(points[items], metric, scale).similarity(points[rows])


def _by_group(classes: Sequence[Sequence[int]], shares: Sequence[int]) -> _Deal:
    """Give these shares of the sites the records of these classes. The sites are of one size."""

    def deal(labels: Items, sites: int, rng: np.random.Generator) -> list[Items]:
        parts: list[Items] = []
        size = max(RECORDS // sites, 1)
        for held, count in zip(classes, apportion(sites, shares), strict=True):
            rows = np.flatnonzero(np.isin(labels, held))
            parts += list(np.resize(rng.permutation(rows), (count, size)))
        return [parts[site] for site in rng.permutation(sites)]

    return deal


def _arranged(
    labels: Items, deal: _Deal, item_shares: Sequence[int] | None = None, copies: int = 1
) -> Arrangement:
    def arrange(sites: int, num_items: int, rng: np.random.Generator) -> tuple[Items, list[Items]]:
        distinct = sample_catalogue(labels, -(-num_items // copies), item_shares, rng)
        free = np.setdiff1d(np.arange(len(labels)), distinct)
        catalogue = rng.permutation(np.resize(distinct, num_items))
        return catalogue, [free[part] for part in deal(labels[free], sites, rng)]

    return arrange
