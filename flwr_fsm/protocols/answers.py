"""A site's truthful sums, and a run that needs no messages."""

from collections.abc import Callable

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.errors import WireError
from flwr_fsm.objectives import Objective
from flwr_fsm.protocols.base import Protocol
from flwr_fsm.protocols.bounded import Bounds
from flwr_fsm.protocols.requests import CensusRequest, Request, SumRequest, Sums, beyond

_PLAIN = Bounds(weighted=False)


def honest_sums(objective: Objective, request: SumRequest, size: float) -> Floats:
    """Return the truthful answer to `request` of a site whose records weigh `size`."""
    if isinstance(request, CensusRequest):
        sums = census(objective, request.required)
    else:
        sums = request.join(size, objective.margins(request.selection, request.shortlist))
    return sums / size if request.per_record and size else sums


def census(objective: Objective, required: bool = False) -> Floats:
    """Return the weight of the records that are nearest to each item."""
    if found := objective.nearest():
        return np.bincount(*found, objective.num_items).astype(np.float64)
    if required:
        raise WireError(
            f"a census needs facility location, and this site has {type(objective).__name__}: "
            "use FederatedGreedy or ProportionalGreedy"
        )
    return np.zeros(objective.num_items)


def rehearsed_sums(
    objective: Objective,
    request: SumRequest,
    size: float,
    rng: np.random.Generator,
    bounds: Bounds = _PLAIN,
) -> Floats:
    """Do as `honest_sums`, with noise from `rng`. That shows its cost, but hides nothing."""
    if not (isinstance(request, CensusRequest) and request.epsilon):
        return honest_sums(objective, request, size)
    from scipy.stats import dlaplace

    steepness = min(request.epsilon / bounds.resolution, 700)
    noise = dlaplace.rvs(steepness, size=objective.num_items, random_state=rng)
    return np.asarray((bounds.ticks(objective) + noise) / bounds.resolution)


def run_directly(
    protocol: Protocol, answer: Callable[[int, Request | SumRequest], Items | Sums], weights: Floats
) -> Protocol:
    """Finish `protocol`, with `answer(voter, request)` in place of every exchange."""
    while not protocol.done:
        request = beyond(protocol.request(), protocol.feasible.labelled)
        invited = protocol.invite(weights).tolist()
        protocol.count({voter: answer(voter, request) for voter in invited}, weights)
    return protocol
