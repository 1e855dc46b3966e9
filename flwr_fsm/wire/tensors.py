"""Arrays to and from the bytes that Flower carries, which are NumPy's .npy format.

`np.load` believes a header, and allocates what it claims. Here a header only says how to view the
bytes that did arrive. Headers repeat, so each is built or parsed once.
"""

import io
import math
import re
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from flwr.app import Array
from numpy.typing import NDArray

from flwr_fsm.errors import WireError

Tensors: TypeAlias = tuple[bytes, ...]
"""The arrays of one message, packed."""

_PREAMBLE = 10
_MAX_HEADER = 512
_HEADER = re.compile(
    rb"\x93NUMPY\x01\x00..\{'descr': '(\|[biu]1|[<>][iuf][248])', 'fortran_order': (True|False), "
    rb"'shape': \(((?:\d{1,9}, ?){0,7}\d{0,9})\), \} *\n",
    re.DOTALL,
)


def pack(array: NDArray[Any]) -> bytes:
    """Return the bytes that `np.load` reads back as `array`."""
    return _header(array.dtype, array.shape) + array.tobytes()


def unpack(data: bytes) -> NDArray[Any]:
    """Return a read-only view of untrusted bytes, if they are an array of plain numbers."""
    start = _PREAMBLE + int.from_bytes(data[8:_PREAMBLE], "little")
    dtype, shape, strides, size = _layout(data[: min(start, _MAX_HEADER)])
    if len(data) - start != size:
        raise WireError("an array is not of the size that its header claims")
    return np.ndarray(shape, dtype, data, start, strides)


def decode_array(array: Array, shape: tuple[int, ...]) -> NDArray[Any]:
    """Return an untrusted Flower array, read-only, if it is numeric and has this shape."""
    decoded = unpack(array.data)
    if decoded.shape != tuple(shape):
        raise WireError(f"an array has the shape {decoded.shape}, not {tuple(shape)}")
    return decoded


@lru_cache(maxsize=1024)
def _header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    if dtype.hasobject:
        raise WireError("an array of Python objects cannot be sent")
    fields = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), fields)
    return buffer.getvalue()


@lru_cache(maxsize=1024)
def _layout(header: bytes) -> tuple[np.dtype[Any], tuple[int, ...], tuple[int, ...] | None, int]:
    match = _HEADER.fullmatch(header)
    if match is None:
        raise WireError("the bytes are not an array of plain numbers")
    dtype = np.dtype(match[1].decode())
    shape = tuple(map(int, re.findall(rb"\d+", match[3])))
    if math.prod(filter(None, shape)) > 2**40:
        raise WireError("an array is not of the size that its header claims")
    by_column = tuple(dtype.itemsize * math.prod(shape[:axis]) for axis in range(len(shape)))
    return (
        dtype,
        shape,
        by_column if match[2] == b"True" else None,
        dtype.itemsize * math.prod(shape),
    )
