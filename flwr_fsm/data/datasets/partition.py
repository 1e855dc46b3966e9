"""How a labelled dataset is dealt out: records to clients, and items to the catalogue."""

import math
from collections.abc import Sequence

import numpy as np

from flwr_fsm.arrays import Items
from flwr_fsm.errors import InputError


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
            np.arange(clients), _apportion(len(rows), rng.dirichlet([alpha] * clients).tolist())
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
    for label, count in enumerate(_apportion(num_items, class_shares)):
        rows = np.flatnonzero(labels == label)
        if count > len(rows):
            raise InputError(
                f"a catalogue of {num_items} items needs {count} of class {label}, "
                f"which has {len(rows)}"
            )
        chosen.append(rng.permutation(rows)[:count])
    return rng.permutation(np.concatenate(chosen))


def _apportion(total: int, shares: Sequence[float]) -> Items:
    ends = np.rint(np.cumsum(shares) * (total / sum(shares))).astype(np.int64)
    return np.asarray(np.diff(ends, prepend=0))
