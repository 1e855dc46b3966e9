"""Counting one contest: from nominations to a shortlist, and from its reviews to scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.constraints import top
from flwr_fsm.protocols.ballots import BallotMatrix
from flwr_fsm.protocols.proportional.ledger import Standing, mean_review
from flwr_fsm.protocols.proportional.seat_cap import has_majority

TURN_TAKING = 5
"""Within one contest, say falls by this power of (1 + the voter's items taken already)."""

REVIEW = 1.3
"""The weight of the mean review in a score, against 1 for the log of the support."""

REPEATED_DISLIKE, SAME_CROWD = 30.0, 0.55
"""The weights of the two penalties."""


@dataclass(frozen=True, eq=False)
class Nominations:
    """One ballot for each voter, best first, padded with −1."""

    table: Items
    worth: Floats
    """The points for each place."""

    @cached_property
    def items(self) -> Items:
        """The items that anyone named, in rising order."""
        return np.unique(self.table[self.table >= 0])

    @cached_property
    def points(self) -> BallotMatrix:
        """Voters × `items`: what each place is worth."""
        voters, places = np.nonzero(self.table >= 0)
        starts = np.searchsorted(voters, np.arange(len(self.table) + 1))
        columns = np.searchsorted(self.items, self.table[voters, places])
        shape = len(self.table), len(self.items)
        return csr_array((self.worth[places], columns, starts), shape=shape)

    def nominators(self, weights: Floats) -> Floats:
        """Return the weight of the voters who named each of `items`."""
        return np.asarray((self.points.T > 0) @ weights, float)

    def of(self, items: Items) -> Floats:
        """Return the points of any items, as items × voters."""
        return _by_item(self.table, items, self.worth, 0)


def shortlist(
    nominations: Nominations,
    standing: Standing,
    incumbent: list[int],
    size: int,
    seats: int,
    rng: np.random.Generator,
) -> Items:
    """Return up to `size` finalists, among whom every faction finds a favourite.

    The incumbent comes first, then up to `seats` items that a majority nominated, on which the
    seat cap relies.
    """
    items, weights, by_item = nominations.items, standing.weights, nominations.points.T
    nominators = nominations.nominators(weights)
    popular = top(np.where(has_majority(nominators, weights), nominators, -np.inf), seats, rng)
    chosen = list(dict.fromkeys([*incumbent, *items[popular].tolist()]))
    taken = nominations.of(np.array(chosen, np.int64)).sum(axis=0)
    left = ~np.isin(items, chosen)
    while len(chosen) < size and left.any():
        support = by_item @ (weights * standing.need / (1 + taken) ** TURN_TAKING)
        best = top(np.where(left, support, -np.inf), 1, rng)
        left[best] = False
        taken += nominations.of(items[best])[0]
        chosen.append(int(items[best[0]]))
    return np.array(chosen, np.int64)


def review_points(rankings: Items, finalists: Items) -> Floats:
    """Return finalists × voters, from 1 for first to −1 for last.

    The finalists that a voter omits tie for the places left, so an empty ballot is all 0.
    """
    omitted = -(rankings >= 0).sum(axis=1) / max(len(finalists) - 1, 1)
    return _by_item(rankings, finalists, np.linspace(1, -1, len(finalists)), omitted)


def merit(points: Floats, reviews: Floats, standing: Standing, taken: Floats) -> Floats:
    """Score the finalists by their support, and by the reviews of the voters most in need."""
    need = standing.need / (1 + taken) ** TURN_TAKING
    say = standing.weights * need
    support = points @ say + say.mean() / 100
    heed = say * need**1.7 * standing.trust**0.15
    scores: Floats = np.log(support) + REVIEW * mean_review(reviews, heed)
    return scores


def penalty(points: Floats, reviews: Floats, standing: Standing, seats: int) -> Floats:
    """Return what each finalist loses for being one more seat that only its own crowd wants.

    An unpopular item costs nothing the first time, since every real niche looks like that. It
    costs more with each unpopular seat that its nominators like. Any item costs a little for each
    seat that split the reviewers in the same way.
    """
    ledger = standing.ledger
    backers = points * standing.weights * standing.need
    backers /= backers.sum(axis=1, keepdims=True) + 1e-300
    dislike = np.maximum(-standing.verdicts(points > 0, reviews), 0) ** 2
    unpopular = np.maximum(-standing.seat_verdicts, 0) ** 2
    had = backers @ (unpopular @ np.maximum(ledger.reviews, 0))
    correlations = _standardized(reviews, standing) @ _standardized(ledger.reviews, standing).T
    echoes = (np.maximum(correlations, 0) ** 4).sum(axis=1)
    repeats = REPEATED_DISLIKE * dislike * had + SAME_CROWD * echoes
    penalties: Floats = standing.confidence * min(1, 10 / seats) * repeats
    return penalties


def _by_item(ballots: Items, items: Items, worth: Floats, omitted: Floats | float) -> Floats:
    """Return items × voters: the worth of the item's place on the voter's ballot."""
    points, order = np.full((len(items), len(ballots)), omitted, float), np.argsort(items)
    named = ballots == items[0] if len(items) == 1 else np.isin(ballots, items)
    voters, places = np.nonzero(named)
    points[order[np.searchsorted(items[order], ballots[named])], voters] = worth[places]
    return points


def _standardized(reviews: Floats, standing: Standing) -> Floats:
    shares = standing.weights / standing.weights.sum()
    centred = (reviews - (reviews @ shares)[:, None]) * np.sqrt(shares)
    unit: Floats = centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-6)
    return unit
