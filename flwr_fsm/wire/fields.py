"""Named scalars and arrays as a list of arrays: a JSON heading, then the arrays in its order."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from flwr_fsm.arrays import Floats, Items, Mask
from flwr_fsm.errors import WireError
from flwr_fsm.wire.tensors import Tensors, pack, unpack

MAX_ARRAYS = 32
MAX_BYTES = 1 << 30
"""The largest request. Only one that carries a catalogue comes near it."""

_MAX_HEADING = 1 << 16
_T = TypeVar("_T")


def encode_text(text: str) -> NDArray[np.uint8]:
    return np.frombuffer(text.encode(errors="replace"), np.uint8)


def encode_fields(fields: Mapping[str, Any]) -> Tensors:
    """Pack JSON values and arrays. A field that is None is left out."""
    arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    scalars = {k: value for k, value in fields.items() if value is not None and k not in arrays}
    heading = json.dumps({**scalars, "arrays": list(arrays)}, default=lambda value: value.item())
    return (pack(encode_text(heading)), *map(pack, arrays.values()))


def encode_mask(mask: Mask) -> NDArray[Any]:
    """Return the items outside `mask`, or its bits where those are shorter."""
    outside = np.flatnonzero(~mask).astype(np.int32)
    return outside if 32 * len(outside) <= len(mask) else np.packbits(mask)


class Fields:
    """The untrusted fields of one request. Each accessor checks what it returns."""

    def __init__(self, tensors: Tensors) -> None:
        if not 0 < len(tensors) <= MAX_ARRAYS or len(tensors[0]) > _MAX_HEADING:
            raise WireError("the request has no heading, or is too large")
        if sum(map(len, tensors)) > MAX_BYTES:
            raise WireError(f"the request is larger than {MAX_BYTES:,} bytes")
        heading, *arrays = map(unpack, tensors)
        try:
            scalars = json.loads(heading.tobytes())
            self._values = scalars | dict(zip(scalars["arrays"], arrays, strict=True))
        except (ValueError, TypeError, LookupError, RecursionError) as error:
            raise WireError("the request's heading does not describe its arrays") from error

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def scalar(self, name: str, kind: type[_T]) -> _T:
        value = self._values.get(name)
        if type(value) is not kind:
            raise WireError(f"the request's {name} is missing, or is not a {kind.__name__}")
        return value

    def count(self, name: str, most: int = 2**31) -> int:
        value = self.scalar(name, int)
        if not 0 <= value <= most:
            raise WireError(f"the request's {name} is not between 0 and {most}")
        return value

    def array(self, name: str, kinds: str, ndim: int = 1) -> NDArray[Any]:
        array = self.scalar(name, np.ndarray)
        if array.ndim != ndim or array.dtype.kind not in kinds or not array.dtype.isnative:
            raise WireError(f"the request's {name} has the wrong type or shape")
        return array

    def indices(self, name: str, bound: int, *, distinct: bool = True) -> Items:
        """Return at most `bound` integers below `bound`."""
        array = self.array(name, "iu")
        if len(array) > bound or (len(array) and not 0 <= array.min() <= array.max() < bound):
            raise WireError(f"the request's {name} is too long, or out of range")
        if distinct and len(np.unique(array)) < len(array):
            raise WireError(f"the request's {name} repeats an entry")
        return frozen(array.astype(np.int64))

    def amounts(self, name: str, length: int, most: float = np.inf) -> Floats:
        """Return `length` finite numbers from 0 to `most`."""
        array = self.array(name, "f")
        if len(array) != length or not np.all(np.isfinite(array) & (array >= 0) & (array <= most)):
            raise WireError(f"the request's {name} is not {length} numbers from 0 to {most}")
        return array

    def mask(self, name: str, length: int) -> Mask:
        """Undo `encode_mask`."""
        array = self.array(name, "iu")
        if array.dtype == np.uint8:
            if len(array) != (length + 7) // 8:
                raise WireError(f"the request's {name} does not cover the catalogue")
            return frozen(np.unpackbits(array, count=length).view(bool))
        mask = np.ones(length, bool)
        mask[self.indices(name, length)] = False
        return frozen(mask)


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """Lock `array`: one decoded request serves every client in a process."""
    array.flags.writeable = False
    return array
