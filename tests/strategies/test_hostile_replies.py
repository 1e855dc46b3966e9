"""A bad reply is dropped and counted, and the run is the one in which that site was silent."""

import io
import pickle

import numpy as np
import pytest
from flwr.app import Array, ConfigRecord, MetricRecord
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents

from tests.federation import (
    FAMILIES,
    NUM_ITEMS,
    Federation,
    make_clients,
    make_strategy,
    run_legacy,
    server_round,
    trail,
)


def saved(array, save=np.save):
    save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def huge_header():
    header = {"descr": "<i8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    return buffer.getvalue() + bytes(8)


def with_array(data, key="0"):
    def edit(content):
        content["fitres.parameters"][key] = Array("int64", (1,), "numpy.ndarray", data)

    return edit


def with_record(name, record):
    def edit(content):
        content.pop(name, None)
        content[name] = record

    return edit


def stale(content):
    stamp = content["fitres.parameters"]["1"].numpy()
    content["fitres.parameters"]["1"] = Array(stamp - 1)


BAD_REPLIES = {
    "floats": with_array(saved(np.array([1.0]))),
    "NaN": with_array(saved(np.array([np.nan]))),
    "booleans": with_array(saved(np.array([True]))),
    "text": with_array(saved(np.array(["1"]))),
    "matrix": with_array(saved(np.array([[1]]))),
    "scalar": with_array(saved(np.array(1))),
    "out of range": with_array(saved(np.array([NUM_ITEMS]))),
    "negative": with_array(saved(np.array([-1]))),
    "wraps to -1": with_array(saved(np.array([2**64 - 1], np.uint64))),
    "repeated": with_array(saved(np.array([1, 1]))),
    "too many": with_array(saved(np.arange(NUM_ITEMS + 1))),
    "pickle": with_array(pickle.dumps([1])),
    "pickled array": with_array(saved(np.array([{}], object))),
    "npz": with_array(saved(np.array([1]), np.savez)),
    "huge header": with_array(huge_header()),
    "empty bytes": with_array(b""),
    "trailing bytes": with_array(saved(np.array([1])) + b"\0"),
    "extra array": with_array(saved(np.array([1])), key="9"),
    "missing array": lambda content: content["fitres.parameters"].pop("1"),
    "missing record": lambda content: content.pop("fitres.metrics"),
    "missing key": with_record("fitres.status", ConfigRecord({"code": 0})),
    "mistyped record": with_record("fitres.parameters", ConfigRecord({"0": b"1"})),
    "extra metric": with_record("fitres.metrics", ConfigRecord({"weight": 1e9})),
    "huge count": with_record("fitres.num_examples", MetricRecord({"num_examples": 10**18})),
    "listed count": with_record("fitres.num_examples", MetricRecord({"num_examples": [1]})),
    "failed status": with_record("fitres.status", ConfigRecord({"code": 3, "message": ""})),
    "stale round": stale,
    "extra record": with_record("more", MetricRecord({"weight": 1e9})),
}


def federation(edit, since=1):
    """Site 2 edits its replies from round `since` on, or with no `edit` sends none."""

    def tamper(position, request, reply):
        if position != 2 or server_round(request) < since:
            return [reply]
        if edit is None:
            return []
        edit(reply.content)
        return [reply]

    return Federation(make_clients(), tamper)


def start(name, grid):
    """Run with a weight for site 2 that would show any trace of its ballots."""
    return make_strategy(name, weights=dict(zip(grid.nodes, [1, 1, 9, 1, 1], strict=True))).start(
        grid
    )


@pytest.fixture(scope="module", params=FAMILIES)
def silent(request):
    name = request.param
    result = start(name, federation(None))
    assert trail(result) != trail(start(name, Federation(make_clients())))
    return name, result


@pytest.mark.parametrize("kind", BAD_REPLIES)
def test_bad_ballot_is_as_good_as_silence(silent, kind):
    name, expected = silent
    result = start(name, federation(BAD_REPLIES[kind]))
    assert trail(result) == trail(expected)
    assert {(entry.valid, entry.invalid, entry.missing) for entry in result.history} == {(4, 1, 0)}
    assert (result.sites[2].valid, result.sites[2].invalid) == (0, result.rounds)


# The legacy API drops a record that it does not know before any strategy sees the reply.
@pytest.mark.parametrize("kind", [kind for kind in BAD_REPLIES if kind != "extra record"])
def test_bad_ballot_is_as_good_as_silence_on_the_legacy_api(kind):
    legacy = make_strategy("fedcg", rounds=3).to_legacy()
    run_legacy(legacy.components(), federation(BAD_REPLIES[kind]))
    assert trail(legacy.result) == trail(make_strategy("fedcg", rounds=3).start(federation(None)))
    assert all(entry.valid == 4 for entry in legacy.result.history)


@pytest.mark.parametrize("kind", [kind for kind in BAD_REPLIES if kind != "stale round"])
def test_bad_introduction_keeps_the_site_out(kind):
    result = make_strategy("fedcg", rounds=3).start(federation(BAD_REPLIES[kind], since=0))
    assert trail(result) == trail(make_strategy("fedcg", rounds=3).start(federation(None, 0)))
    (refused,) = result.refused
    assert refused.invalid and not refused.valid


def test_two_replies_count_as_none(silent):
    name, expected = silent

    def twice(position, request, reply):
        return [reply] * (2 if position == 2 and server_round(request) else 1)

    assert trail(start(name, Federation(make_clients(), twice))) == trail(expected)


def test_a_reply_in_another_sites_name_neither_counts_nor_silences_it(silent):
    name, expected = silent

    def forge(position, request, reply):
        if position == 2 and server_round(request):
            vars(reply.metadata)["_src_node_id"] = grid.nodes[0]
        return [reply]

    grid = Federation(make_clients(), forge)
    assert trail(start(name, grid)) == trail(expected)


def test_a_reply_that_flower_cannot_deserialize_costs_only_its_sender(silent):
    name, expected = silent

    def through_the_network(position, request, reply):
        if position == 2 and server_round(request):
            reply.content["fitres.parameters"]["0"].shape = ("many",)
        objects = {key: part.deflate() for key, part in get_all_nested_objects(reply).items()}
        return [inflate_object_from_contents(reply.object_id, objects)]

    result = start(name, Federation(make_clients(), through_the_network))
    assert trail(result) == trail(expected)
    assert result.sites[2].invalid == result.rounds


def test_reply_from_a_site_that_was_not_asked_is_ignored():
    earlier = {}

    def replay(position, request, reply):
        earlier[position] = server_round(request), reply
        stale = [old for sent, old in earlier.values() if sent < server_round(request)]
        asked = {message.metadata.dst_node_id for message in grid.batch}
        return [reply, *(old for old in stale if old.metadata.src_node_id not in asked)]

    class Batches(Federation):
        def send_and_receive(self, messages, *, timeout=None):
            self.batch = messages
            return super().send_and_receive(messages)

    strategy, grid = make_strategy("fedcg", fraction_train=0.4), Batches(make_clients(), replay)
    assert strategy.start(grid).history == strategy.start(Federation(make_clients())).history
