"""Packed arrays in and out of Flower messages, under the names that `NumPyClient` apps use."""

from collections.abc import Iterable, Mapping
from typing import Any

from flwr.app import (
    Array,
    ArrayRecord,
    ConfigRecord,
    Message,
    MessageType,
    MetricRecord,
    RecordDict,
)
from flwr.common import Code, FitRes

from flwr_fsm.errors import WireError
from flwr_fsm.flower_internals import FIT_ARRAYS, FIT_CONFIG, FIT_REPLY
from flwr_fsm.wire.replies import Answer, Failure, printable
from flwr_fsm.wire.requests import MARK
from flwr_fsm.wire.tensors import Tensors

TENSOR_TYPE = "numpy.ndarray"
CONFIG = FIT_CONFIG

_OK = Code.OK.value
_REPLY_TYPES = [ConfigRecord, MetricRecord, ArrayRecord, ConfigRecord]


def request_messages(
    tensors: Tensors, configs: Mapping[int, Mapping[str, Any]], ttl: float, group: str
) -> list[Message]:
    """Return, for each node id, a ``train`` message that calls a `NumPyClient`'s `fit`."""
    arrays = _arrays(tensors)  # One for all, as in Flower's own strategies.
    return [
        Message(
            RecordDict({FIT_ARRAYS: arrays, CONFIG: ConfigRecord(dict(config))}),
            node_id,
            MessageType.TRAIN,
            ttl=ttl,
            group_id=group,
        )
        for node_id, config in configs.items()
    ]


def is_selection_request(message: Message) -> bool:
    """Tell whether `message` comes from a flwr-fsm strategy."""
    config = message.content.get(CONFIG) if message.has_content() else None
    return type(config) is ConfigRecord and MARK in config


def read_request(message: Message) -> tuple[Tensors, dict[str, Any]]:
    """Return the packed arrays and the config of an untrusted request."""
    arrays, config = map(message.content.get, (FIT_ARRAYS, CONFIG))
    if type(arrays) is not ArrayRecord or type(config) is not ConfigRecord:
        raise WireError("the request lacks its arrays or its config")
    return tuple([array.data for array in arrays.values()]), dict(config.items())


def reply_message(
    request: Message,
    tensors: Iterable[bytes],
    num_examples: int = 1,
    metrics: Mapping[str, Any] | None = None,
) -> Message:
    """Return the reply that Flower would build from the result of `fit`."""
    records: tuple[ArrayRecord | ConfigRecord | MetricRecord, ...] = (
        ConfigRecord(dict(metrics or {})),
        MetricRecord({"num_examples": num_examples}),
        _arrays(tensors),
        ConfigRecord({"code": _OK, "message": "Success"}),
    )
    return Message(RecordDict(dict(zip(FIT_REPLY, records, strict=True))), reply_to=request)


def read_reply(message: Message) -> Answer:
    """Return the packed arrays of an untrusted reply, if it holds those and nothing else."""
    if message.has_error():
        return Failure("error", printable(str(message.error.reason)))
    records = message.content
    parts: list[Any] = [*map(records.get, FIT_REPLY)]
    if len(records) != len(parts) or [*map(type, parts)] != _REPLY_TYPES:
        return Failure("invalid", "the reply has missing, extra or mistyped records")
    metrics, examples, arrays, status = parts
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
    copies: dict[str, Any] = {name: type(record)() for name, record in content.items()}
    for name, record in content.items():
        copies[name].update(record)
    return RecordDict(copies)


def _answer(tensors: list[bytes], num_examples: object, num_metrics: int, code: object) -> Answer:
    if code != _OK:
        return Failure("invalid", "the reply's status is not OK")
    if num_metrics:
        return Failure("invalid", "the reply carries metrics")
    if num_examples != 1:
        return Failure("invalid", "the reply claims an example count other than 1")
    return tensors


def _arrays(tensors: Iterable[bytes]) -> ArrayRecord:
    record = ArrayRecord()
    for position, data in enumerate(tensors):
        record[str(position)] = Array("", (), TENSOR_TYPE, data)
    return record
