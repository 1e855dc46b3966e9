"""Packed arrays in and out of Flower messages, under the names that `NumPyClient` apps use.

Flower's constructors and converters give the same messages, but they check every entry on every
access, which costs more than a small ballot does. So this file, and no other, fills and reads
messages and records directly. Tests pin the result to what Flower gives.
"""

import time
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from flwr.app import (
    Array,
    ArrayRecord,
    ConfigRecord,
    Message,
    MessageType,
    Metadata,
    MetricRecord,
    RecordDict,
)
from flwr.common import Code, FitRes

from flwr_fsm.wire.replies import Answer, Failure, printable
from flwr_fsm.wire.requests import MARK
from flwr_fsm.wire.tensors import Tensors, WireError

TENSOR_TYPE = "numpy.ndarray"
CONFIG = "fitins.config"

_Record = TypeVar("_Record", RecordDict, ArrayRecord, ConfigRecord, MetricRecord)
_BLANKS = {kind: vars(kind()) for kind in (RecordDict, ArrayRecord, ConfigRecord, MetricRecord)}
_OK = Code.OK.value
_REPLY = ["fitres.parameters", "fitres.metrics", "fitres.num_examples", "fitres.status"]
_REPLY_TYPES = [ArrayRecord, ConfigRecord, MetricRecord, ConfigRecord]


def request_messages(
    tensors: Tensors, configs: Mapping[int, Mapping[str, Any]], ttl: float, group: str
) -> list[Message]:
    """Return, for each node id, a ``train`` message that calls a `NumPyClient`'s `fit`."""
    heading = vars(Message(RecordDict(), 0, MessageType.TRAIN, ttl=ttl, group_id=group).metadata)
    arrays = _arrays(tensors)
    return [
        _message(
            {**heading, "_dst_node_id": node_id},
            {
                "fitins.parameters": _record(ArrayRecord, arrays.copy()),
                CONFIG: _record(ConfigRecord, {**config}),
            },
        )
        for node_id, config in configs.items()
    ]


def is_selection_request(message: Message) -> bool:
    """Tell whether `message` comes from a flwr-fsm strategy."""
    config = _entries(message.content).get(CONFIG) if message.has_content() else None
    return type(config) is ConfigRecord and MARK in _entries(config)


def read_request(message: Message) -> tuple[Tensors, dict[str, Any]]:
    """Return the packed arrays and the config of an untrusted request."""
    records = _entries(message.content)
    arrays, config = records.get("fitins.parameters"), records.get(CONFIG)
    if type(arrays) is not ArrayRecord or type(config) is not ConfigRecord:
        raise WireError("the request lacks its arrays or its config")
    return tuple([array.data for array in _entries(arrays).values()]), _entries(config)


def reply_message(
    request: Message,
    tensors: Iterable[bytes],
    num_examples: int = 1,
    metrics: Mapping[str, Any] | None = None,
) -> Message:
    """Return the reply that Flower would build from the result of `fit`."""
    sent, now = vars(request.metadata), time.time()
    heading = {
        **sent,
        "_message_id": "",
        "_reply_to_message_id": sent["_message_id"],
        "_src_node_id": sent["_dst_node_id"],
        "_dst_node_id": sent["_src_node_id"],
        "_src_task_id": sent["_dst_task_id"],
        "_dst_task_id": sent["_src_task_id"],
        "_created_at": now,
        "_ttl": sent["_created_at"] + sent["_ttl"] - now,
        "_delivered_at": "",
    }
    records = {
        "fitres.metrics": ConfigRecord(dict(metrics)) if metrics else _record(ConfigRecord, {}),
        "fitres.num_examples": _record(MetricRecord, {"num_examples": num_examples}),
        "fitres.parameters": _record(ArrayRecord, _arrays(tensors)),
        "fitres.status": _record(ConfigRecord, {"code": _OK, "message": "Success"}),
    }
    return _message(heading, records)


def read_reply(message: Message) -> Answer:
    """Return the packed arrays of an untrusted reply, if it holds those and nothing else."""
    if message.has_error():
        return Failure("error", printable(str(message.error.reason)))
    records = _entries(message.content)
    parts = [*map(records.get, _REPLY)]
    if len(records) != len(parts) or [*map(type, parts)] != _REPLY_TYPES:
        return Failure("invalid", "the reply has missing, extra or mistyped records")
    arrays, metrics, examples, status = map(_entries, parts)
    if examples.keys() != {"num_examples"} or status.keys() != {"code", "message"}:
        return Failure("invalid", "the reply has missing or extra keys")
    tensors = [array.data for array in arrays.values()]
    return _answer(tensors, examples["num_examples"], len(metrics), status["code"])


def fit_result(result: FitRes) -> Answer:
    """Do as `read_reply`, on the legacy API."""
    tensors = list(result.parameters.tensors)
    return _answer(tensors, result.num_examples, len(result.metrics), result.status.code.value)


def copy_content(content: RecordDict) -> RecordDict:
    """Return new records around the same arrays and values."""
    records = _entries(content).items()
    return _record(RecordDict, {k: _record(type(r), _entries(r).copy()) for k, r in records})


def _answer(tensors: list[bytes], num_examples: object, num_metrics: int, code: object) -> Answer:
    if code != _OK:
        return Failure("invalid", "the reply's status is not OK")
    if num_metrics:
        return Failure("invalid", "the reply carries metrics")
    if num_examples != 1:
        return Failure("invalid", "the reply claims an example count other than 1")
    return tensors


def _entries(record: object) -> dict[str, Any]:
    entries: dict[str, Any] = record.__dict__["_data"]
    return entries


def _record(kind: type[_Record], entries: dict[str, Any]) -> _Record:
    record = object.__new__(kind)
    record.__dict__ = {**_BLANKS[kind], "_data": entries}
    return record


def _message(heading: dict[str, Any], records: dict[str, Any]) -> Message:
    message, metadata = object.__new__(Message), object.__new__(Metadata)
    metadata.__dict__ = heading
    content = _record(RecordDict, records)
    message.__dict__ = {"_metadata": metadata, "_content": content, "_error": None}
    return message


def _arrays(tensors: Iterable[bytes]) -> dict[str, Array]:
    arrays = {}
    for position, data in enumerate(tensors):
        arrays[str(position)] = array = object.__new__(Array)
        array.__dict__.update(dtype="", shape=(), stype=TENSOR_TYPE, data=data)
    return arrays
