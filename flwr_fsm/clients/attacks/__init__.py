"""Attackers, as `NumPyClient` subclasses. Each works against every strategy."""

from functools import partial

from flwr_fsm.clients.attacks import combined, poison, search
from flwr_fsm.clients.attacks.coalition import Attack, Attacker, Coalition
from flwr_fsm.clients.attacks.include import IncludeAttacker, Plan
from flwr_fsm.clients.attacks.poison import PoisonAttacker
from flwr_fsm.clients.attacks.untargeted import ExcludeAttacker, RandomAttacker, ReverseAttacker

_include = partial(partial, IncludeAttacker.members)

ATTACKS: dict[str, Attack] = {
    "random": RandomAttacker.members,
    "reverse": ReverseAttacker.members,
    "include": _include(targets="moving"),
    "include-fixed": _include(),
    "exclude": ExcludeAttacker.members,
    "near-include": _include(share=0.9, filler="random"),
    "camouflage": _include(share=0.5, filler="pooled"),
    "mimic": _include(share=0.5, filler="own"),
    "stealth": _include(share=0, filler="own"),
    "blocs": _include(blocs=3),
    "poison-outliers": poison.outliers,
    "poison-cluster": poison.cluster,
    "poison-clone": poison.clone,
    # Built against ProportionalGreedy, knowing its rule.
    "impostors": poison.impostors,
    "cartel": _include(blocs=5, review="reversed"),
    "scatter": _include(spread=4, review="own"),
    "scatter-mirror": _include(spread=3, review="mirror"),
    "scatter-quiet": _include(spread=2, review="honest"),
    "splinter": _include(blocs=3, spread=3),
    "splinter-moving": _include(targets="moving", share=0.5, blocs=4, spread=3, review="reversed"),
}
"""Every attack by name. Each takes a `Coalition` and gives one client for each member."""

_SINGLE = tuple(ATTACKS.values())
ATTACKS["mixed"] = partial(combined.mixed, repertoire=_SINGLE)
ATTACKS["adaptive"] = partial(combined.adaptive, repertoire=_SINGLE)
ATTACKS["search"] = search.search  # Built against Census. It alone knows the honest data.

__all__ = [
    "ATTACKS",
    "Attack",
    "Attacker",
    "Coalition",
    "ExcludeAttacker",
    "IncludeAttacker",
    "Plan",
    "PoisonAttacker",
    "RandomAttacker",
    "ReverseAttacker",
]
