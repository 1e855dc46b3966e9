"""A folder of arrays that is read back only if no byte of it has changed."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flwr_fsm.storage import atomic_write

_INDEX = "entry.json"


def save_sealed(folder: Path, about: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
    """Write the arrays, and last of all an index of JSON values and checksums."""
    folder.mkdir(mode=0o700, exist_ok=True)
    for name, array in arrays.items():
        with atomic_write(folder / f"{name}.npy") as file:
            np.save(file, array, allow_pickle=False)
    index = {**about, "arrays": {name: checksum(folder / f"{name}.npy") for name in arrays}}
    with atomic_write(folder / _INDEX) as file:
        file.write(json.dumps({**index, "seal": _seal(index)}).encode())


def load_sealed(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the JSON values and the mapped arrays, or raise `ValueError` or `OSError`."""
    index = json.loads((folder / _INDEX).read_bytes())
    if not isinstance(index, dict) or index.pop("seal", None) != _seal(index):
        raise ValueError(f"{folder / _INDEX} is damaged")
    paths = {name: folder / f"{name}.npy" for name in index["arrays"]}
    if {name: checksum(path) for name, path in paths.items()} != index["arrays"]:
        raise ValueError(f"an array in {folder} is damaged")
    return index, {name: np.load(path, mmap_mode="r") for name, path in paths.items()}


def checksum(path: Path) -> int:
    """Return a file's CRC. That finds damage, at a speed that every message can afford."""
    return zlib.crc32(np.memmap(path, mode="r").data)


def _seal(index: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(index).encode())
