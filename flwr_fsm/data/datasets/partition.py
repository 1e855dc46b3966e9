"""How a labelled dataset is dealt out: records to clients, and items to the catalogue."""

import inspect
import math
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from flwr_fsm.arrays import Items
from flwr_fsm.checks import as_items
from flwr_fsm.errors import InputError

Partitioner: TypeAlias = Callable[[Items, int, np.random.Generator], Sequence[Items]]
"""From the records' labels and the number of clients, each client's positions among them."""


def partition(
    labels: Items, clients: int, rule: float | Partitioner, rng: np.random.Generator
) -> list[Items]:
    """Deal the records out by a partitioner, or by a Dirichlet partition of this α."""
    if not callable(rule):
        return dirichlet_partition(labels, clients, rule, rng)
    parts = [as_items(part, len(labels), "a partition") for part in rule(labels, clients, rng)]
    if len(parts) != clients or not all(map(len, parts)):
        raise InputError(
            f"the partitioner must give each of {clients} clients a record, but it gave "
            f"{sum(map(bool, map(len, parts)))} of its {len(parts)} partitions any"
        )
    return parts


def as_partitioner(factory: Callable[..., Any], **options: Any) -> Partitioner:
    """Adapt a `Partitioner` that takes options, or a partitioner class of Flower Datasets."""

    def plain(labels: Items, clients: int, rng: np.random.Generator) -> Sequence[Items]:
        return list(factory(labels, clients, rng, **options))

    def flowers(labels: Items, clients: int, rng: np.random.Generator) -> Sequence[Items]:
        given = {
            "num_partitions": clients,
            "partition_by": "label",
            "seed": int(rng.integers(2**31)),
        }
        taken = inspect.signature(factory).parameters
        built = factory(**{name: value for name, value in given.items() if name in taken} | options)
        rows = rng.permutation(len(labels))  # Some cut the rows as they come.
        built.dataset = import_module("datasets").Dataset.from_dict(
            {"row": rows, "label": labels[rows]}
        )
        return [np.array(built.load_partition(n)[:]["row"]) for n in range(built.num_partitions)]

    return flowers if hasattr(factory, "load_partition") else plain


def dirichlet_partition(
    labels: Items, clients: int, alpha: float, rng: np.random.Generator
) -> list[Items]:
    """Split each class among the clients in shares drawn from Dirichlet(α); return their rows.

    A small α gives each client few classes, and 100 is nearly iid. A client that draws no record
    takes one from the largest client.
    """
    if not 1 <= clients <= len(labels):
        raise InputError(f"clients must be from 1 to the {len(labels)} records, not {clients}")
    if not 0 < alpha < math.inf:
        raise InputError(f"alpha must be a positive number, not {alpha}")
    owners = np.empty(len(labels), np.int64)
    for label in np.unique(labels):
        rows = rng.permutation(np.flatnonzero(labels == label))
        owners[rows] = np.repeat(
            np.arange(clients), apportion(len(rows), rng.dirichlet([alpha] * clients).tolist())
        )
    sizes = np.bincount(owners, minlength=clients)
    for client in np.flatnonzero(sizes == 0):
        donor = sizes.argmax()
        owners[rng.choice(np.flatnonzero(owners == donor))] = client
        sizes[donor] -= 1
        sizes[client] = 1
    return np.split(np.argsort(owners, kind="stable"), np.cumsum(sizes)[:-1])


def sample_catalogue(
    labels: Items, num_items: int, class_shares: Sequence[float] | None, rng: np.random.Generator
) -> Items:
    """Return `num_items` rows in random order: uniformly, or from each class by its share.

    The catalogue is the whole dataset if that is no larger.
    """
    if num_items < 1:
        raise InputError(f"num_items must be at least 1, not {num_items}")
    if class_shares is None or num_items >= len(labels):
        return rng.permutation(len(labels))[:num_items]
    chosen = []
    for label, count in enumerate(apportion(num_items, class_shares)):
        rows = np.flatnonzero(labels == label)
        if count > len(rows):
            raise InputError(
                f"a catalogue of {num_items} items needs {count} of class {label}, "
                f"which has {len(rows)}"
            )
        chosen.append(rng.permutation(rows)[:count])
    return rng.permutation(np.concatenate(chosen))


def apportion(total: int, shares: Sequence[float]) -> Items:
    """Split `total` into whole numbers in about these proportions."""
    ends = np.rint(np.cumsum(shares) * (total / sum(shares))).astype(np.int64)
    return np.asarray(np.diff(ends, prepend=0))
