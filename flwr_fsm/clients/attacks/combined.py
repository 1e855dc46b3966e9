"""Attacks made of other attacks."""

import copy
from collections.abc import Sequence
from typing import cast

import numpy as np
from flwr.client import NumPyClient

from flwr_fsm.clients.attacks.coalition import Attack, Attacker, Coalition
from flwr_fsm.clients.honest import HonestClient
from flwr_fsm.errors import InputError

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
    if not coalition:
        return []
    return min(repertoire, key=lambda attack: _rehearse(attack, coalition))(coalition)


def _rehearse(attack: Attack, coalition: Coalition) -> float:
    """Return what the selection is worth to the stand-ins after `attack`."""
    protocol = copy.deepcopy(coalition.protocol)
    affordable = REHEARSAL_BALLOTS / (protocol.max_rounds * protocol.fraction)
    size = min(coalition.num_clients, max(int(affordable), 21))
    members = coalition.objectives[: max(1, round(size * len(coalition) / coalition.num_clients))]
    troupe = Coalition(members, num_clients=size, protocol=protocol, seed=coalition.seed)
    try:
        liars = cast(list[Attacker], attack(troupe))
    except InputError:  # It does not apply to this kind of objective.
        return np.inf
    stand_ins = (coalition.objectives[::-1] * size)[: size - len(members)]
    clients = [*liars, *map(HonestClient, stand_ins)]
    weights, rng = np.ones(size), coalition.rng(2)
    while not protocol.done:
        request = protocol.request()
        invited = protocol.invite(weights).tolist()
        protocol.count({voter: clients[voter].ballot(request, rng) for voter in invited}, weights)
    return sum(objective.value(protocol.selection) for objective in stand_ins)
