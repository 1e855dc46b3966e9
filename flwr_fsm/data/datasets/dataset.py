"""A benchmark dataset, and the selection problems drawn from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.checks import as_seed
from flwr_fsm.data.datasets.partition import Partitioner, partition, sample_catalogue
from flwr_fsm.data.embedding import Pixels
from flwr_fsm.errors import InputError, check_word

MAX_SIMILARITIES = 4_000_000_000
"""The most records × items of one problem: 16 GB of float32."""

SETUPS = ("paper", "matched", "shifted")
SHIFTED_CLASSES = 3

Arrangement: TypeAlias = Callable[[int, int, np.random.Generator], tuple[Items, list[Items]]]
"""From the numbers of clients and of items, the catalogue's rows and each client's."""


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
    arrangement: Arrangement | None = None
    """For a problem that deals itself out, whatever the set-up and the partition."""

    def split(
        self,
        clients: int = 60,
        alpha: float | Partitioner = 0.5,
        num_items: int = 500,
        seed: int = 0,
        *,
        setup: str = "paper",
        records: int = 0,
    ) -> "Split":
        """Draw a catalogue, and deal records to `clients`.

        Parameters
        ----------
        alpha
            The α of a Dirichlet partition, or another partitioner.
        setup
            ``paper``: the clients hold every row, the catalogue's among them. ``matched``: they
            hold the other rows. ``shifted``: of those, only three classes drawn by the seed.
        records
            The most records that the clients hold, on average. 0 is no limit.
        """
        labels = np.asarray(self.labels)
        for_items, for_clients, for_pool = np.random.default_rng(as_seed(seed)).spawn(3)
        if self.arrangement:
            catalogue, dealt = self.arrangement(clients, num_items, for_items)
        else:
            catalogue = sample_catalogue(labels, num_items, self.class_shares, for_items)
            pool = _pool(labels, catalogue, setup, records * clients, for_pool)
            dealt = [pool[part] for part in partition(labels[pool], clients, alpha, for_clients)]
        if (held := sum(map(len, dealt))) * len(catalogue) > MAX_SIMILARITIES:
            raise InputError(
                f"{held:,} records × {len(catalogue):,} items is over the limit of "
                f"{MAX_SIMILARITIES:,} similarities: lower num_items"
            )
        return Split(self, catalogue, dealt)


def _pool(
    labels: Items, catalogue: Items, setup: str, most: int, rng: np.random.Generator
) -> Items:
    """Return the rows that the clients share among them."""
    pool = np.arange(len(labels))
    if check_word("setup", setup, SETUPS) != "paper":
        pool = np.setdiff1d(pool, catalogue)
    if setup == "shifted":
        pool = pool[np.isin(labels[pool], rng.permutation(np.unique(labels))[:SHIFTED_CLASSES])]
    return np.sort(rng.permutation(pool)[:most]) if most else pool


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
