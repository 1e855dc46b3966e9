"""The client that answers every request truthfully, from its own objective."""

import numpy as np
from numpy.typing import ArrayLike

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.clients.base import SelectionClient
from flwr_fsm.constraints import top
from flwr_fsm.errors import InputError
from flwr_fsm.objectives import Objective
from flwr_fsm.privacy import noise
from flwr_fsm.protocols.answers import honest_sums
from flwr_fsm.protocols.bounded import Bounds
from flwr_fsm.protocols.requests import (
    CensusRequest,
    ItemRequest,
    RankRequest,
    Request,
    SumRequest,
    VoteRequest,
)


class HonestClient(SelectionClient):
    """A `NumPyClient` that serves every strategy.

    Parameters
    ----------
    objective : Objective
        What a selection is worth to this site.
    name : str, optional
        Orders the sites, so that a seed repeats. It is not an identity.
    fingerprint : str, optional
        Identifies the catalogue that `objective` was built on.
    size : float, optional
        The weight of the site's records, if the objective's own `size` is not that.
    units : array, optional
        Each record's unit, such as its patient. In a noised census a unit counts once at most.
    """

    def __init__(
        self,
        objective: Objective,
        *,
        name: str | None = None,
        fingerprint: str | None = None,
        size: float | None = None,
        units: ArrayLike | None = None,
    ) -> None:
        if not isinstance(objective, Objective):
            raise InputError(
                f"HonestClient takes an Objective, such as FacilityLocation(similarity), "
                f"not {type(objective).__name__}"
            )
        super().__init__(objective.num_items, name=name, fingerprint=fingerprint)
        self.objective = objective
        self.size = objective.size if size is None else size
        self.bounds = Bounds(None if units is None else np.asarray(units))

    def ballot(self, request: Request, rng: np.random.Generator) -> Items:
        return honest_ballot(self.objective, request, rng)

    def sums(self, request: SumRequest, rng: np.random.Generator) -> Floats:
        if isinstance(request, CensusRequest) and request.epsilon:
            return self.noised_census(request.epsilon)
        return honest_sums(self.objective, request, self.size)

    def noised_census(self, epsilon: float) -> Floats:
        """Return the census with fresh noise from OpenDP. Only a deployed site keeps a budget."""
        return noise.noised(self.bounds.ticks(self.objective), self.bounds.resolution, epsilon)


def honest_ballot(objective: Objective, request: Request, rng: np.random.Generator) -> Items:
    """Return the truthful answer to `request`."""
    if isinstance(request, VoteRequest):
        return _favourite(objective, request.options, rng)
    return request.ballot(merits(objective, request, rng), rng)


def merits(objective: Objective, request: ItemRequest, rng: np.random.Generator) -> Floats:
    """Return the score by which an honest site orders the items: −inf for those it would omit."""
    if isinstance(request, RankRequest):
        gains = _gains(objective, request)
        worth = gains if request.costs is None else gains / request.costs
        return np.where(gains > 0, worth, -np.inf)
    track = _favourite(objective, request.leaders, rng)[0] if len(request.tracks) > 1 else 0
    x = request.tracks[track]
    return objective.exact_gradient(x) if request.exact else objective.gradient(x, rng)


def _gains(objective: Objective, request: RankRequest) -> Floats:
    selection = request.selection.tolist()
    if not request.is_review:
        return np.asarray(objective.gains(selection))
    gains, finalists = np.zeros(objective.num_items), np.flatnonzero(request.candidates)
    gains[finalists] = objective.gains_of(selection, finalists)
    return gains


def _favourite(objective: Objective, options: tuple[Items, ...], rng: np.random.Generator) -> Items:
    return top(np.array([objective.value(option.tolist()) for option in options]), 1, rng)
