"""Arrays that are slow to compute, kept on disk under a key of all that they depend on."""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flwr_fsm.storage import atomic_write, cache_dir

FORMAT = 1


def digest(parts: Iterable[object]) -> str:
    """Return a hash of `parts`: the contents of arrays, and the `repr` of anything else."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(repr((part.dtype.str, part.shape)).encode())
            hasher.update(np.ascontiguousarray(part).data)
        else:
            hasher.update(repr(part).encode() + b"\0")
    return hasher.hexdigest()


def cached(name: str, key: Iterable[object], compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
    """Return `compute()`, which runs only if no whole file holds its result for `key`.

    The array is mapped read-only, so the processes of one machine share its memory.
    """
    path = cache_dir("features") / f"{name}-v{FORMAT}-{digest(key)[:32]}.npy"
    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except (FileNotFoundError, ValueError, EOFError):
        pass
    array = compute()
    with atomic_write(path) as file:
        np.save(file, array, allow_pickle=False)
    return np.asarray(np.load(path, mmap_mode="r"))
