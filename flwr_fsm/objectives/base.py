"""The set function that a site holds."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from flwr_fsm.arrays import Floats, Items, ItemsLike, Mask
from flwr_fsm.checks import as_items, as_point
from flwr_fsm.errors import InputError
from flwr_fsm.objectives.kernels.facility import NUM_SAMPLES


class Margins(NamedTuple):
    """How f changes around a selection S, to second order. All are sums, and 0 or more."""

    value: float
    """f(S)."""
    changes: Floats
    """For each item outside S its gain, and for each shortlisted item of S the loss of it."""
    overlaps: Floats
    """For each pair in the shortlist, in the order of SciPy's `pdist`: by how much one's change
    moves when the other joins or leaves S."""


class Objective(ABC):
    """A monotone submodular function f of selections from a catalogue.

    A subclass sets `num_items` and defines `value`. It may override `gains` for speed.
    Everything else derives from those two.
    """

    num_items: int

    @abstractmethod
    def value(self, selection: ItemsLike) -> float:
        """Return f(S)."""

    def gains(self, selection: ItemsLike) -> Floats:
        """Return f(S + e) − f(S) for every item e, which is 0 for those in S."""
        return self._lazy_gains(as_items(selection, self.num_items), np.arange(self.num_items))

    def gains_of(self, selection: ItemsLike, items: ItemsLike) -> Floats:
        """Return `gains(selection)[items]`, without computing the others if that saves time."""
        wanted = as_items(items, self.num_items, "items")
        if len(wanted) < len(items):
            raise InputError("items must be distinct")
        order, gains = wanted.argsort(), np.empty(len(wanted))
        gains[order] = self._some_gains(as_items(selection, self.num_items), wanted[order])
        return gains

    @property
    def size(self) -> float:
        """The weight of the records that the value sums over, or 1 if it is no such sum."""
        return 1.0

    def nearest(self) -> tuple[Items, Floats] | None:
        """Return each record's most similar item and its weight, if records have such items.

        A record to which no item adds anything has the weight 0.
        """
        return None

    def margins(self, selection: Items, shortlist: Items) -> Margins:
        """Return the `Margins` around `selection`, whose items come first in `shortlist`.

        This takes one call of `gains_of` for each shortlisted item. It leaves the overlaps
        within the selection at 0, since each would take a call of its own.
        """
        chosen, inside = selection.tolist(), int(np.isin(shortlist, selection).sum())
        value, changes = self.value(chosen), np.array(self.gains(chosen), dtype=np.float64)
        rows = [np.empty(0)]
        for place, item in enumerate(shortlist.tolist()):
            moved = [e for e in chosen if e != item] if place < inside else [*chosen, item]
            later = shortlist[max(place + 1, inside) :]
            if place < inside:
                changes[item] = value - self.value(moved)
                rows += [np.zeros(inside - place - 1), self.gains_of(moved, later) - changes[later]]
            else:
                rows.append(changes[later] - self.gains_of(moved, later))
        return Margins(max(value, 0), changes.clip(0), np.concatenate(rows).clip(0))

    def gradient(self, x: Floats, rng: np.random.Generator | None = None) -> Floats:
        """Estimate the gradient of the multilinear extension F at `x`.

        This is the mean of f(S + e) − f(S − e) over ten fresh sets S, each of which holds item e
        with probability x[e].
        """
        x = as_point(x, self.num_items)
        support = x.nonzero()[0]
        sets = np.random.default_rng(rng).random((NUM_SAMPLES, len(support))) < x[support]
        drawn = sets.any(axis=0)
        return self._mean_differences(support[drawn], sets[:, drawn])

    def exact_gradient(self, x: Floats) -> Floats:
        """Return the gradient of the multilinear extension F at `x`, by its closed form."""
        raise InputError(
            f'{type(self).__name__} has no closed form for its gradient; use gradient="sampled"'
        )

    @property
    def _lazy(self) -> bool:
        """Whether the gains of a few items cost less than those of all, so that laziness pays."""
        return type(self).gains is Objective.gains

    def _lazy_gains(self, selection: Items, items: Items) -> Floats:
        """Return the gains of these items only, which are in rising order."""
        chosen = selection.tolist()
        inside, base = set(chosen), self.value(chosen)
        gains = [0.0 if e in inside else self.value([*chosen, e]) - base for e in items.tolist()]
        return np.array(gains, dtype=np.float64)

    def _some_gains(self, selection: Items, items: Items) -> Floats:
        """Return the gains of these items by whichever way is cheaper."""
        if self._lazy:
            return self._lazy_gains(selection, items)
        return np.asarray(self.gains(selection.tolist()), dtype=np.float64)[items]

    def _greedy_steps(
        self, chosen: list[int], allowed: Mask, count: int, priority: Items
    ) -> Items | None:
        """Return the `count` items that greedy would add, if there is a faster way to find them."""
        return None

    def _running_values(self, chosen: list[int]) -> Floats:
        """Return the value of each prefix of `chosen`, from the empty one to the whole."""
        return np.array([self.value(chosen[:size]) for size in range(len(chosen) + 1)], np.float64)

    def _mean_differences(self, items: Items, sets: Mask) -> Floats:
        """Average f(S + e) − f(S − e) over sets, each a row that marks its members in `items`."""
        total = np.zeros(self.num_items)
        for members, count in zip(*np.unique(sets, axis=0, return_counts=True), strict=True):
            chosen = items[members].tolist()
            differences = np.array(self.gains(chosen), dtype=np.float64)
            whole = self.value(chosen)
            for item in chosen:
                differences[item] = whole - self.value([e for e in chosen if e != item])
            total += count * differences
        return total / len(sets)
