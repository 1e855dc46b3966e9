"""Packed arrays in and out of Flower messages, under the names that `NumPyClient` apps use.

Flower's own converters give the same content, but rebuild every record several times over.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.common import Code, FitRes

from flwr_fsm.wire.replies import Answer, Failure, printable
from flwr_fsm.wire.requests import MARK
from flwr_fsm.wire.tensors import Tensors, WireError

TENSOR_TYPE = "numpy.ndarray"

_NO_ARRAYS = ArrayRecord()
_NO_METRICS = ConfigRecord()
_ONE_EXAMPLE = MetricRecord({"num_examples": 1})
_SUCCESS = ConfigRecord({"code": Code.OK.value, "message": "Success"})
_REPLY = {
    "fitres.parameters": ArrayRecord,
    "fitres.metrics": ConfigRecord,
    "fitres.num_examples": MetricRecord,
    "fitres.status": ConfigRecord,
}


def request_content(tensors: Tensors, config: Mapping[str, Any]) -> RecordDict:
    """Return the content of a ``train`` message that calls a `NumPyClient`'s `fit`."""
    return RecordDict(
        {
            "fitins.parameters": _shared_record(tensors).copy(),
            "fitins.config": _config_record(tuple(config.items())).copy(),
        }
    )


def is_selection_request(message: Message) -> bool:
    """Tell whether `message` comes from a flwr-fsm strategy."""
    config = message.content.get("fitins.config") if message.has_content() else None
    return isinstance(config, ConfigRecord) and MARK in config


def read_request(message: Message) -> tuple[Tensors, dict[str, Any]]:
    """Return the packed arrays and the config of an untrusted request."""
    content = message.content
    arrays, config = content.get("fitins.parameters"), content.get("fitins.config")
    if type(arrays) is not ArrayRecord or type(config) is not ConfigRecord:
        raise WireError("the request lacks its arrays or its config")
    return tuple([array.data for array in arrays.values()]), dict(config.items())


def reply_content(
    tensors: Iterable[bytes], num_examples: int, metrics: Mapping[str, Any]
) -> RecordDict:
    """Return the content of the reply that Flower would build from the result of `fit`."""
    examples = _ONE_EXAMPLE.copy()
    if num_examples != 1:
        examples["num_examples"] = num_examples
    return RecordDict(
        {
            "fitres.metrics": ConfigRecord(dict(metrics)) if metrics else _NO_METRICS.copy(),
            "fitres.num_examples": examples,
            "fitres.parameters": _record(tensors),
            "fitres.status": _SUCCESS.copy(),
        }
    )


def read_reply(message: Message) -> Answer:
    """Return the packed arrays of an untrusted reply, if it holds those and nothing else."""
    if message.has_error():
        return Failure("error", printable(str(message.error.reason)))
    records: dict[str, Any] = dict(message.content.items())
    if {name: type(record) for name, record in records.items()} != _REPLY:
        return Failure("invalid", "the reply has missing, extra or mistyped records")
    arrays, metrics, examples, status = [records[name] for name in _REPLY]
    if examples.keys() != {"num_examples"} or status.keys() != {"code", "message"}:
        return Failure("invalid", "the reply has missing or extra keys")
    tensors = [array.data for array in arrays.values()]
    return _answer(tensors, examples["num_examples"], len(metrics), status["code"])


def fit_result(result: FitRes) -> Answer:
    """Do as `read_reply`, on the legacy API."""
    tensors = list(result.parameters.tensors)
    return _answer(tensors, result.num_examples, len(result.metrics), result.status.code.value)


def _answer(tensors: list[bytes], num_examples: object, num_metrics: int, code: object) -> Answer:
    if code != Code.OK.value:
        return Failure("invalid", "the reply's status is not OK")
    if num_metrics:
        return Failure("invalid", "the reply carries metrics")
    if num_examples != 1:
        return Failure("invalid", "the reply claims an example count other than 1")
    return tensors


def _record(tensors: Iterable[bytes]) -> ArrayRecord:
    record = _NO_ARRAYS.copy()
    for position, data in enumerate(tensors):
        # Array's constructor sorts out three signatures, which takes longer than a small ballot.
        array = Array.__new__(Array)
        vars(array).update(dtype="", shape=(), stype=TENSOR_TYPE, data=data)
        record[str(position)] = array
    return record


_shared_record = lru_cache(maxsize=1)(_record)


@lru_cache(maxsize=16384)
def _config_record(entries: tuple[tuple[str, Any], ...]) -> ConfigRecord:
    return ConfigRecord(dict(entries))
