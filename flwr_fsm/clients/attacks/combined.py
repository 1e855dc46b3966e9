"""Attacks made of other attacks."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from flwr.client import NumPyClient

from flwr_fsm.arrays import Items
from flwr_fsm.clients.attacks.coalition import Attack, Attacker, Coalition
from flwr_fsm.clients.base import SelectionClient
from flwr_fsm.clients.rehearsal import RehearsingClient
from flwr_fsm.errors import InputError
from flwr_fsm.protocols.answers import run_directly
from flwr_fsm.protocols.requests import Request, SumRequest, Sums

REHEARSAL_BALLOTS = 2_000
"""About how many ballots one rehearsal may take. A longer protocol gets a smaller federation."""


def mixed(coalition: Coalition, *, repertoire: Sequence[Attack]) -> list[NumPyClient]:
    """Each member follows another attack of the repertoire."""
    casts = [attack(coalition) for attack in repertoire]
    order = coalition.rng().permutation(len(casts))
    return [casts[order[member % len(casts)]][member] for member in range(len(coalition))]


def adaptive(coalition: Coalition, *, repertoire: Sequence[Attack]) -> list[NumPyClient]:
    """Rehearse each attack against the protocol, and use the one that does most harm.

    The members' own data stands in for the honest sites'.
    """
    if not coalition or coalition.protocol.done:
        return repertoire[0](coalition)
    return min(repertoire, key=lambda attack: _rehearse(attack, coalition))(coalition)


def _rehearse(attack: Attack, coalition: Coalition) -> float:
    """Return what the selection is worth to the stand-ins after `attack`."""
    protocol = coalition.protocol.copy()
    affordable = REHEARSAL_BALLOTS / (protocol.max_rounds * protocol.fraction)
    size = min(coalition.num_clients, max(int(affordable), 21))
    members = coalition.objectives[: max(1, round(size * len(coalition) / coalition.num_clients))]
    troupe = Coalition(members, num_clients=size, protocol=protocol, seed=coalition.seed)
    try:
        liars = cast(list[Attacker], attack(troupe))
    except InputError:  # It does not apply to this kind of objective.
        return np.inf
    stand_ins = (coalition.objectives[::-1] * size)[: size - len(members)]
    clients = [*liars, *map(RehearsingClient, stand_ins)]
    rng = coalition.rng(2)
    run_directly(protocol, lambda voter, asked: _reply(clients[voter], asked, rng), np.ones(size))
    return sum(objective.value(protocol.selection) for objective in stand_ins)


def _reply(
    client: SelectionClient, request: Request | SumRequest, rng: np.random.Generator
) -> Items | Sums:
    if isinstance(request, SumRequest):
        return Sums(client.sums(request, rng))
    return client.ballot(request, rng)
