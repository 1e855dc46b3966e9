"""The data and reference values that many runs share."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.data.datasets import Dataset, Split
from flwr_fsm.data.datasets.dataset import MAX_SIMILARITIES
from flwr_fsm.data.datasets.partition import as_partitioner
from flwr_fsm.data.feature_cache import digest
from flwr_fsm.errors import InputError
from flwr_fsm.experiment.choices import Choice
from flwr_fsm.experiment.runs.cell import Cell
from flwr_fsm.experiment.runs.quality import Scale, greedy_utility, random_utility
from flwr_fsm.objectives import FacilityLocation


@dataclass(frozen=True, eq=False)
class Problem:
    """A dataset dealt out to clients. In any run, the honest clients are the first ones."""

    catalogue: Items
    """Each item's row in the dataset."""
    records: list[Items]
    """Each client's rows in the dataset."""
    similarities: list[Floats]
    scales: dict[int, Scale]
    """The scale of `quality`, by the number of honest clients."""
    among_items: Floats | None = None
    """The catalogue's similarities to itself, if a strategy takes them."""

    @property
    def sizes(self) -> list[int]:
        return list(map(len, self.similarities))


def split_of(dataset: Dataset, cell: Cell) -> Split:
    """Deal `dataset` out as `cell` says."""
    alpha = cell.alpha
    rule = as_partitioner(alpha.factory, **alpha.options) if isinstance(alpha, Choice) else alpha
    return dataset.split(
        cell.clients, rule, cell.num_items, cell.seed, setup=cell.setup, records=cell.records
    )


def build_problem(dataset: Dataset, cells: Iterable[Cell]) -> Problem:
    """Return the problem that these settled `cells` share."""
    first, *_ = cells = list(cells)
    assert first.rank is not None
    split = split_of(dataset, first)
    similarities = [np.asarray(matrix, np.float32) for matrix in split.similarities()]
    objectives = [FacilityLocation(matrix) for matrix in similarities]
    random = np.array([random_utility(matrix, first.rank) for matrix in similarities])
    scales = {
        honest: Scale(
            float(random[:honest].mean()), greedy_utility(objectives[:honest], first.rank)
        )
        for honest in {cell.honest for cell in cells}
    }
    among_items = None
    if any(cell.taken(similarity=None) for cell in cells):
        if first.num_items**2 > MAX_SIMILARITIES:
            raise InputError(f"{first.num_items:,} items are too many to compare with each other")
        among_items = np.asarray(dataset.similarity(split.catalogue, split.catalogue), np.float32)
    return Problem(split.catalogue, split.records, similarities, scales, among_items)


def load_dataset(choice: Choice, data_dir: Path | None) -> tuple[Choice, Dataset]:
    """Load a dataset, and add a hash of its contents to `choice`."""
    dataset = choice(data_dir)
    if not isinstance(dataset, Dataset):
        raise InputError(f"{choice.name} must return a Dataset, not {type(dataset).__name__}")
    rows = np.arange(len(dataset.labels))
    with threadpool_limits(1):  # The number of threads could change the last bit.
        probe = np.asarray(dataset.similarity(rows, rows[:4]))
    if probe.shape != (len(rows), len(rows[:4])):
        raise InputError(
            f"the similarity of {choice.name} must be records × items, but for {len(rows)} records "
            f"and {len(rows[:4])} items it has shape {probe.shape}"
        )
    contents = [choice.fingerprint, np.asarray(dataset.labels), dataset.class_shares, probe]
    return replace(choice, fingerprint=digest(contents)), dataset


def settle(cell: Cell, choice: Choice, dataset: Dataset) -> Cell:
    """Fill in what depends on the loaded dataset, and refuse what it cannot serve."""
    size, rank = len(dataset.labels), cell.rank or dataset.rank
    if cell.clients > size:
        raise InputError(f"{cell.clients} clients is more than the {size} records of {choice.name}")
    if rank > (num_items := min(cell.num_items, size)):
        raise InputError(f"rank {rank} is more than the {num_items} items of the catalogue")
    return replace(cell, dataset=choice, rank=rank, num_items=num_items)
