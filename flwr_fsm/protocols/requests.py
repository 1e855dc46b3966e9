"""The questions that a server can put to a site, and which replies answer each."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from flwr_fsm.arrays import Floats, Items, Mask
from flwr_fsm.constraints import FeasibleSets, top
from flwr_fsm.objectives.base import Margins


@dataclass(frozen=True, eq=False)
class GradientRequest:
    """Take the track you like best, and name the feasible set of steepest ascent from it."""

    step: int
    """How many questions the run has settled before this one."""
    tracks: Floats
    """Fractional solutions, tracks × items, in [0, 1] and mostly zero."""
    feasible: FeasibleSets
    exact: bool = False
    """Whether to use the closed form of the gradient in place of ten sampled sets."""

    @property
    def max_length(self) -> int:
        return self.feasible.rank

    @cached_property
    def leaders(self) -> tuple[Items, ...]:
        """The top feasible set of each track."""
        return tuple(self.feasible.best(track) for track in self.tracks)

    def ballot(self, scores: Floats, rng: np.random.Generator) -> Items:
        """Return the valid ballot that follows `scores`. It omits items that score −inf."""
        return self.feasible.best(scores, rng)

    def accepts(self, ballot: Items) -> bool:
        return self.feasible.allows(ballot)


@dataclass(frozen=True, eq=False)
class VoteRequest:
    """Say which of these selections you prefer. The ballot is its position in `options`."""

    step: int
    options: tuple[Items, ...]

    @property
    def max_length(self) -> int:
        return 1

    def accepts(self, ballot: Items) -> bool:
        return len(ballot) == 1 and 0 <= int(ballot[0]) < len(self.options)


@dataclass(frozen=True, eq=False)
class RankRequest:
    """Rank the candidates that would add most to `selection`, best first."""

    step: int
    selection: Items
    candidates: Mask
    """For each item of the catalogue, whether it may be named."""
    max_length: int
    rank: int
    """The size of the final selection."""
    costs: Floats | None = None
    """Under a budget, each item's cost: candidates are then ranked by gain per cost."""

    @cached_property
    def is_review(self) -> bool:
        """Whether the candidates are so few that a ballot can rank them all."""
        return bool(np.count_nonzero(self.candidates) <= self.max_length)

    def ballot(self, scores: Floats, rng: np.random.Generator) -> Items:
        """Return the valid ballot that follows `scores`. It omits items that score −inf."""
        return top(np.where(self.candidates, scores, -np.inf), self.max_length, rng)

    def accepts(self, ballot: Items) -> bool:
        listed = ballot.tolist()
        return (
            len(set(listed)) == len(listed) <= self.max_length
            and all(0 <= item < len(self.candidates) for item in listed)
            and bool(np.all(self.candidates[ballot]))
        )


@dataclass(frozen=True, eq=False)
class CensusRequest:
    """Count, for each item, the records that have it as their nearest."""

    step: int
    num_items: int
    per_record: bool = False
    """Whether to divide by the site's size, so that every site has the same say."""
    epsilon: float | None = None
    """The privacy budget that the site is to spend, by adding noise to its counts."""
    required: bool = False
    """Whether a site whose objective has no nearest items must say so, or may send zeros."""

    @property
    def length(self) -> int:
        return self.num_items


@dataclass(frozen=True, eq=False)
class MarginsRequest:
    """Give your size, and the `Margins` of your objective around `selection`."""

    step: int
    num_items: int
    selection: Items
    shortlist: Items
    """The items of `selection` that may leave, and then those that may join."""
    per_record: bool = False

    @property
    def length(self) -> int:
        return 2 + self.num_items + math.comb(len(self.shortlist), 2)

    def join(self, size: float, margins: Margins) -> Floats:
        """Return the answer as one vector."""
        return np.concatenate([[size, margins.value], margins.changes, margins.overlaps])

    def split(self, sums: Floats) -> tuple[float, Margins]:
        """Undo `join`."""
        changes, overlaps = np.split(sums[2:], [self.num_items])
        return float(sums[0]), Margins(float(sums[1]), changes, overlaps)


class Sums(NamedTuple):
    """One site's answer to a `SumRequest`: the entries of a vector, and their places in it."""

    values: Floats
    places: Items | slice = slice(None)

    @classmethod
    def of(cls, vector: Floats) -> "Sums":
        """Return `vector`, without its zeros if most of it is."""
        if 2 * np.count_nonzero(used := vector != 0) > len(vector):
            return cls(vector)
        return cls(vector[places := used.nonzero()[0]], places)

    def add_to(self, total: Floats, factor: float = 1.0) -> Floats:
        """Add `factor` times this vector to `total`, and return that."""
        total[self.places] += self.values if factor == 1 else factor * self.values
        return total


ItemRequest: TypeAlias = GradientRequest | RankRequest
"""A request whose ballot names items."""

Request: TypeAlias = ItemRequest | VoteRequest
"""A request that a ballot answers."""

SumRequest: TypeAlias = CensusRequest | MarginsRequest
"""A request that a vector of sums over the site's records answers."""


def beyond(request: Request | SumRequest, labelled: Items) -> Request | SumRequest:
    """Return the request that asks only for what is added to the `labelled` items."""
    if not len(labelled) or isinstance(request, CensusRequest):
        return request
    if isinstance(request, VoteRequest):
        return replace(request, options=tuple(np.append(labelled, o) for o in request.options))
    if isinstance(request, GradientRequest):
        tracks = request.tracks.copy()
        tracks[:, labelled] = 1
        return replace(request, tracks=tracks)
    return replace(request, selection=np.append(labelled, request.selection))
