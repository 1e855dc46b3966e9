"""A benchmark dataset, and the selection problems drawn from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.checks import as_seed
from flwr_fsm.data.datasets.partition import dirichlet_partition, sample_catalogue
from flwr_fsm.data.embedding import Pixels
from flwr_fsm.errors import InputError

MAX_SIMILARITIES = 4_000_000_000
"""The most records × items of one problem: 16 GB of float32."""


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
        seed = as_seed(seed)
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
