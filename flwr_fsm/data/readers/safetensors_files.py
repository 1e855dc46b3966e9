"""Tensors as Hugging Face's libraries save them."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, deserialize

from flwr_fsm.data.readers.numpy_files import read_archive
from flwr_fsm.data.readers.table import Table
from flwr_fsm.errors import InputError

_TYPES = {f"{kind}{bits}": f"<{kind.lower()}{bits // 8}" for kind in "FIU" for bits in (16, 32, 64)}
_TYPES |= {"BOOL": "?", "I8": "i1", "U8": "u1", "BF16": "<u2"}


def read_safetensors(path: Path) -> Table:
    try:
        tensors = deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
    except SafetensorError as error:
        raise InputError(f"{path}: cannot be read as safetensors ({error})") from error
    arrays = {name: _array(path, name, tensor) for name, tensor in sorted(tensors)}
    return read_archive(arrays, str(path))


def _array(path: Path, name: str, tensor: dict[str, Any]) -> NDArray[Any]:
    if (kind := tensor["dtype"]) not in _TYPES:
        raise InputError(f"{path}: {name!r} has the type {kind}. Save it as float32")
    array = np.frombuffer(tensor["data"], _TYPES[kind]).reshape(tensor["shape"])
    # NumPy has no bfloat16, which is the upper half of a float32.
    return (array.astype(np.uint32) << 16).view(np.float32) if kind == "BF16" else array
