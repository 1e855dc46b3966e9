"""What a site sends back: an introduction at the roll call, and then ballots or sums."""

from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.errors import WireError
from flwr_fsm.protocols.requests import CensusRequest, Request, SumRequest, Sums
from flwr_fsm.wire.fields import encode_text
from flwr_fsm.wire.tensors import Tensors, pack, unpack

MAX_TEXT = 200
"""The most characters in a name or a fingerprint."""

MAX_SUM = 1e100
"""Leaves room to weigh and add any number of sites' sums."""

NO_CATALOGUE = "the site holds no copy of the run's catalogue"


class Failure(NamedTuple):
    """Why a site's answer cannot be used."""

    kind: Literal["invalid", "error", "timeout"]
    reason: str


Answer: TypeAlias = list[bytes] | Failure
"""A reply's packed arrays, or why there are none."""


class Introduction(NamedTuple):
    """What a site says about itself. None of it is an identity."""

    name: str
    fingerprint: str
    num_items: int
    """0 from a site that has no catalogue yet."""


def printable(text: str, limit: int = 500) -> str:
    """Return a site's words as one short line that cannot steer a terminal."""
    short = text if len(text) <= limit else f"{text[: limit // 2]} ... {text[-limit // 2 :]}"
    return "".join(char if char.isprintable() else " " for char in short).strip()


def encode_introduction(introduction: Introduction) -> list[NDArray[Any]]:
    name, fingerprint, num_items = introduction
    return [encode_text(name), encode_text(fingerprint), np.array([num_items], np.int64)]


def decode_introduction(tensors: Tensors | list[bytes]) -> Introduction:
    """Read an untrusted answer to the roll call."""
    if len(tensors) != 3:
        raise WireError(f"{len(tensors)} arrays in place of a name, a fingerprint and a size")
    *texts, size = map(unpack, tensors)
    if size.shape != (1,) or size.dtype.kind not in "iu":
        raise WireError("the catalogue's size is not one integer")
    if any(text.dtype != np.uint8 or text.ndim != 1 or len(text) > 4 * MAX_TEXT for text in texts):
        raise WireError("the name or the fingerprint is not a short text")
    name, fingerprint = (text.tobytes().decode(errors="replace") for text in texts)
    return Introduction(printable(name, MAX_TEXT), fingerprint, int(size[0]))


def encode_ballot(ballot: ArrayLike, server_round: int) -> list[NDArray[Any]]:
    """Return a ballot's arrays: its item indices, and the round that it answers."""
    items = np.asarray(ballot)
    return [items if items.size else np.empty(0, np.int64), np.array([server_round], np.int64)]


def decode_ballot(tensors: Tensors | list[bytes], request: Request, server_round: int) -> Items:
    """Read an untrusted answer to `request`, which was sent in `server_round`."""
    if len(tensors) != 2:
        raise WireError(f"{len(tensors)} arrays in place of a ballot and a round")
    if tensors[1] != _stamp(server_round):
        raise WireError("the ballot does not quote this round")
    items = unpack(tensors[0])
    if items.ndim != 1 or items.dtype.kind not in "iu":
        raise WireError("the ballot is not a list of integers")
    if len(items) > request.max_length:
        raise WireError(f"the ballot names {len(items)} items; the limit is {request.max_length}")
    ballot = items.astype(np.int64)
    if not request.accepts(ballot):
        raise WireError("the ballot repeats an item, or names one that the request does not allow")
    return ballot


def encode_sums(sums: Floats, server_round: int, *, whole: bool = False) -> list[NDArray[Any]]:
    """Return a vector's entries, their places if most are 0, and the round that it answers.

    A `whole` one keeps its zeros, so that the reply has one size whatever it holds.
    """
    values, places = (Sums if whole else Sums.of)(np.asarray(sums, np.float64))
    sparse = [] if isinstance(places, slice) else [places.astype(np.int32)]
    return [values, *sparse, np.array([server_round], np.int64)]


def decode_sums(tensors: Tensors | list[bytes], request: SumRequest, server_round: int) -> Sums:
    """Read an untrusted answer to `request`, which was sent in `server_round`."""
    if len(tensors) not in (2, 3) or tensors[-1] != _stamp(server_round):
        raise WireError("the reply is not a vector of sums that quotes this round")
    values, *sparse = map(unpack, tensors[:-1])
    if values.dtype != np.float64 or values.ndim != 1:
        raise WireError("the sums are not a list of real numbers")
    noised = isinstance(request, CensusRequest) and request.epsilon is not None
    least = -MAX_SUM if noised else 0
    if not least <= values.min(initial=0) <= values.max(initial=0) <= MAX_SUM:
        raise WireError("a sum is negative, NaN or too large")
    if not sparse:
        if len(values) != request.length:
            raise WireError(f"the reply has {len(values)} sums in place of {request.length}")
        return Sums(values)
    (places,) = sparse
    if places.dtype != np.int32 or places.shape != values.shape:
        raise WireError("the sums do not have one place each")
    if (np.diff(places.astype(np.int64), prepend=-1, append=request.length) <= 0).any():
        raise WireError("the sums' places repeat, or are out of order or range")
    return Sums(values, places.astype(np.int64))


def decode_reply(
    tensors: Tensors | list[bytes], request: Request | SumRequest, server_round: int
) -> Items | Sums:
    """Read an untrusted answer to any request."""
    if isinstance(request, SumRequest):
        return decode_sums(tensors, request, server_round)
    return decode_ballot(tensors, request, server_round)


@lru_cache(maxsize=1)
def _stamp(server_round: int) -> bytes:
    return pack(np.array([server_round], np.int64))
