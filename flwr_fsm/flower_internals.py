"""All that we use of Flower beyond its public API. tests/test_flower_internals.py pins each."""

import inspect
import re
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from importlib import import_module
from types import FrameType
from typing import Any, NamedTuple

import flwr
import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Message, RecordDict
from flwr.common.config import parse_config_args
from flwr.common.constant import SUPERLINK_NODE_ID, ErrorCode
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, RECORD_KEY_STATE
from flwr.server.client_proxy import ClientProxy
from flwr.server.server import fit_clients
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD, Key
from numpy.typing import NDArray

from flwr_fsm.temporary import attribute

__all__ = ["fit_clients", "parse_config_args"]

FLOWER_VERSION = tuple(map(int, flwr.__version__.split(".")[:2]))
_MOVED = FLOWER_VERSION >= (1, 32)
telemetry: Any = import_module("flwr.supercore.telemetry" if _MOVED else "flwr.common.telemetry")
FlowerRun: Any = import_module("flwr.supercore.run" if _MOVED else "flwr.common.typing").Run

FIT_ARRAYS, FIT_CONFIG = "fitins.parameters", "fitins.config"
"""The records of a ``train`` message that Flower hands to a `NumPyClient`'s `fit`."""

FIT_REPLY = ("fitres.metrics", "fitres.num_examples", "fitres.parameters", "fitres.status")
"""The records in which Flower returns the result of `fit`."""

CLIENT_RAISED = ErrorCode.CLIENT_APP_RAISED_EXCEPTION

NO_HANDLER = "No train function registered"
APP_NOT_LOADED = "attempting to load `ClientApp`"
"""Words of the errors that a SuperNode sends in its app's place."""

REMOTE_GRIDS = ("HttpGrid", "GrpcGrid")
"""A SuperLink's, since Flower 1.35 and before. They go by name, as importing them takes 50 MB."""

POLL_SECONDS = {**dict.fromkeys(REMOTE_GRIDS, 0.3), "InMemoryGrid": 0.03}
"""Seconds between our looks for replies. Flower's own, 3 and 0.1, waste up to half of a round."""

_DP_WRAPPERS = ("flwr.serverapp.strategy.dp_", "flwr.server.strategy.dp")
_BASE_LOOP = "flwr.serverapp.strategy.strategy", "start"


def error_text(reason: str) -> str:
    """Return an exception's text, without the class and brackets that a SuperNode puts round it."""
    return re.sub(r"^<class '[\w.]+'>:<'(.*)'>$", r"\1", reason)


def grid_kind(grid: object) -> str:
    """Return which of `POLL_SECONDS` this grid is, or "" for one that is not Flower's."""
    return next((c.__name__ for c in type(grid).__mro__ if c.__name__ in POLL_SECONDS), "")


def grid_behind(proxy: object) -> object:
    """Return the grid that carries the messages of a legacy `ClientProxy`, if one does."""
    return getattr(proxy, "grid", None)


def under_dp_wrapper() -> bool:
    """Tell whether one of Flower's DP wrappers has called us. They leave no other trace."""
    return any(module.startswith(_DP_WRAPPERS) for module, _ in _callers())


def base_loop_timeout() -> float | None:
    """Return the `timeout` of the `Strategy.start` that has called us, which passes none on."""
    loops = (f for module, f in _callers() if (module, f.f_code.co_name) == _BASE_LOOP)
    return next((frame.f_locals["timeout"] for frame in loops), None)


def _callers() -> Iterator[tuple[str, FrameType]]:
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        yield frame.f_globals.get("__name__", ""), frame


def allow_messages(run_id: int) -> None:
    """Let this process build a `Message`, which outside a Flower runtime it cannot."""
    if FLOWER_VERSION < (1, 38):  # Any process could.
        return
    from flwr.supercore.task_identity import TaskIdentity

    try:
        _ = TaskIdentity.run_id
    except RuntimeError:
        TaskIdentity.run_id, TaskIdentity.task_id = run_id, 1
        TaskIdentity.node_id = SUPERLINK_NODE_ID


def set_message_id(message: Message, message_id: str) -> None:
    """Give `message` the id that replies to it will quote, as a grid does."""
    vars(message.metadata)["_message_id"] = message_id


def node_of(proxy: ClientProxy) -> int:
    """Return the node id behind a proxy of the legacy API, whose `cid` spells it."""
    return int(proxy.cid) if proxy.cid.isdecimal() else int.from_bytes(proxy.cid.encode())


def is_unreadable_reply(error: Exception) -> bool:
    """Tell whether a grid raised `error` because it could not deserialize a reply."""
    names = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
    no_message = isinstance(error, AttributeError) and names[-1] == "pull_messages"
    return no_message or "inflate_object_from_contents" in names


def is_secagg_stage(message: Message) -> bool:
    """Tell whether `message` belongs to a round of SecAgg+."""
    return RECORD_KEY_CONFIGS in message.content


class SecaggRound(NamedTuple):
    """What the server has told a site about a round of SecAgg+, up to the present stage."""

    threshold: int
    shares: int
    encoding: tuple[object, ...]
    """The largest weight, the clipping range, the quantization range and the modulus."""
    peers: list[int]
    """At the third stage, the sites with whose keys the reply is masked."""
    survivors: list[int]
    dropouts: list[int]


def secagg_round(message: Message, context: Context) -> SecaggRound:
    """Read a stage's message, and the state that Flower's mod has kept from earlier stages."""
    state: Any = context.state.config_records.get(RECORD_KEY_STATE, {})
    stage: Any = message.content.config_records[RECORD_KEY_CONFIGS]
    return SecaggRound(
        state.get("threshold", 0),
        state.get("share_num", 0),
        tuple(map(state.get, ("max_weight", "clipping_range", "target_range", "mod_range"))),
        *(list(stage.get(key, ())) for key in ("srcs", "active_nids", "dead_nids")),
    )


def workflow_state(server_round: int) -> RecordDict:
    """Return the state that a fit workflow expects from the legacy loop around it."""
    config = ConfigRecord({Key.CURRENT_ROUND: server_round})
    return RecordDict({MAIN_CONFIGS_RECORD: config, MAIN_PARAMS_RECORD: ArrayRecord()})


def telemetry_switch(value: str) -> AbstractContextManager[None]:
    """Act as if ``FLWR_TELEMETRY_ENABLED`` had held `value` when Flower was imported."""
    return attribute(telemetry, "FLWR_TELEMETRY_ENABLED", value)


def keeping_ray(ray: object) -> AbstractContextManager[None]:
    """Keep Flower's simulation engine from shutting Ray down when it ends, as it always does."""
    return attribute(ray, "shutdown", lambda: None)


class UnserializedArray(Array):
    """An `Array` that makes its bytes on demand. They cost more than scoring a small model."""

    def __init__(self, array: NDArray[Any]) -> None:
        vars(self).update(
            _array=array, dtype=array.dtype.name, shape=array.shape, stype="numpy.ndarray"
        )

    @cached_property
    def data(self) -> bytes:  # type: ignore[override]
        return Array(self.numpy()).data

    def numpy(self) -> NDArray[Any]:
        return np.array(vars(self)["_array"])
