"""Arrays that are slow to compute, kept on disk under a key of all that they depend on."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flwr_fsm.data.sealed import checksum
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
    seal = cache_dir("checksums") / path.stem
    with suppress(FileNotFoundError, ValueError, EOFError):
        # Release 0.1.0 kept no checksums.
        if not seal.exists() or seal.read_bytes() == b"%d" % checksum(path):
            return np.asarray(np.load(path, mmap_mode="r"))
    array = compute()
    with atomic_write(path) as file:
        np.save(file, array, allow_pickle=False)
    with atomic_write(seal) as file:
        file.write(b"%d" % checksum(path))
    return np.asarray(np.load(path, mmap_mode="r"))
