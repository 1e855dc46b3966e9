"""Attacks that push target items into the selection: the paper's Include, and its disguises."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.checks import as_count, as_items
from flwr_fsm.clients.attacks.coalition import Attacker, Coalition
from flwr_fsm.clients.honest import merits
from flwr_fsm.errors import InputError, check_word
from flwr_fsm.protocols.requests import ItemRequest, RankRequest


@dataclass(frozen=True)
class Plan:
    """How a coalition pushes its targets. The defaults are the fixed Include attack."""

    targets: str | Sequence[int] = "fixed"
    """``fixed``: the items of least value on the pooled data. ``moving``: those doing worst now.
    ``random``: any. Or the items themselves."""
    share: float = 1.0
    """The share of each ballot that names targets. It names at least one."""
    filler: str = "none"
    """What fills the rest of the ballot: ``none``, ``own``, ``pooled`` or ``random``."""
    blocs: int = 1
    """How many sub-coalitions there are, each with targets of its own."""
    spread: float = 1.0
    """Each member draws its targets afresh from a pool this many times as large."""
    review: str = "same"
    """How it ranks a shortlist. ``same``: as any ballot. ``honest``. ``mirror``: its own order,
    reversed. Or every bloc's targets first, and then the rest in its ``own`` order, the
    ``reversed`` pooled order, or at ``random``."""
    activity: float = 1.0
    """The chance that the coalition attacks in a round. Otherwise it is honest."""
    delay: float = 0.0
    """It is honest until this share of the selection is made."""

    def __post_init__(self) -> None:
        if isinstance(self.targets, str):
            check_word("targets", self.targets, ("fixed", "moving", "random"))
        check_word("filler", self.filler, ("none", "own", "pooled", "random"))
        check_word("review", self.review, ("same", "honest", "mirror", "own", "reversed", "random"))
        as_count(self.blocs, "blocs")
        if not self.spread >= 1:
            raise InputError(f"spread must be at least 1, not {self.spread}")
        for setting in ("share", "activity", "delay"):
            if not 0 <= getattr(self, setting) <= 1:
                raise InputError(f"{setting} must be from 0 to 1, not {getattr(self, setting)}")


class IncludeAttacker(Attacker):
    """Puts targets at the top of its ballot. The keyword options are the fields of `Plan`."""

    def __init__(self, coalition: Coalition, member: int, **options: object) -> None:
        super().__init__(coalition, member)
        self.plan = Plan(**options)  # type: ignore[arg-type]

    def scores(self, request: ItemRequest, rng: np.random.Generator) -> Floats:
        plan = self.plan
        stance = plan.review if isinstance(request, RankRequest) and request.is_review else "same"
        if stance == "honest" or not self._active(request):
            return self._order("own", request, rng)
        if stance == "mirror":
            return self._order("mirror", request, rng)
        count = max(1, int(plan.share * request.max_length + 1e-9))
        team = self._targets(request)[: round(count * plan.spread) * plan.blocs]
        mine = team[self.member % plan.blocs :: plan.blocs]
        if plan.spread > 1:
            mine = rng.permutation(mine)[:count]
        scores = self._order(plan.filler if stance == "same" else stance, request, rng)
        ceiling = 1 + np.abs(scores[np.isfinite(scores)]).max(initial=0)
        if stance != "same":
            scores[team] = ceiling * (1 + rng.random(len(team)))
        scores[mine] = ceiling * np.linspace(4, 3, len(mine))
        return scores

    def _active(self, request: ItemRequest) -> bool:
        if isinstance(request, RankRequest):
            moment = len(request.selection)
            progress = moment / request.rank
        else:
            moment = request.step
            progress = moment / self.coalition.protocol.max_rounds
        return progress >= self.plan.delay and (
            self.plan.activity == 1 or self.coalition.rng(1, moment).random() < self.plan.activity
        )

    def _targets(self, request: ItemRequest) -> Items:
        """Return the items that could still be pushed in, the most wanted first."""
        coalition, targets = self.coalition, self.plan.targets
        if not isinstance(targets, str):
            order = as_items(targets, self.num_items, "targets")
        elif targets == "moving":
            order = coalition.ascending(coalition.standing(request))
        else:
            order = coalition.worst_first if targets == "fixed" else coalition.shuffled
        seated = request.selection if isinstance(request, RankRequest) else order[:0]
        return order[coalition.feasible.addable(seated)[order]]

    def _order(self, kind: str, request: ItemRequest, rng: np.random.Generator) -> Floats:
        match kind:
            case "own":
                return merits(self.objective, request, rng).astype(float)
            case "pooled":
                return self.coalition.pooled_merits(request).astype(float)
            case "mirror":
                return -np.maximum(self._order("own", request, rng), 0)
            case "reversed":
                return -np.maximum(self._order("pooled", request, rng), 0)
            case "random":
                return rng.random(self.num_items)
        return np.full(self.num_items, -np.inf)
