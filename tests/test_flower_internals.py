"""Each thing that we take from inside Flower still is what we take it for."""

import ast
import inspect
import re
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from flwr.app import Array, ConfigRecord, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common import Code, FitIns, FitRes, Parameters, Status
from flwr.serverapp import Grid

import flwr_fsm
from flwr_fsm import flower_internals as inside

PUBLIC = {
    *("flwr.app", "flwr.client", "flwr.client.mod", "flwr.clientapp", "flwr.clientapp.typing"),
    *("flwr.common", "flwr.server", "flwr.server.client_proxy", "flwr.server.strategy"),
    *("flwr.server.workflow", "flwr.serverapp", "flwr.serverapp.strategy", "flwr.simulation"),
    "ray",
}
FENCES = {
    "flwr": "flower_internals.py",
    "ray": "experiment/engines/ray_internals.py",
    "numba": "objectives/kernels/",
    "llvmlite": "objectives/kernels/",
    "unittest": "nowhere",
}


def test_other_projects_internals_stay_behind_their_fences():
    root, strays = Path(flwr_fsm.__file__).parent, []
    for path in root.rglob("*.py"):
        place = path.relative_to(root).as_posix()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            modules = [node.module] if isinstance(node, ast.ImportFrom) else []
            modules += [each.name for each in node.names] if isinstance(node, ast.Import) else []
            for module in set(modules) - PUBLIC:
                if not place.startswith(FENCES.get(module.split(".")[0], "")):
                    strays.append((place, module))
    assert not strays


def test_the_records_of_fit_have_these_names():
    home = (
        "flwr.compat.common" if find_spec("flwr.compat.common.recorddict_compat") else "flwr.common"
    )
    compat = import_module(f"{home}.recorddict_compat")
    parameters = Parameters([], "numpy.ndarray")
    request = compat.fitins_to_recorddict(FitIns(parameters, {}), keep_input=True)
    reply = compat.fitres_to_recorddict(FitRes(Status(Code.OK, ""), parameters, 1, {}), True)
    assert set(request) == {inside.FIT_ARRAYS, inside.FIT_CONFIG}
    assert set(reply) == set(inside.FIT_REPLY)


def test_a_process_outside_a_runtime_can_build_and_answer_a_message():
    program = """
from flwr.app import Message, RecordDict
from flwr_fsm.flower_internals import allow_messages, set_message_id
allow_messages(1)
set_message_id(message := Message(RecordDict(), 5, "train"), "abc")
print(Message(RecordDict(), reply_to=message).metadata.reply_to_message_id)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "abc"


def test_the_grids_that_we_poll_have_these_names():
    import_module("flwr.superlink.grid" if inside.FLOWER_VERSION >= (1, 31) else "flwr.server.grid")
    names = {grid.__name__ for grid in Grid.__subclasses__()}
    assert "InMemoryGrid" in names & inside.POLL_SECONDS.keys()
    assert names & set(inside.REMOTE_GRIDS)


def test_a_legacy_proxy_keeps_its_grid():
    from flwr.server.compat.grid_client_proxy import GridClientProxy

    assert inside.grid_behind(GridClientProxy(5, grid := object(), 1)) is grid


def test_a_supernode_fails_in_these_words():
    inside.allow_messages(1)
    with pytest.raises(ValueError, match=inside.NO_HANDLER):
        ClientApp()(Message(RecordDict(), 5, "train"), None)
    source = inspect.getsource(import_module("flwr.supernode.runtime.run_clientapp"))
    assert inside.APP_NOT_LOADED in source
    (example,) = re.findall(r'Ex fmt: "(.*)"', source)
    assert inside.error_text(example) == "division by zero"


def test_an_unreadable_reply_is_told_from_other_errors():
    from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents

    with pytest.raises(Exception) as unreadable:
        inflate_object_from_contents("0" * 64, {"0" * 64: b"junk"})
    with pytest.raises(ZeroDivisionError) as other:
        _ = 1 / 0
    assert inside.is_unreadable_reply(unreadable.value)
    assert not inside.is_unreadable_reply(other.value)


def test_a_stage_of_secagg_is_known_by_its_record():
    inside.allow_messages(1)
    stage = Message(RecordDict({"secaggplus_configs": ConfigRecord()}), 5, "train")
    assert inside.is_secagg_stage(stage)
    assert not inside.is_secagg_stage(Message(RecordDict(), 5, "train"))


def test_the_telemetry_switch_stops_the_call(monkeypatch):
    monkeypatch.setattr(inside.telemetry.urllib.request, "urlopen", pytest.fail)
    with inside.telemetry_switch("0"):
        assert inside.telemetry.create_event(inside.telemetry.EventType.PING, None) == "disabled"


def test_an_unserialized_array_equals_flowers():
    numbers = np.arange(6, dtype=np.float32).reshape(2, 3)
    ours, theirs = inside.UnserializedArray(numbers), Array(numbers)
    assert all(getattr(ours, n) == getattr(theirs, n) for n in ("dtype", "shape", "stype", "data"))


def test_a_legacy_proxy_tells_its_node():
    proxy = import_module("flwr.server.compat.grid_client_proxy").GridClientProxy(
        2**63 + 1, None, 1
    )
    assert inside.node_of(proxy) == 2**63 + 1
