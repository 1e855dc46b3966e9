"""What the server sends: a question for all sites, and a config for each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from flwr.common import Scalar
from numpy.typing import NDArray

from flwr_fsm.checks import as_epsilon
from flwr_fsm.constraints import Budget, FeasibleSets, Quotas
from flwr_fsm.errors import InputError, WireError
from flwr_fsm.protocols.requests import (
    CensusRequest,
    GradientRequest,
    MarginsRequest,
    RankRequest,
    Request,
    SumRequest,
    VoteRequest,
)
from flwr_fsm.wire.fields import Fields, encode_fields, encode_mask, frozen
from flwr_fsm.wire.tensors import Tensors

MARK = "flwr-fsm"
"""The config key that marks a message as ours. Its value is the format's version."""

VERSION = 1
MAX_SHORTLIST = 4096
MAX_OPTIONS = 8
"""The most tracks, or selections to vote on, in one request."""


class SiteConfig(NamedTuple):
    """The part of a request that differs between sites, and not between rounds."""

    seed: int = 0
    fingerprint: str | None = None
    """Of the catalogue that the run selects from. None in a roll call that is to find it."""

    def encode(self) -> dict[str, Scalar]:
        config: dict[str, Scalar] = {MARK: VERSION, "seed": self.seed}
        return config if self.fingerprint is None else {**config, "fingerprint": self.fingerprint}

    @classmethod
    def decode(cls, config: Mapping[str, Any]) -> "SiteConfig":
        if config.get(MARK) != VERSION:
            raise WireError(f"the request is not in version {VERSION} of the flwr-fsm format")
        seed, fingerprint = config.get("seed"), config.get("fingerprint")
        if type(seed) is not int or not isinstance(fingerprint, str | None):
            raise WireError("the request's config lacks a seed, or has a malformed fingerprint")
        return cls(seed, fingerprint)


@dataclass(frozen=True, eq=False)
class RollCall:
    """Give your name, and say which catalogue you hold."""

    catalogue: Mapping[str, NDArray[Any]] | None = None
    """The server's catalogue, as arrays, for a site that has said that it holds none."""


class Question(NamedTuple):
    """A request, and the round that its answer must quote."""

    server_round: int
    request: Request | SumRequest | RollCall
    dense: bool = False
    """Whether the replies are added up under secure aggregation."""


class Topic(NamedTuple):
    """What a question would have a site disclose."""

    kind: str
    """ranks, counts or sums."""
    server_round: int
    dense: bool
    epsilon: float | None


_Fields: TypeAlias = dict[str, Any]


def encode_question(question: Question, num_items: int) -> Tensors:
    """Pack a question about a catalogue of `num_items`. Fractional solutions travel sparse."""
    request = question.request
    fields: _Fields = {"round": question.server_round, "dense": question.dense}
    if isinstance(request, RollCall):
        return encode_fields({**fields, "kind": "roll call", **(request.catalogue or {})})
    fields |= {"num_items": num_items, "step": request.step}
    if isinstance(request, VoteRequest):
        fields |= {"kind": "vote", "options": len(request.options)}
        fields |= {f"option {i}": option for i, option in enumerate(request.options)}
    elif isinstance(request, GradientRequest):
        support = np.flatnonzero(request.tracks)
        fields |= {
            "kind": "gradient",
            "exact": request.exact,
            "tracks": len(request.tracks),
            "support": support.astype(np.int32),
            "values": request.tracks.ravel()[support],
            **_feasible_fields(request.feasible),
        }
    elif isinstance(request, CensusRequest):
        fields |= {"kind": "census", "per_record": request.per_record, "epsilon": request.epsilon}
        fields |= {"required": request.required}
    elif isinstance(request, MarginsRequest):
        fields |= {"kind": "margins", "per_record": request.per_record}
        fields |= {"selection": request.selection, "shortlist": request.shortlist}
    else:
        fields |= {
            "kind": "rank",
            "selection": request.selection,
            "candidates": encode_mask(request.candidates),
            "max_length": request.max_length,
            "rank": request.rank,
            "costs": request.costs,
        }
    return encode_fields(fields)


@lru_cache(maxsize=2)
def decode_question(tensors: Tensors, num_items: int) -> Question:
    """Unpack an untrusted question to a site whose catalogue has `num_items`.

    Raises
    ------
    InputError
        If the question is malformed, oversized, or about a catalogue of another size.
    """
    fields = Fields(tensors)
    kind, server_round = fields.scalar("kind", str), fields.count("round")
    dense = fields.scalar("dense", bool)
    if kind == "roll call":
        return Question(server_round, RollCall(), dense)
    if (asked := fields.count("num_items")) != num_items:
        raise WireError(f"the request is about {asked} items, but this site has {num_items}")
    if kind not in _DECODERS:
        raise WireError("the request is of an unknown kind")
    request = _DECODERS[kind](fields, fields.count("step"), num_items)
    return Question(server_round, request, dense)


def decode_roll_call(tensors: Tensors) -> RollCall | None:
    """Unpack an untrusted roll call, which needs no catalogue. Return None for other questions."""
    fields = Fields(tensors)
    if fields.scalar("kind", str) != "roll call":
        return None
    if "features" not in fields:
        return RollCall()
    about, features = fields.array("about", "u"), fields.array("features", "f", ndim=2)
    return RollCall({"about": about, "features": features})


def decode_topic(tensors: Tensors) -> Topic | None:
    """Tell what an untrusted question is after, without a catalogue. A roll call gives None."""
    fields = Fields(tensors)
    if (kind := fields.scalar("kind", str)) == "roll call":
        return None
    if kind not in _DISCLOSES:
        raise WireError("the request is of an unknown kind")
    epsilon = _epsilon(fields) if kind == "census" else None
    return Topic(_DISCLOSES[kind], fields.count("round"), fields.scalar("dense", bool), epsilon)


def _decode_rank(fields: Fields, step: int, num_items: int) -> Request:
    return RankRequest(
        step=step,
        selection=fields.indices("selection", num_items),
        candidates=fields.mask("candidates", num_items),
        max_length=fields.count("max_length", max(num_items, 1000)),
        rank=fields.count("rank", num_items),
        costs=fields.amounts("costs", num_items) if "costs" in fields else None,
    )


def _decode_vote(fields: Fields, step: int, num_items: int) -> Request:
    options = range(_num_options(fields, "options"))
    return VoteRequest(step, tuple(fields.indices(f"option {i}", num_items) for i in options))


def _decode_gradient(fields: Fields, step: int, num_items: int) -> Request:
    size = _num_options(fields, "tracks") * num_items
    support = fields.indices("support", size)
    values = fields.amounts("values", len(support), most=1)
    tracks = np.zeros(size, values.dtype)
    tracks[support] = values
    return GradientRequest(
        step,
        frozen(tracks).reshape(-1, num_items),
        _decode_feasible(fields, num_items),
        exact=fields.scalar("exact", bool),
    )


def _epsilon(fields: Fields) -> float | None:
    try:
        return as_epsilon(fields.scalar("epsilon", float)) if "epsilon" in fields else None
    except InputError as error:
        raise WireError(f"the request's epsilon cannot be used: {error}") from error


def _decode_census(fields: Fields, step: int, num_items: int) -> SumRequest:
    epsilon = _epsilon(fields)
    per_record, required = (fields.scalar(name, bool) for name in ("per_record", "required"))
    if per_record and epsilon:
        raise WireError("a noised census cannot be divided by the site's size, which is private")
    return CensusRequest(step, num_items, per_record, epsilon, required)


def _decode_margins(fields: Fields, step: int, num_items: int) -> SumRequest:
    selection, shortlist = (fields.indices(name, num_items) for name in ("selection", "shortlist"))
    inside = np.isin(shortlist, selection)
    if len(shortlist) > MAX_SHORTLIST or not inside[: inside.sum()].all():
        raise WireError("the request's shortlist is too long, or out of order")
    return MarginsRequest(step, num_items, selection, shortlist, fields.scalar("per_record", bool))


_DECODERS: dict[str, Callable[[Fields, int, int], Request | SumRequest]] = {
    "rank": _decode_rank,
    "vote": _decode_vote,
    "gradient": _decode_gradient,
    "census": _decode_census,
    "margins": _decode_margins,
}
_DISCLOSES = {
    "rank": "ranks",
    "vote": "ranks",
    "gradient": "ranks",
    "census": "counts",
    "margins": "sums",
}


def _num_options(fields: Fields, name: str) -> int:
    if not (count := fields.count(name, MAX_OPTIONS)):
        raise WireError(f"the request has no {name}")
    return count


def _feasible_fields(feasible: FeasibleSets) -> _Fields:
    fields: _Fields = {"rank": feasible.rank}
    for name, items in (("include", feasible.include), ("exclude", feasible.exclude)):
        fields[name] = items.astype(np.int32) if len(items) else None
    for constraint in feasible.parts:
        if type(constraint) is Quotas and "groups" not in fields:
            groups = constraint.groups.astype(np.min_scalar_type(len(constraint.limits)))
            fields |= {"groups": groups, "limits": constraint.limits}
        elif type(constraint) is Budget and "costs" not in fields:
            fields |= {"costs": constraint.costs, "total": constraint.total}
        else:
            raise InputError(
                f"this {type(constraint).__name__} cannot be sent to the sites: use one Quotas "
                "and one Budget at most, or FederatedGreedy"
            )
    return fields


def _decode_feasible(fields: Fields, num_items: int) -> FeasibleSets:
    constraint: list[Quotas | Budget] = []
    if "groups" in fields:
        groups = fields.indices("groups", num_items, distinct=False)
        limits = fields.indices("limits", num_items + 1, distinct=False)
        constraint.append(_quotas(groups.tobytes(), limits.tobytes()))
    if "costs" in fields:
        constraint.append(Budget(fields.amounts("costs", num_items), fields.scalar("total", float)))
    include, exclude = (
        fields.indices(name, num_items) if name in fields else () for name in ("include", "exclude")
    )
    return FeasibleSets(num_items, fields.count("rank"), constraint, include, exclude)


@lru_cache(maxsize=1)
def _quotas(groups: bytes, limits: bytes) -> Quotas:
    """Build quotas once a run: that takes a Python step for each item."""
    return Quotas(np.frombuffer(groups, np.int64), np.frombuffer(limits, np.int64))
