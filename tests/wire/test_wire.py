"""The format against NumPy and Flower themselves, and its decoders against damaged input."""

import io
import json
from contextlib import suppress

import numpy as np
import pytest
from flwr.app import Array, Message
from flwr.common import Code, FitIns, FitRes, Parameters, Status
from flwr.compat.common import recorddict_compat as compat
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from flwr_fsm import Budget, HonestClient, Quotas, wire
from flwr_fsm.constraints import FeasibleSets
from flwr_fsm.errors import InputError
from flwr_fsm.experiment.engines import LocalGrid
from flwr_fsm.protocols.requests import GradientRequest, RankRequest, VoteRequest
from tests.federation import NUM_ITEMS, make_objectives

ITEMS = np.arange(NUM_ITEMS)
TRACKS = np.array([ITEMS % 5 == 0, ITEMS % 7 == 0], np.float32) / 3
QUOTAS = FeasibleSets(NUM_ITEMS, 3, Quotas(ITEMS % 4, 1), include=[2], exclude=[7, 1])
REQUESTS = {
    "quotas": GradientRequest(4, TRACKS, QUOTAS, exact=True),
    "budget": GradientRequest(4, TRACKS, FeasibleSets(NUM_ITEMS, 3, Budget(ITEMS + 1, 9))),
    "vote": VoteRequest(4, (ITEMS[:3], ITEMS[5:7])),
    "rank": RankRequest(4, ITEMS[:2], ITEMS > 1, 5, 3, ITEMS + 1.0),
    "first rank": RankRequest(0, ITEMS[:0], ITEMS >= 0, 5, 3),
}
CONFIG = wire.SiteConfig(1, "").encode()
CLOCKED = ("_created_at", "_ttl")
CLIENT = HonestClient(make_objectives(1)[0])
numbers = arrays.arrays(
    arrays.integer_dtypes() | arrays.unsigned_integer_dtypes() | arrays.floating_dtypes(),
    arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4),
)


def encode(request, num_items=NUM_ITEMS):
    return wire.encode_question(wire.Question(9, request), num_items)


def plain(value):
    if isinstance(value, np.ndarray | tuple | list):
        return [plain(part) for part in value]
    if hasattr(value, "__dict__"):
        return {name: plain(part) for name, part in vars(value).items() if name != "leaders"}
    return value


@st.composite
def damaged(draw, tensors):
    """Return `tensors` with one array replaced, cut, extended, or changed in one byte."""
    position = draw(st.integers(0, len(tensors) - 1))
    data = tensors[position]
    cut = draw(st.integers(0, len(data) - 1))
    edits = st.one_of(
        st.binary(max_size=20),
        st.just(data[:cut]),
        st.binary(min_size=1, max_size=8).map(lambda more: data + more),
        st.binary(min_size=1, max_size=1).map(lambda byte: data[:cut] + byte + data[cut + 1 :]),
        numbers.map(wire.pack),
    )
    return (*tensors[:position], draw(edits), *tensors[position + 1 :])


@given(numbers, st.booleans())
def test_bytes_are_numpys(array, by_column):
    array = array.T if by_column else array
    np.save(saved := io.BytesIO(), array)
    for decoded in (wire.unpack(saved.getvalue()), np.load(io.BytesIO(wire.pack(array)))):
        np.testing.assert_array_equal(decoded, array, strict=True)


def test_decode_array_checks_the_shape_of_the_bytes_not_the_claim():
    array = Array(np.ones((2, 3), np.float32))
    array.shape = (6,)
    assert wire.decode_array(array, (2, 3)).sum() == 6
    with pytest.raises(wire.WireError, match="shape"):
        wire.decode_array(array, (6,))


def assert_alike(ours, theirs):
    assert vars(ours).keys() == vars(theirs).keys()
    assert ours.content.object_id == theirs.content.object_id
    times = {name: pytest.approx(vars(theirs.metadata)[name], abs=9) for name in CLOCKED}
    assert vars(ours.metadata) == vars(theirs.metadata) | times


def test_messages_are_what_flower_builds():
    tensors = encode(REQUESTS["vote"])
    parameters = Parameters(list(tensors), "numpy.ndarray")
    request = compat.fitins_to_recorddict(FitIns(parameters, CONFIG), keep_input=True)
    reply = compat.fitres_to_recorddict(FitRes(Status(Code.OK, "Success"), parameters, 1, {}), True)
    LocalGrid(None, 0)  # Lets messages be built outside a Flower runtime.
    _, sent = wire.request_messages(tensors, {4: {}, 5: CONFIG}, 60.0, "9")
    assert_alike(sent, Message(request, 5, "train", ttl=60.0, group_id="9"))
    vars(sent.metadata).update(_message_id="abc", _delivered_at="noon", _dst_task_id=8)
    assert_alike(wire.reply_message(sent, tensors), Message(reply, reply_to=sent))
    assert wire.copy_content(reply).object_id == reply.object_id


@pytest.mark.parametrize("kind", REQUESTS)
def test_a_request_arrives_as_it_was_sent(kind):
    question = wire.decode_question(encode(REQUESTS[kind]), NUM_ITEMS)
    assert question.server_round == 9
    assert plain(question.request) == plain(REQUESTS[kind])


def test_a_client_cannot_edit_the_request_that_others_share():
    with pytest.raises(ValueError, match="read-only"):
        wire.decode_question(encode(REQUESTS["rank"]), NUM_ITEMS).request.candidates[0] = True


def test_broadcasts_stay_small_for_a_large_catalogue():
    items = np.arange(100_000)
    tracks = np.array([items % 1000 == 0] * 2, np.float32)
    for request in (
        GradientRequest(0, tracks, FeasibleSets(len(items), 10)),
        RankRequest(0, items[:9], items >= 9, 10, 10),
    ):
        assert sum(map(len, encode(request, len(items)))) < 2500


@pytest.mark.parametrize("kind", REQUESTS)
@settings(max_examples=150)
@given(st.data())
def test_a_damaged_ballot_is_refused_or_valid(kind, data):
    request = REQUESTS[kind]
    tensors = data.draw(damaged(tuple(map(wire.pack, CLIENT.respond(encode(request), CONFIG)))))
    with suppress(wire.WireError):
        ballot = wire.decode_ballot(tensors, request, 9)
        assert ballot.dtype == np.int64 and request.accepts(ballot)
        assert ballot.tolist() == np.load(io.BytesIO(tensors[0])).tolist()


@settings(max_examples=150)
@given(damaged(tuple(map(wire.pack, wire.encode_introduction(wire.Introduction("a\nb", "c", 3))))))
def test_a_damaged_introduction_is_refused_or_printable(tensors):
    with suppress(wire.WireError):
        assert wire.decode_introduction(tensors).name.isprintable()


@pytest.mark.parametrize("kind", REQUESTS)
@settings(max_examples=150)
@given(st.data())
def test_a_damaged_request_gets_an_error_or_a_short_ballot(kind, data):
    with suppress(InputError):
        ballot, _ = CLIENT.respond(data.draw(damaged(encode(REQUESTS[kind]))), CONFIG)
        assert ballot.dtype == np.int64 and len(ballot) < 10


@pytest.mark.parametrize("kind", REQUESTS)
@pytest.mark.parametrize("value", [-1, 10**12, 1.5, float("nan"), "x", None, [[1]], {}])
def test_a_bad_value_in_the_heading_gets_an_error(kind, value):
    heading, *rest = encode(REQUESTS[kind])
    fields = json.loads(wire.unpack(heading).tobytes())
    for name in fields.keys() - ({"total"} if value == 1.5 else set()):
        edited = np.frombuffer(json.dumps(fields | {name: value}).encode(), np.uint8)
        with pytest.raises(InputError):
            CLIENT.respond((wire.pack(edited), *rest), CONFIG)


@pytest.mark.parametrize(
    ("tensors", "config"),
    [
        (encode(GradientRequest(0, TRACKS * np.nan, QUOTAS)), CONFIG),
        (encode(GradientRequest(0, TRACKS * 4, QUOTAS)), CONFIG),
        (encode(GradientRequest(0, np.zeros((1000, NUM_ITEMS)), QUOTAS)), CONFIG),
        (encode(VoteRequest(0, (ITEMS,) * 20)), CONFIG),
        (encode(VoteRequest(0, (ITEMS + 1,))), CONFIG),
        (encode(REQUESTS["vote"], NUM_ITEMS + 1), CONFIG),
        (encode(REQUESTS["vote"]), CONFIG | {"flwr-fsm": 2}),
        (encode(REQUESTS["vote"]), CONFIG | {"seed": "1"}),
        (encode(REQUESTS["vote"]), {}),
        ((wire.pack(np.frombuffer(b"[" * 100_000, np.uint8)),), CONFIG),
        ((), CONFIG),
    ],
)
def test_a_malformed_or_oversized_request_gets_an_error_from_fit(tensors, config):
    with pytest.raises(wire.WireError):
        CLIENT.fit([wire.unpack(data) for data in tensors], config)
