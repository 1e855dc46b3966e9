"""ProportionalGreedy without one of its terms, for proportional-ablation.toml."""

from unittest.mock import patch

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.constraints import FeasibleSets
from flwr_fsm.errors import check_word
from flwr_fsm.protocols.base import Ballots
from flwr_fsm.protocols.proportional import Election, constants, election
from flwr_fsm.protocols.proportional.contest import Nominations
from flwr_fsm.strategies import SelectionStrategy


class _Approvals(Nominations):
    """Every place on a ballot is worth the mean place."""

    def __init__(self, table: Items, stake: int) -> None:
        super().__init__(table, stake)
        self._points, self._unspent = (table >= 0) / 2, (table >= 0) / 2


TERMS: dict[str, tuple[object, str, object]] = {
    "decay": (constants, "DECAY", 1e-9),
    "dissent": (constants, "CAMP_DEBT", 0),
    "camp-share": (constants, "CAMP_SHARE", 0),
    "incumbency": (constants, "INCUMBENCY", 1),
    "reopenings": (constants, "REOPENINGS", 0),
    "places": (election, "Nominations", _Approvals),
    "review": (election, "mean_review", lambda reviews, say: np.zeros(len(reviews))),
    "spending": (Nominations, "spend", lambda self, item: None),
    "claims": (Election, "_owed", lambda self, named, *_: np.zeros(len(named.items), bool)),
}
"""For each term: where it lives, its name there, and what makes it neutral."""


class _Ablated(Election):
    term: str

    def _count(self, ballots: Ballots, weights: Floats) -> None:
        with patch.object(*TERMS[self.term]):
            super()._count(ballots, weights)


def without(
    num_items: int, rank: int, fraction_train: float, seed: int, term: str = "dissent"
) -> SelectionStrategy:
    protocol = _Ablated(FeasibleSets(num_items, rank), fraction=fraction_train, seed=seed)
    protocol.term = check_word("term", term, TERMS)
    return SelectionStrategy(protocol)
