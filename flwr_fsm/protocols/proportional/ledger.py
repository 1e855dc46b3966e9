"""What the election remembers of each voter, and the say that follows from it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flwr_fsm.arrays import Floats, Items, Mask
from flwr_fsm.protocols.proportional.likeness import MAX_LANDMARKS, Histories

LIKED = 0.22
"""How much of being served comes from ranking a seat high, and not from nominating it."""

ALIKE_POWER, CAMP_POWER = 0.95, 0.6
"""A voter's price for a seat is its look-alikes, over its camp's trust, to these powers."""

UNSERVED_ALIKE_POWER = 0.65
"""The lower power by which look-alikes are discounted before they are served."""

TOLERANCE = 1.5
"""The summed dislike of the seats held at which the smaller camp's unserved are discounted fully.

Until then a real minority votes at full weight, and wins its first seats.
"""

OWN_REVIEW = 0.15
"""The weight, in an item's verdict, of a review by one of its own nominators."""

FEW_VOTERS = 10
"""With this many voters, evidence against a bloc counts half."""

_BY_SEAT = ("backing", "reviews", "paid")


@dataclass
class Ledger:
    """Plain arrays, with one row for each seat held or one entry for each voter."""

    backing: Mask
    """Seats × voters: who nominated the seat in the contest that it won."""
    reviews: Floats
    """Seats × voters: its place in each review, from 1 (first) to −1. 0 is no review."""
    paid: Floats
    """Seats × (voters, then the reserve), under the seat cap."""
    debts: Floats
    """How well a late voter counts as served before it came."""
    landmarks: Items
    nominated: Floats
    """The table of the `Histories` of nominations."""
    reviewed: Floats
    """The table of the `Histories` of reviews."""

    @classmethod
    def empty(cls) -> "Ledger":
        seats = np.zeros((0, 0), bool), np.zeros((0, 0)), np.zeros((0, 1))
        return cls(*seats, np.zeros(0), np.zeros(0, np.int64), *np.zeros((2, 0, 1)))

    @property
    def served(self) -> Floats:
        """How many seats each voter has had."""
        liked = (np.maximum(self.reviews, 0) ** 2).sum(axis=0)
        served: Floats = self.debts + (1 - LIKED) * self.backing.sum(axis=0) + LIKED * liked
        return served

    def admit(self, num_voters: int, rng: np.random.Generator) -> None:
        """Add voters. Each starts as well served as the best served, so a restart never pays."""
        known = len(self.debts)
        if not (new := num_voters - known):
            return
        self.debts = np.append(self.debts, np.full(new, self.served.max(initial=0)))
        self.backing = np.pad(self.backing, ((0, 0), (0, new)))
        self.reviews = np.pad(self.reviews, ((0, 0), (0, new)))
        self.paid = np.insert(self.paid, [known] * new, 0, axis=1)
        marks = known + rng.permutation(new)[: MAX_LANDMARKS - len(self.landmarks)]
        self.landmarks = np.append(self.landmarks, marks)
        self.nominated = np.pad(self.nominated, ((0, new), (0, len(marks))))
        self.reviewed = np.pad(self.reviewed, ((0, new), (0, len(marks))))

    def without(self, seats: Items) -> "Ledger":
        """Return a view in which these seats have served nobody, and are refunded."""
        kept = {name: np.delete(getattr(self, name), seats, axis=0) for name in _BY_SEAT}
        return replace(self, **kept)

    def record(self, seat: int, backing: Mask, reviews: Floats, paid: Floats) -> None:
        """Enter the winner of a reopened seat, or of the next one."""
        for name, row in zip(_BY_SEAT, (backing, reviews, paid), strict=True):
            rows = getattr(self, name)
            setattr(self, name, np.vstack([rows[:seat], row, rows[seat + 1 :]]))


@dataclass(frozen=True, eq=False)
class Standing:
    """Each voter's standing at one moment, given the operator's weights."""

    ledger: Ledger
    weights: Floats

    @cached_property
    def histories(self) -> tuple[Histories, Histories]:
        """Of nominations, and of reviews."""
        ledger = self.ledger
        return (
            Histories(ledger.nominated, ledger.landmarks),
            Histories(ledger.reviewed, ledger.landmarks),
        )

    @cached_property
    def confidence(self) -> float:
        """Near 0 for a handful of voters, among whom a lone dissenter is nothing unusual."""
        voters = np.count_nonzero(self.weights)
        return float(voters**2 / (voters**2 + FEW_VOTERS**2))

    @cached_property
    def look_alikes(self) -> Floats:
        counts: Floats = np.maximum(*(each.look_alikes(self.weights) for each in self.histories))
        return counts

    @cached_property
    def trust(self) -> Floats:
        return self.histories[1].trust(self.weights) ** self.confidence

    @cached_property
    def prices(self) -> Floats:
        """How many seats a seat counts as, for each voter."""
        return self.look_alikes**ALIKE_POWER / self.trust**CAMP_POWER

    @cached_property
    def need(self) -> Floats:
        """Each voter's say per unit of weight: 1 / (1 + seats had), at its price."""
        strain = min(1, np.maximum(-self.seat_verdicts, 0).sum() / TOLERANCE) ** 2
        unserved = self.look_alikes**UNSERVED_ALIKE_POWER / self.trust ** (CAMP_POWER * strain)
        need: Floats = 1 / (unserved + self.prices * self.ledger.served)
        return need

    @cached_property
    def seat_verdicts(self) -> Floats:
        return self.verdicts(self.ledger.backing, self.ledger.reviews)

    def verdicts(self, backing: Mask, reviews: Floats) -> Floats:
        """Return each item's mean review, mostly by those who did not nominate it."""
        credit = self.weights * self.trust
        return mean_review(reviews, credit * np.where(backing, OWN_REVIEW, 1))


def mean_review(reviews: Floats, weights: Floats) -> Floats:
    """Average items × voters over the voters who sent a review."""
    counted = weights * (reviews != 0)
    means: Floats = (counted * reviews).sum(axis=1) / (counted.sum(axis=1) + 1e-300)
    return means
