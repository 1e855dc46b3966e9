"""Which voters vote alike: look-alike blocs, and a split into two camps."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from flwr_fsm.arrays import Floats, Items

MAX_LANDMARKS = 256
"""Every voter is compared with at most this many, so time and memory are linear in the voters."""

ALIKE = 0.02
"""Look-alikes are within about this share of the squared distance to a voter's median peer."""

TILT = 2.5
"""Trust in the smaller camp falls to exp(−2 × this) at most."""


@dataclass(frozen=True, eq=False)
class Histories:
    """The voters' past ballots, as vectors of which only some inner products are kept."""

    table: Floats
    """For each voter, its squared length, then its product with each landmark."""
    landmarks: Items

    def extended(self, ballots: Any) -> "Histories":
        """Append a dense or sparse matrix with a row for each voter."""
        products = ballots @ ballots[self.landmarks].T
        products = products if isinstance(products, np.ndarray) else products.toarray()
        added = np.column_stack([(ballots * ballots).sum(axis=1), products])
        return Histories(self.table + added, self.landmarks)

    def look_alikes(self, weights: Floats) -> Floats:
        """Count, for each voter, those who vote almost as it does, itself among them."""
        peers, alike = self._likeness(weights)
        voters = int(np.count_nonzero(weights * self.table[:, 0]))
        counts: Floats = 1 + alike.sum(axis=1) * voters / max(len(peers), 1)
        return counts

    def links(self, weights: Floats) -> tuple[Items, Items]:
        """Return the pairs of voters that are look-alikes, as two columns."""
        peers, alike = self._likeness(weights)
        voters, columns = np.nonzero((alike > 0.25) & (weights > 0)[:, None])
        return voters, peers[columns]

    def trust(self, weights: Floats) -> Floats:
        """Return 1 for each voter, or less for those in the smaller of two camps.

        The voters are placed on their main axis of disagreement. The factors stay near 1 unless
        that axis explains most of the disagreement, and the median voter is clearly on one side.
        """
        peers, products = self._peers(weights)
        if len(peers) < 3:
            return np.ones(len(weights))
        shares = weights[peers] / weights[peers].sum()
        products = products - (products @ shares)[:, None]
        products -= shares @ products[peers]
        root = np.sqrt(shares)
        spreads, axes = np.linalg.eigh(root[:, None] * products[peers] * root)
        dominance = spreads[-1] ** 2 / (spreads @ spreads + 1e-12)
        places = products @ (root * axes[:, -1])
        low, median, high = _quartiles(places, weights * (self.table[:, 0] > 0))
        centre, reach = (low + high) / 2, (high - low) / 2 + 1e-9
        skew, sides = (median - centre) / reach, np.clip((places - centre) / reach, -1, 1)
        factors: Floats = np.exp(TILT * dominance**1.5 * (skew * sides - abs(skew)))
        return factors

    def _likeness(self, weights: Floats) -> tuple[Items, Floats]:
        """Return some peers, and how like each of them each other voter is, from 0 to 1.

        The scale is the distance from a typical voter to its median peer. So a minority that
        agrees no more closely than the majority does has no look-alikes, however far away it is.
        """
        peers, products = self._peers(weights)
        if len(peers) < 3:
            return peers, np.zeros_like(products)
        lengths = self.table[:, 0]
        distances = np.maximum(lengths[:, None] + lengths[peers] - 2 * products, 0)
        usual = np.partition(distances, len(peers) // 2, axis=1)[:, len(peers) // 2, None]
        usual = np.minimum(usual, np.median(usual[peers]))
        alike = np.exp(-(distances + 1e-6) / (ALIKE * usual + 1e-9))
        alike[peers, np.arange(len(peers))] = 0
        return peers, alike

    def _peers(self, weights: Floats) -> tuple[Items, Floats]:
        """Return the landmarks that are present and have voted, and the products with them."""
        active = (weights * self.table[:, 0])[self.landmarks] > 0
        return self.landmarks[active], self.table[:, 1:][:, active]


def _quartiles(values: Floats, weights: Floats) -> Floats:
    order = np.argsort(values)
    order = order[weights[order] > 0]
    middles = np.cumsum(weights[order]) - weights[order] / 2
    marks = np.array([0.25, 0.5, 0.75]) * weights.sum()
    return np.asarray(np.interp(marks, middles, values[order]))
