"""The shape that every selection algorithm has, seen from the server."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.checks import as_seed
from flwr_fsm.constraints import FeasibleSets
from flwr_fsm.errors import InputError
from flwr_fsm.protocols.requests import Request, SumRequest

Ballots: TypeAlias = Mapping[int, Any]
"""One round's valid replies, by voter: item indices, or `Sums`."""

State: TypeAlias = dict[str, NDArray[Any]]


def sample_size(fraction: float, voters: int) -> int:
    """Return how many of `voters` one round asks."""
    return max(1, math.ceil(fraction * voters - 1e-9))


class Protocol(ABC):
    """One run of a selection algorithm: `invite`, `request` and `count`, until `done`.

    Clients appear as voters 0, 1, 2, ... in the order of the roll call; one that joins late takes
    the next number. `weights` holds the operator's weight for every voter so far, and 0 for one
    that has left. All that changes during a run is in `state`, a dict of plain arrays: a protocol
    with the same settings that is handed that dict continues the same run.
    """

    needs_single_ballots = True
    """False if the algorithm can run on the mean ballot alone."""

    needs_everyone = False
    """True if a site that misses a round is worth an exchange of its own."""

    weighs_records = False
    """True if a site's say grows with its records. Otherwise only `weights` tell sites apart."""

    def __init__(self, feasible: FeasibleSets, *, fraction: float = 1.0, seed: int = 0) -> None:
        if not 0 < fraction <= 1:
            raise InputError(f"fraction_train must be above 0 and at most 1, not {fraction}")
        seed = as_seed(seed)
        self.feasible = feasible
        self.fraction = fraction
        self.seed = seed
        self.state: State = {"round": np.array(0)}

    @property
    def round(self) -> int:
        """How many rounds have been counted."""
        return int(self.state["round"])

    @property
    @abstractmethod
    def max_rounds(self) -> int:
        """A bound on the rounds counted, known before the run."""

    @property
    def done(self) -> bool:
        return self.round >= self.max_rounds

    @property
    @abstractmethod
    def selection(self) -> Items:
        """The selection as it stands. It is final once `done`."""

    @abstractmethod
    def request(self) -> Request | SumRequest:
        """Return this round's question. Asking again changes nothing."""

    def invite(self, weights: Floats) -> Items:
        """Return the voters to ask this round. Asking again changes nothing."""
        present = np.flatnonzero(weights)
        size = sample_size(self.fraction, len(present))
        return np.sort(self._rng("invite").permutation(present)[:size])

    def askable(self, weights: Floats) -> Floats:
        """Return `weights`, with 0 for the voters who must not answer the open question."""
        return weights.copy()

    def quorum(self, weights: Floats, needed: Callable[[int], int]) -> int:
        """Return how many replies this round needs, if `needed(n)` of n voters must answer."""
        return needed(len(self.invite(weights)))

    def count_total(self, total: Floats, voters: Sequence[int], weights: Floats) -> None:
        """Close the round with only the sum of these voters' replies, as SecAgg+ gives it."""
        self._count_total(total, voters, weights)
        self.state["round"] = np.array(self.round + 1)

    def count(self, ballots: Ballots, weights: Floats) -> None:
        """Close the round with the ballots that `request().accepts`, in any order."""
        self._count(dict(sorted(ballots.items())), weights)
        self.state["round"] = np.array(self.round + 1)

    def copy(self) -> Self:
        """Return a protocol that goes on from the same state, and leaves this one as it is."""
        return copy.deepcopy(self, {id(self.feasible): self.feasible})

    def explain(self) -> dict[str, Any]:
        """Return the evidence behind the selection, as JSON values.

        Voters appear only in lists under the key ``"voters"``, at any depth.
        """
        return {}

    @abstractmethod
    def _count(self, ballots: Ballots, weights: Floats) -> None:
        """Update `state` from ballots sorted by voter."""

    def _count_total(self, total: Floats, voters: Sequence[int], weights: Floats) -> None:
        """Update `state` from a sum. A protocol that needs no single ballots defines this."""
        raise NotImplementedError

    def _rng(self, purpose: str, moment: int | None = None) -> np.random.Generator:
        """Return a generator fixed by the seed, `purpose` and `moment` (by default, the round)."""
        moment = self.round if moment is None else moment
        return np.random.default_rng([self.seed, moment, *purpose.encode()])
