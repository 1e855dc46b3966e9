"""Reads the arrays of an untrusted reply."""

from collections.abc import Mapping

import numpy as np
from flwr.app import Message

from flwr_fsm import wire
from flwr_fsm.valuation.horizontal.layout import Model


def read_arrays(reply: Message, shapes: Mapping[str, tuple[int, ...]]) -> Model:
    """Return the reply's one record of finite arrays with these names and shapes.

    Raises `WireError`, with the cause, if it holds anything else.
    """
    if reply.has_error():
        raise wire.WireError(wire.printable(str(reply.error.reason)))
    records = list(reply.content.array_records.values())
    if len(records) != 1 or set(records[0]) != set(shapes):
        raise wire.WireError("the reply is not one ArrayRecord with the expected names")
    arrays = {key: wire.decode_array(records[0][key], shape) for key, shape in shapes.items()}
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise wire.WireError("an array holds NaN or infinity")
    return arrays
