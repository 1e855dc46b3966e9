"""The one place that encodes, decodes and validates messages.

A request is a Flower ``train`` message that an unmodified `NumPyClient` can answer. Its arrays hold
the question and are the same for every site; its config holds the format's version, the site's
seed and the catalogue's fingerprint. A reply holds arrays alone.
"""

from flwr_fsm.errors import REFUSED, WireError
from flwr_fsm.wire.fields import MAX_BYTES
from flwr_fsm.wire.records import (
    CONFIG,
    TENSOR_TYPE,
    copy_content,
    fit_result,
    is_selection_request,
    read_reply,
    read_request,
    reply_message,
    request_messages,
)
from flwr_fsm.wire.replies import (
    NO_CATALOGUE,
    Answer,
    Failure,
    Introduction,
    decode_ballot,
    decode_introduction,
    decode_reply,
    encode_ballot,
    encode_introduction,
    encode_sums,
    printable,
)
from flwr_fsm.wire.requests import (
    Question,
    RollCall,
    SiteConfig,
    Topic,
    decode_question,
    decode_roll_call,
    decode_topic,
    encode_question,
)
from flwr_fsm.wire.tensors import Tensors, decode_array, pack, unpack

__all__ = [
    "CONFIG",
    "MAX_BYTES",
    "NO_CATALOGUE",
    "REFUSED",
    "TENSOR_TYPE",
    "Answer",
    "Failure",
    "Introduction",
    "Question",
    "RollCall",
    "SiteConfig",
    "Tensors",
    "Topic",
    "WireError",
    "copy_content",
    "decode_array",
    "decode_ballot",
    "decode_introduction",
    "decode_question",
    "decode_reply",
    "decode_roll_call",
    "decode_topic",
    "encode_ballot",
    "encode_introduction",
    "encode_question",
    "encode_sums",
    "fit_result",
    "is_selection_request",
    "pack",
    "printable",
    "read_reply",
    "read_request",
    "reply_message",
    "request_messages",
    "unpack",
]
