"""The questions that a server can put to a site, and which ballots answer each."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from flwr_fsm.arrays import Floats, Items, Mask
from flwr_fsm.constraints import FeasibleSets, top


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


ItemRequest: TypeAlias = GradientRequest | RankRequest
"""A request whose ballot names items."""

Request: TypeAlias = ItemRequest | VoteRequest
